// Receive credits. Messages flow without any until one finds no receive, so a receiver that keeps up pays
// nothing for them. From then on the sender asks before it sends, until the receiver lifts the limit again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "ia/emulation/wire.h"

namespace redat::ia::emulation {

class SenderCredits {
 public:
  bool limited() const { return limited_; }
  bool exhausted() const { return limited_ && left_ == 0; }
  void spend() { --left_; }
  // Once they are exhausted: true the first time.
  bool should_ask() { return !std::exchange(asked_, true); }
  void set(std::uint32_t granted) { *this = SenderCredits(granted); }

  explicit SenderCredits(std::uint32_t granted = wire::kUnlimited)
      : left_(granted), limited_(granted != wire::kUnlimited) {}

 private:
  std::uint32_t left_;
  bool limited_;
  bool asked_ = false;
};

// Each message that finds no receive wastes all that is in flight behind it. So the sooner that happens
// again, the more requests for credit must find receives waiting before the limit is lifted.
class ReceiverCredits {
 public:
  void on_overrun(std::uint32_t placed) {
    constexpr std::uint32_t kLongRun = 4096, kMostPatience = 1024;
    const bool soon = placed - std::exchange(overrun_at_, placed) < kLongRun;
    patience_ = soon ? std::min(2 * patience_, kMostPatience) : 2;
    prompt_grants_ = 0;
  }
  // `promptly`: the receives were there when the sender asked.
  std::uint32_t grant(std::uint32_t receives, bool promptly) {
    prompt_grants_ = promptly ? prompt_grants_ + 1 : 0;
    return prompt_grants_ >= patience_ ? wire::kUnlimited : receives;
  }

 private:
  std::uint32_t patience_ = 1;
  std::uint32_t prompt_grants_ = 0;
  std::uint32_t overrun_at_ = 0;
};

}  // namespace redat::ia::emulation
