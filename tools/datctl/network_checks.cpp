#include "tools/datctl/network_checks.h"

#include <climits>

#include "conf/options.h"
#include "tools/common/unique_fd.h"
#include "tools/datctl/text.h"

namespace redat::datctl {
namespace {

Finding check_datagram_room() {
  const std::string subject = "net.core.rmem_max";
  constexpr int kAmple = 4 << 20;
  // What the kernel charges for the smallest datagram, roughly. It grants twice the limit.
  constexpr int kLeastCharge = 1024;
  // Asked of a socket, since older kernels show the sysctl only in the first network namespace.
  const tools::UniqueFd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  int granted = INT_MAX;
  socklen_t size = sizeof granted;
  if (setsockopt(probe.get(), SOL_SOCKET, SO_RCVBUF, &granted, size) != 0 ||
      getsockopt(probe.get(), SOL_SOCKET, SO_RCVBUF, &granted, &size) != 0) {
    return {Verdict::skipped, subject, "no UDP socket can be made", ""};
  }
  const int limit = granted / 2;
  const std::string detail =
      bytes_text(limit) + ": on tcp and soft, about " + std::to_string(granted / kLeastCharge) +
      " small datagrams, and fewer large ones, can wait for an endpoint whose process is off "
      "the CPU. Without CAP_NET_ADMIN, more are lost. Connections are not affected.";
  if (limit >= kAmple) return {Verdict::ok, subject, detail, ""};
  return {Verdict::warning, subject, detail, "sysctl net.core.rmem_max=" + std::to_string(kAmple)};
}

}  // namespace

void check_network(Findings& findings) {
  for (const auto& [variable, key] : conf::kOverrides) {
    const char* const value = std::getenv(variable);
    try {
      if (value != nullptr && *value != '\0') conf::Options().set(key, value);
    } catch (const std::invalid_argument& error) {
      findings.push_back(
          {Verdict::warning, variable, std::string("it is ignored: ") + error.what(), "correct it"});
    }
  }
  findings.push_back(check_datagram_room());
}

}  // namespace redat::datctl
