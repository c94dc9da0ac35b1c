#pragma once

#include <optional>
#include <string>

namespace redat::ia::tcp {

// Chooses a socket's congestion control, by REDAT_TCP_CONGESTION.
class CongestionControl {
 public:
  CongestionControl();

  // Before the socket connects or listens, since an algorithm that paces leaves that on for good.
  void apply(int socket, bool loopback) const;

 private:
  std::optional<std::string> chosen_;
};

}  // namespace redat::ia::tcp
