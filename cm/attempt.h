#pragma once

#include <functional>
#include <vector>

#include "cm/context.h"
#include "cm/state_table.h"

namespace redat::cm {

Cause cause_of(ia::EndReason why);

// The active side of a connect: one deadline over all its steps, and another try while the listener is busy
// or not there yet. Legacy servers often release their client before they create the service point.
class Attempt {
 public:
  using Dial = std::function<void(ia::Bytes private_data)>;
  using Unreached = std::function<const char*()>;  // see Link::unreached
  using GiveUp = std::function<void(Cause cause, const ia::Ending& ending)>;

  // Dials at once, and throws what that throws. `give_up` may destroy the Attempt.
  Attempt(ia::Engine& engine, DAT_TIMEOUT timeout, ia::Bytes private_data, Dial dial, Unreached unreached,
          GiveUp give_up);

  ia::Clock::time_point deadline() const { return ends_at_; }
  // Dials again later if the listener was busy or not there yet. False if the ending is final.
  bool schedule_retry(const ia::Ending& ending);

 private:
  void redial();
  void on_deadline(DAT_TIMEOUT timeout);

  Dial dial_;
  Unreached unreached_;
  GiveUp give_up_;
  std::vector<std::byte> private_data_;
  ia::Clock::time_point ends_at_;
  ia::Clock::time_point last_retry_;
  ia::Clock::duration pause_;
  ia::Timer deadline_;
  ia::Timer retry_;
};

}  // namespace redat::cm
