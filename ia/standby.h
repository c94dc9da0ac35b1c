#pragma once

#include <memory>

#include "ia/engine.h"

namespace redat::ia {

// An engine's background thread. It blocks every signal and never spins.
class Standby {
 public:
  // Calls the engine whenever `fd` becomes readable.
  Standby(Engine& engine, int fd);
  ~Standby();

  void stop();

  // Both under the engine's lock.
  void start_ticking();
  void set_alarm(Clock::time_point when);

 private:
  struct Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace redat::ia
