#include "ia/soft/tcp/congestion.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <string_view>

#include "ia/os/settings.h"

namespace redat::ia::tcp {
namespace {

constexpr const char* kSetting = "REDAT_TCP_CONGESTION";

bool use(int socket, std::string_view name) {
  return setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), static_cast<socklen_t>(name.size())) ==
         0;
}

}  // namespace

CongestionControl::CongestionControl() : chosen_(text_setting(kSetting)) {}

void CongestionControl::apply(int socket, bool loopback) const {
  if (chosen_) {
    if (*chosen_ == "system" || use(socket, *chosen_)) return;
    report_unusable_setting(
        kSetting, errno == EPERM ? "it is not in net.ipv4.tcp_allowed_congestion_control"
                                 : "expected system, or a name in net.ipv4.tcp_available_congestion_control");
  }
  // Loopback has no queue to protect, so pacing only slows it. Every kernel has Reno, and allows it to
  // everyone.
  if (loopback) use(socket, "reno");
}

}  // namespace redat::ia::tcp
