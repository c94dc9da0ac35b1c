// The message that the stock socket and datagram managers share. docs/wire-formats.md describes it.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ia/link.h"

namespace redat::ia::verbs::stock {

constexpr std::uint16_t kVersion = 9;
constexpr std::uint16_t kOldestVersion = 7;
constexpr std::size_t kRoom = 68;         // for private data
constexpr std::size_t kOldestRoom = 118;  // in version 7
constexpr std::uint32_t kQueueKey = 0x78654321;
constexpr std::uint32_t kFirstPacket = 1;  // the sequence number, which is not on the wire

// It has no alignment, so a struct of these has no padding.
template <typename Integer>
class BigEndian {
 public:
  BigEndian() = default;
  BigEndian(Integer value) {  // NOLINT(google-explicit-constructor)
    for (std::size_t index = sizeof value; index-- > 0; value >>= 8)
      bytes_[index] = static_cast<std::uint8_t>(value);
  }
  operator Integer() const {  // NOLINT(google-explicit-constructor)
    Integer value = 0;
    for (const std::uint8_t byte : bytes_) value = static_cast<Integer>(value << 8 | byte);
    return value;
  }

 private:
  std::array<std::uint8_t, sizeof(Integer)> bytes_{};
};

using Gid = std::array<std::uint8_t, 16>;

// Where a queue pair is. It has the size of a sockaddr_in6, as which programs pass it on.
struct Record {
  std::array<std::uint8_t, 2> family{};  // in the host's order
  BigEndian<std::uint16_t> lid{};
  BigEndian<std::uint32_t> queue_pair{};
  Gid gid{};
  std::array<std::uint8_t, 3> spare{};
  std::uint8_t type = 0;  // an ibv_qp_type

  bool is_datagram() const { return type == IBV_QPT_UD; }
};
static_assert(sizeof(Record) == sizeof(sockaddr_in6));

// What one side says of its endpoint.
struct Offer {
  Record from;
  std::uint8_t reads_in = 0;
  std::uint8_t mtu = 0;  // an ibv_mtu, or 0 if it says none

  bool names_queue_pair() const;
};

enum class Step : std::uint16_t { request = 1, reply, reject, refuse, ready, disconnect, disconnected };

// The fields that name a side are the datagram manager's alone.
struct Header {
  BigEndian<std::uint16_t> version = kVersion;
  BigEndian<std::uint16_t> step_number;
  BigEndian<std::uint16_t> from_port, to_port;
  BigEndian<std::uint32_t> from_manager, to_manager;  // queue pairs
  BigEndian<std::uint16_t> data_size;
  BigEndian<std::uint16_t> padding;
  BigEndian<std::uint32_t> from_id, to_id;
  std::uint8_t reads_in = 0;
  std::uint8_t from_port_high = 0, to_port_high = 0;
  std::uint8_t repeats = 0;
  std::uint8_t mtu = 0;
  std::array<std::uint8_t, 3> spare{};
  Record from;
  Record to;  // on a socket, the sender's sockaddr_in
  std::array<Record, 2> unused{};

  // Empty if there are too few bytes.
  static std::optional<Header> at_front_of(Bytes bytes);

  Step step() const { return static_cast<Step>(std::uint16_t{step_number}); }
  void set(Step step, std::size_t size);
  Offer offer() const;
  void set(const Offer& offer);
};
static_assert(sizeof(Header) == 148);

// One whole message of any version.
class Buffer {
 public:
  static constexpr std::size_t kCapacity = 272;

  void append(Bytes more);
  template <typename Struct>
  void append_struct(const Struct& value) {
    append(std::as_bytes(std::span(&value, 1)));
  }
  std::span<std::byte> room() { return std::span(bytes_).subspan(size_); }
  void grow(std::size_t count) { size_ += count; }
  Bytes bytes() const { return {bytes_.data(), size_}; }

 private:
  std::array<std::byte, kCapacity> bytes_{};
  std::size_t size_ = 0;
};

}  // namespace redat::ia::verbs::stock
