// How the socket manager's messages lie in a TCP stream: as libdaploscm has them, or DAT 1.2's libdaplscm.
#pragma once

#include "ia/verbs/stock/message.h"

namespace redat::ia::verbs::stock {

struct Said {
  Step step = Step::request;
  std::uint16_t version = kVersion;
  Offer offer{};
  Bytes private_data{};
  bool long_header = false;  // the 150 bytes of version 7
};

struct Heard {
  std::optional<Said> said;  // its private data points into the stream's bytes
  std::string problem{};     // with neither, more must come
};

struct Dialect {
  std::uint16_t port_offset;
  bool listens_on_every_address;
  bool has_datagrams;
  bool has_long_headers;
  std::size_t request_room, reply_room;
  Bytes ready;

  // `bytes` is all that has come. `as_request` says whose turn it is.
  Heard (*read)(Bytes bytes, bool as_request);
  // Nothing, for a step that the dialect lacks.
  Buffer (*write)(const Said& said, const Address& own);
};

extern const Dialect kDat2, kDat12;

// Ends a connection, in both.
constexpr std::array kGoodbye{std::byte{0}, std::byte{0}, std::byte{0xde}, std::byte{0xad}};

}  // namespace redat::ia::verbs::stock
