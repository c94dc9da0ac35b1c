#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace redat::ia::verbs {

// What the environment asks of the transport. docs/verbs.md lists the settings.
struct Tuning {
  struct Resolution {
    int timeout_ms;
    int retries;
  };

  // A link is probed at most two periods after its last completion. The answer gets the rest.
  static constexpr int kPeriodsPerKeepalive = 8;
  static constexpr int kPeriodsForAnswer = kPeriodsPerKeepalive - 2;

  // Also reports the stock settings that cannot be honoured.
  static Tuning from_environment();

  // How often idle links are looked for.
  std::chrono::milliseconds keepalive_period() const;
  // The ACK timeout code for a path that suggests `suggested`.
  std::uint8_t ack_timeout_for(std::uint8_t suggested) const;

  Resolution address{};
  Resolution route{};
  std::optional<std::uint8_t> type_of_service;
  std::uint32_t max_inline = 0;
  std::optional<int> max_queue_depth;
  std::optional<std::uint8_t> ack_timeout;
  std::optional<std::uint8_t> ack_retries;
  std::uint8_t rnr_timer = 0;
  std::optional<std::uint8_t> rnr_retries;
  std::chrono::seconds keepalive{};
};

}  // namespace redat::ia::verbs
