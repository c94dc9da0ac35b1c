// What a check and the responder tell each other, all of it through the adapter under test.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tools/common/dat_objects.h"

namespace redat::selftest {

constexpr size_t kLargest = 1 << 20;
constexpr size_t kRoutingHeader = 40;  // before a received datagram
constexpr auto kPatience = std::chrono::seconds(5);
// Each connection finds the responder's memory filled with this pattern.
constexpr uint64_t kResponderPattern = 1;

// Begins a request's private data.
struct Order {
  static constexpr uint32_t kMark = 0x31545352;  // "RST1"
  enum class Kind : uint32_t {
    echo,     // send each message back
    obey,     // take each message as a Command
    reject,   // with the request's own data
    ignore,   // give no answer
    hang_up,  // disconnect at the first message
    leave,    // reject, and stop serving
  };

  Kind kind;
  uint32_t mark = kMark;
};

// An accept's private data is the request's, with this written over its start.
struct Welcome {
  DAT_RMR_TRIPLET memory;
  DAT_CONN_QUAL vacant;  // nothing listens there
};

struct Command {
  enum class Kind : uint32_t {
    show,            // answer with the start of the memory
    put,             // write it to the target, and answer with an empty message
    put_invalidate,  // and with that answer, invalidate the target's key
  };

  Kind kind;
  uint32_t length;
  DAT_RMR_TRIPLET target;
};

template <typename Plain>
std::string_view bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Plain>
std::optional<Plain> from_bytes(std::string_view bytes) {
  Plain value{};
  if (bytes.size() < sizeof value) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

// Zeroed, registered memory.
struct Memory {
  Memory(const tools::Adapter& adapter, size_t size, DAT_UINT32 privileges = DAT_MEM_PRIV_ALL_FLAG)
      : bytes(size), region(adapter, bytes.data(), size, privileges) {}

  std::span<uint8_t> first(size_t length) { return std::span(bytes).first(length); }
  std::string_view text(size_t length) const { return {reinterpret_cast<const char*>(bytes.data()), length}; }

  std::vector<uint8_t> bytes;
  tools::Region region;
};

}  // namespace redat::selftest
