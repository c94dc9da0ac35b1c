#include "ia/tcp/keepalive.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

namespace redat::ia::tcp {
namespace {

// TCP_RTO_MAX_MS, from Linux 6.15. Without it, probes of a full window back off to two minutes.
constexpr int kLongestRetryOption = 44;

void set(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

}  // namespace

void enable_keepalive(int socket, std::chrono::seconds limit) {
  const auto seconds = static_cast<int>(limit.count());
  if (seconds == 0) return;
  const int idle = std::max(1, seconds / 3);
  const int interval = std::max(1, seconds / 10);
  set(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle);
  set(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  // Kernel timers may fire an eighth late.
  set(socket, IPPROTO_TCP, TCP_KEEPCNT, std::max(1, (seconds * 7 / 8 - idle) / interval));
  set(socket, IPPROTO_TCP, kLongestRetryOption, std::clamp(seconds * 250, 1'000, 120'000));
  set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

Delivery delivery_on(int socket, std::chrono::seconds limit) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return Delivery::done;
  if (info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0) return Delivery::done;
  const bool asked =
      info.tcpi_probes > 0 || (info.tcpi_unacked > 0 && info.tcpi_last_data_sent <= info.tcpi_last_ack_recv);
  const bool silent = std::chrono::milliseconds(info.tcpi_last_ack_recv) >= 5 * check_interval(limit);
  return asked && silent ? Delivery::unanswered : Delivery::under_way;
}

}  // namespace redat::ia::tcp
