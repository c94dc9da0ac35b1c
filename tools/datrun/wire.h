// The tree's wire format, free of I/O. docs/wire-formats.md describes it byte by byte.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/datrun/store.h"

namespace redat::datrun {

constexpr uint8_t kWireVersion = 2;
constexpr size_t kMaxFrame = size_t{16} << 10;

using Digest = std::array<uint8_t, 16>;

enum class Verdict : uint8_t { request, admitted, wrong_version, wrong_token, wrong_layout, place_taken };

// The private data of a connection request, and of its acceptance or rejection.
struct Greeting {
  uint8_t version = kWireVersion;
  Verdict verdict = Verdict::request;
  uint32_t host = 0;  // the sender
  Digest token{};
  Digest layout{};
};

std::string encode(const Greeting& greeting);
// Empty if the bytes are not datrun's. Of another version, only `version` and `verdict` mean anything.
std::optional<Greeting> decode_greeting(std::string_view bytes);

struct Message {
  // The first four are the job's stages. Sent up, one says that a whole subtree has reached the stage;
  // sent down, that the whole job has.
  enum class Type : uint8_t { join = 1, barrier, finalize, exit, puts, abort };

  Type type = Type::join;
  uint8_t status = 0;  // abort
  uint8_t signal = 0;  // abort
  std::string text{};  // join, going down: the store's name; abort: the reason
  Entries entries{};   // barrier, puts

  bool operator==(const Message&) const = default;
};

// Frames of at most kMaxFrame bytes. Entries that do not fit go ahead in `puts` frames.
std::vector<std::string> encode(const Message& message);
// Empty if the frame is malformed.
std::optional<Message> decode_message(std::string_view frame);

}  // namespace redat::datrun
