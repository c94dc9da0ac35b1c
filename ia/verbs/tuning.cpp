#include "ia/verbs/tuning.h"

#include <climits>

#include "ia/os/error.h"

namespace redat::ia::verbs {
namespace {

constexpr int kTransmissions = 8;

// A job must not run outside its partition for a slip in the value.
std::optional<std::uint16_t> partition_setting() {
  const std::string text = text_setting("DAPL_IB_PKEY").value_or("0");
  char* end = nullptr;
  const unsigned long key = std::strtoul(text.c_str(), &end, 0);
  if (*end != '\0' || key > UINT16_MAX)
    fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, "DAPL_IB_PKEY is not a partition key, such as 0x8001");
  if (key == 0) return {};
  return static_cast<std::uint16_t>(key);
}

}  // namespace

Tuning Tuning::from_environment(std::uint32_t default_inline) {
  return {
      .partition = partition_setting(),
      .max_inline = setting<std::uint32_t>("DAPL_MAX_INLINE", 0, 4096).value_or(default_inline),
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
