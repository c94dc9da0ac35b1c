#include "ia/verbs/tuning.h"

#include <unistd.h>

#include <climits>
#include <string>
#include <string_view>

#include "ia/os/settings.h"

namespace redat::ia::verbs {
namespace {

constexpr int kTransmissions = 8;

template <typename Integer>
std::optional<Integer> setting(const char* name, long least, long most) {
  const auto value = integer_setting(name, least, most);
  return value ? std::optional(static_cast<Integer>(*value)) : std::nullopt;
}

Tuning::Resolution resolution(const char* timeout, const char* retries) {
  return {setting<int>(timeout, 1, INT_MAX).value_or(4000), setting<int>(retries, 0, INT_MAX).value_or(15)};
}

void report_unusable_settings() {
  for (const char* name : {"DAPL_MAX_CM_RESPONSE_TIME", "DAPL_MAX_CM_RETRIES"}) {
    report_unusable_setting(name, "the kernel fixes the timeouts of rdma_cm's handshake");
  }
  for (const char* name : {"DAPL_IB_MTU", "DAPL_GLOBAL_ROUTING", "DAPL_HOP_LIMIT"}) {
    report_unusable_setting(name, "rdma_cm takes this from the route");
  }
  for (const char* name : {"DAPL_IB_SL", "DAPL_TCLASS"}) {
    report_unusable_setting(name, "rdma_cm derives this from the type of service; use DAPL_CM_TOS");
  }
  report_unusable_setting("DAPL_IB_PKEY",
                          "the partition is the interface's; open that partition's interface");
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    if (!text.starts_with("DAPL_UCM_")) continue;
    report_unusable_setting(std::string(text.substr(0, text.find('='))).c_str(),
                            "connections are made by rdma_cm, not by the ucm protocol");
  }
}

}  // namespace

Tuning Tuning::from_environment() {
  report_unusable_settings();
  return {
      .address = resolution("DAPL_CM_ARP_TIMEOUT_MS", "DAPL_CM_ARP_RETRY_COUNT"),
      .route = resolution("DAPL_CM_ROUTE_TIMEOUT_MS", "DAPL_CM_ROUTE_RETRY_COUNT"),
      .type_of_service = setting<std::uint8_t>("DAPL_CM_TOS", 0, 255),
      .max_inline = setting<std::uint32_t>("DAPL_MAX_INLINE", 0, 4096).value_or(128),
      .max_queue_depth = setting<int>("DAPL_WR_MAX", 1, INT_MAX),
      .ack_timeout = setting<std::uint8_t>("DAPL_ACK_TIMER", 0, 31),
      .ack_retries = setting<std::uint8_t>("DAPL_ACK_RETRY", 0, 7),
      // 12 is 0.64 ms. rdma_cm's own choice would stall a send that beats its receive for 655 ms.
      .rnr_timer = setting<std::uint8_t>("DAPL_RNR_TIMER", 0, 31).value_or(12),
      .rnr_retries = setting<std::uint8_t>("DAPL_RNR_RETRY", 0, 7),
      .keepalive = keepalive_setting(),
  };
}

std::chrono::milliseconds Tuning::keepalive_period() const {
  return std::chrono::milliseconds(keepalive) / kPeriodsPerKeepalive;
}

std::uint8_t Tuning::ack_timeout_for(std::uint8_t suggested) const {
  if (ack_timeout) return *ack_timeout;
  if (keepalive.count() == 0) return suggested;
  const auto all_retries = [](int code) { return std::chrono::nanoseconds(4096LL << code) * kTransmissions; };
  std::uint8_t code = suggested == 0 ? 31 : suggested;  // 0 is no timeout at all
  while (all_retries(code) > keepalive_period() * kPeriodsForAnswer) --code;
  return code;
}

}  // namespace redat::ia::verbs
