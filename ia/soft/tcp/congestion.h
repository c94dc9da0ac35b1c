#pragma once

#include <optional>
#include <string>

namespace redat::ia::tcp {

// Chooses a socket's congestion control, by REDAT_TCP_CONGESTION.
class CongestionControl {
 public:
  CongestionControl();

  // Call before the socket connects or listens: once an algorithm has turned pacing on, it stays on.
  void apply(int socket, bool loopback) const;

 private:
  std::optional<std::string> chosen_;
};

}  // namespace redat::ia::tcp
