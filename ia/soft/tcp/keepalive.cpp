#include "ia/soft/tcp/keepalive.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

namespace redat::ia::tcp {
namespace {

// TCP_RTO_MAX_MS, from Linux 6.15. Without it, probes of a full window back off to two minutes.
constexpr int kLongestRetryOption = 44;
constexpr int kMostProbes = 127;

void set(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

template <typename Answer>
Answer ask(int socket, int level, int option) {
  Answer answer{};
  socklen_t size = sizeof answer;
  getsockopt(socket, level, option, &answer, &size);
  return answer;
}

Address address_in(const sockaddr_storage& storage) {
  return Address::from(reinterpret_cast<const sockaddr*>(&storage)).value_or(Address());
}

// How long the peer's kernel has left what was sent, or probes, without an answer. Probes of a full window
// may be two minutes apart, so one that is lost must not count, and none counts while packets still come in.
std::chrono::milliseconds silence_of(const TcpInfo& info, bool hears_peer) {
  const bool asked = (info.probes > 1 && !hears_peer) ||
                     (info.unacknowledged > 0 && info.since_data_sent <= info.since_ack_received);
  return std::chrono::milliseconds(asked ? info.since_ack_received : 0);
}

void add_delivery(const TcpInfo& info, state::DeliveryRecord& sum) {
  sum.packets += info.data_packets_sent;
  sum.lost += info.retransmissions - info.needless_retransmissions;
  sum.kibibytes += static_cast<std::uint32_t>(info.bytes_acknowledged >> 10);
  sum.busy_milliseconds +=
      static_cast<std::uint32_t>((info.busy_microseconds - info.window_full_microseconds) / 1000);
  sum.recent_rate += static_cast<std::uint32_t>(info.delivery_rate >> 10);
  sum.round_trip = std::max(sum.round_trip, info.round_trip_microseconds);
}

}  // namespace

void enable_keepalive(int socket, std::chrono::seconds limit, bool multipath) {
  const auto seconds = static_cast<int>(limit.count());
  if (seconds == 0) return;
  const int idle = std::max(1, seconds / 3);
  const int interval = std::max(1, seconds / 10);
  set(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle);
  set(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  // Kernel timers may fire an eighth late. One lost probe is never enough.
  set(socket, IPPROTO_TCP, TCP_KEEPCNT,
      multipath ? kMostProbes : std::max(2, (seconds * 7 / 8 - idle) / interval));
  set(socket, IPPROTO_TCP, kLongestRetryOption, std::clamp(seconds * 250, 1'000, 120'000));
  set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

// At least once a second, since each check also updates the published state.
Clock::duration DeliveryCheck::interval(std::chrono::seconds limit) {
  constexpr std::chrono::milliseconds kLongest{1000};
  return limit.count() == 0 ? kLongest : std::min(kLongest, std::chrono::milliseconds(limit) / 8);
}

DeliveryCheck::Verdict DeliveryCheck::run(const soft::Stream& stream, std::chrono::seconds limit,
                                          bool multipath, LinkOwner& owner) {
  PerPath<TcpInfo> infos;
  PerPath<PathAddresses> addresses;
  if (multipath) {
    infos = ask<PerPath<TcpInfo>>(stream.fd(), kMultipathLevel, kPathInfo);
    addresses = ask<PerPath<PathAddresses>>(stream.fd(), kMultipathLevel, kPathAddresses);
  } else {
    infos.items[infos.count++] = ask<TcpInfo>(stream.fd(), IPPROTO_TCP, TCP_INFO);
  }

  std::array<Path, PerPath<TcpInfo>::kMost> paths;
  const std::size_t count = std::min<std::size_t>(infos.count, paths.size());
  NetworkReport report{.paths = std::span(paths).first(multipath ? count : 0)};
  Clock::duration silence = count == 0 ? pathless_checks_ * interval(limit) : Clock::duration::max();
  std::uint32_t packets = 0;
  for (const TcpInfo& info : infos.items) packets += info.packets_received;
  if (std::exchange(packets_received_, packets) != packets) heard_at_ = Clock::now();
  const bool hears_peer = Clock::now() - heard_at_ < Clock::duration(limit) * 5 / 8;
  bool losing = true;
  for (std::size_t index = 0; index < count; ++index) {
    const TcpInfo& info = infos.items[index];
    const bool answers = info.timeouts == 0 && info.probes <= 1;
    paths[index] = {address_in(addresses.items[index].local), address_in(addresses.items[index].remote),
                    info.bytes_acknowledged, info.bytes_received, answers};
    report.retransmissions += info.retransmissions;
    add_delivery(info, report.delivery);
    silence = std::min<Clock::duration>(silence, silence_of(info, hears_peer));
    losing &= !answers;
  }
  if (losing) report.unanswered_for = silence;
  report.delivery.milliseconds =
      static_cast<std::uint32_t>(Clock::now().time_since_epoch() / std::chrono::milliseconds(1));
  report.delivery.backlog = multipath ? 0 : static_cast<std::uint32_t>(stream.unacknowledged());
  owner.on_network(report);

  pathless_checks_ = count == 0 ? pathless_checks_ + 1 : 0;
  if (!multipath && report.delivery.backlog == 0) return Verdict::idle;
  // Two looks in a row, since a packet may just have been sent after a long pause.
  const bool silent = limit.count() > 0 && silence >= Clock::duration(limit) * 5 / 8;
  return std::exchange(was_silent_, silent) && silent ? Verdict::host_gone : Verdict::under_way;
}

}  // namespace redat::ia::tcp
