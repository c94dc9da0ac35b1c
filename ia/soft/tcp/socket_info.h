// What the kernel tells about a TCP socket. The headers of old systems lack most of it, so the layouts are
// here. A kernel fills in as much as it knows.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace redat::ia::tcp {

// The start of struct tcp_info. Times are in milliseconds.
struct TcpInfo {
  std::array<std::uint8_t, 2> state;
  std::uint8_t timeouts;  // in a row
  std::uint8_t probes;    // unanswered
  std::array<std::uint32_t, 5> unused;
  std::uint32_t unacknowledged;  // packets
  std::array<std::uint32_t, 4> unused2;
  std::uint32_t since_data_sent, unused3, since_data_received, since_ack_received;
  std::array<std::uint32_t, 2> unused4;
  std::uint32_t round_trip_microseconds;
  std::array<std::uint32_t, 7> unused5;
  std::uint32_t retransmissions;
  std::array<std::uint64_t, 2> unused6;
  std::uint64_t bytes_acknowledged, bytes_received;
  std::uint32_t packets_sent, packets_received;
  std::array<std::uint32_t, 3> unused7;
  std::uint32_t data_packets_sent;
  std::uint64_t delivery_rate, busy_microseconds, window_full_microseconds;
  std::array<std::uint64_t, 4> unused8;
  std::uint32_t needless_retransmissions, unused9;
};
static_assert(offsetof(TcpInfo, since_data_sent) == 44 && offsetof(TcpInfo, bytes_acknowledged) == 120);
static_assert(offsetof(TcpInfo, delivery_rate) == 160 && offsetof(TcpInfo, needless_retransmissions) == 216);

constexpr int kMultipathLevel = 284;  // SOL_MPTCP
constexpr int kMultipathInfo = 1;
constexpr int kPathInfo = 2;
constexpr int kPathAddresses = 3;

struct PathAddresses {
  sockaddr_storage local, remote;
};

// The argument of the last two options.
template <typename Item>
struct PerPath {
  static constexpr std::uint32_t kMost = 9;  // the first, and the kernel's limit of 8 more

  std::uint32_t header_size = 16;
  std::uint32_t count = 0;
  std::uint32_t kernels_item_size = 0;
  std::uint32_t item_size = sizeof(Item);
  std::array<Item, kMost> items{};
};

}  // namespace redat::ia::tcp
