// What to measure. The client decides; the server checks what it is told just as the client did.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tools/datperf/message.h"

namespace redat::datperf {

enum class Test : uint8_t { latency, bandwidth, rate, connect, memory, registration };
enum class Operation : uint8_t { send, write, read, fetch_add, compare_swap };
enum class Wait : uint8_t { poll, block, memory };

inline constexpr std::array<std::string_view, 6> kTestNames = {"latency", "bandwidth", "rate",
                                                               "connect", "memory",    "register"};
inline constexpr std::array<std::string_view, 5> kOperationNames = {"send", "write", "read", "fetch-add",
                                                                    "compare-swap"};
inline constexpr std::array<std::string_view, 3> kWaitNames = {"poll", "block", "memory"};

inline std::string name(Test test) { return std::string(kTestNames.at(static_cast<size_t>(test))); }
inline std::string name(Operation op) { return std::string(kOperationNames.at(static_cast<size_t>(op))); }
inline std::string name(Wait wait) { return std::string(kWaitNames.at(static_cast<size_t>(wait))); }

inline constexpr uint64_t kMaxSize = uint64_t{1} << 30;
inline constexpr uint64_t kMaxBuffers = uint64_t{sizeof(size_t) == 8 ? 4 : 1} << 30;
inline constexpr uint64_t kMaxCount = (uint64_t{1} << 40) - 1;
inline constexpr uint64_t kMaxThreads = 256;
inline constexpr uint64_t kMaxEndpoints = 4096;
inline constexpr uint64_t kMaxConnections = 1'000'000;
inline constexpr uint64_t kMaxWindow = 16384;

// Fixed for a whole run.
struct Plan {
  Test test = Test::latency;
  Operation operation = Operation::send;
  Wait wait = Wait::poll;
  bool both_ways = false;
  bool check = false;
  bool shared_memory = false;
  uint64_t threads = 1;
  uint64_t endpoints = 1;  // of each thread
  uint64_t idle = 0;
  uint64_t depth = 16;      // requests that an endpoint can hold
  uint64_t area = 0;        // bytes of an endpoint's outgoing buffers, and of its incoming ones
  uint64_t held = 0;        // connect, memory: connections open at once
  uint64_t in_flight = 64;  // connection attempts

  bool transfers() const { return test == Test::latency || test == Test::bandwidth || test == Test::rate; }
  bool atomic() const { return operation == Operation::fetch_add || operation == Operation::compare_swap; }
  // Latency by messages that bounce between the sides; reads and atomics need no answer from the peer.
  bool ping_pong() const {
    return test == Test::latency && (operation == Operation::send || operation == Operation::write);
  }
  uint64_t lanes() const { return threads * endpoints; }
  uint64_t buffer_bytes() const { return lanes() * 2 * area; }

  // Throws, naming the setting at fault.
  void validate() const;
  Message encode() const;
  static Plan decode(const Message& message);
};

// One timed stretch of a transfer test.
struct Phase {
  uint64_t size = 0;
  uint64_t count = 0;  // operations of each endpoint
  uint64_t window = 0;
  uint64_t signal_every = 0;
  bool drain = false;  // a window completes before the next is posted

  // Twice the window, so that the sender finds a receive while the last window's are being posted again.
  uint64_t receives() const { return 2 * window; }
  uint64_t stride() const { return (size + 63) / 64 * 64; }
  // Messages in flight need buffers of their own only if their contents are checked.
  uint64_t slots(const Plan& plan) const { return plan.check && plan.test != Test::latency ? receives() : 1; }

  void validate(const Plan& plan) const;
  Message encode() const;
  static Phase decode(const Message& message, const Plan& plan);
};

// Throws unless low <= value <= high.
uint64_t in_range(const std::string& what, uint64_t value, uint64_t low, uint64_t high);

}  // namespace redat::datperf
