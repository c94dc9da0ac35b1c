#pragma once

#include "ia/engine.h"
#include "ia/state/publisher.h"

namespace redat::dapl {

class Ia;

// Keeps an adapter within an operator's reach, and does what the operator asks. Under the adapter's lock.
class Administration final : private state::Actions {
 public:
  Administration(Ia& ia, state::Publisher& publisher);

 private:
  void watch();
  void restore_files();

  state::ActionResult disconnect(std::uint64_t endpoint) override;
  state::ActionResult reject(std::uint64_t request) override;
  state::ActionResult set_log_level(std::string_view level) override;

  Ia& ia_;
  state::Publisher& publisher_;
  ia::Watch control_;
  ia::Timer file_check_;
  bool reported_unseen_ = false;
};

}  // namespace redat::dapl
