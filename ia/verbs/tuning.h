#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "ia/os/settings.h"

namespace redat::ia::verbs {

template <typename Integer>
std::optional<Integer> setting(const char* name, long least, long most) {
  const auto value = integer_setting(name, least, most);
  return value ? std::optional(static_cast<Integer>(*value)) : std::nullopt;
}

// What the environment asks of every connection manager. docs/verbs.md lists the settings.
struct Tuning {
  // A link is probed at most two periods after its last completion. The answer gets the rest.
  static constexpr int kPeriodsPerKeepalive = 8;
  static constexpr int kPeriodsForAnswer = kPeriodsPerKeepalive - 2;

  static Tuning from_environment(std::uint32_t default_inline);

  // How often idle links are looked for.
  std::chrono::milliseconds keepalive_period() const;
  // The ACK timeout code for a path that suggests `suggested`.
  std::uint8_t ack_timeout_for(std::uint8_t suggested) const;

  std::optional<std::uint16_t> partition;
  std::uint32_t max_inline = 0;
  std::optional<int> max_queue_depth;
  std::optional<std::uint8_t> ack_timeout;
  std::optional<std::uint8_t> ack_retries;
  std::uint8_t rnr_timer = 0;
  std::optional<std::uint8_t> rnr_retries;
  std::chrono::seconds keepalive{};
};

}  // namespace redat::ia::verbs
