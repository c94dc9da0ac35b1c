#pragma once

#include "ia/progress/engine.h"
#include "state/publisher.h"

namespace redat::dapl {

class Ia;

// Serves datctl's requests to an adapter, and restores the adapter's published files if they are removed.
class Administration final : private state::Actions {
 public:
  // The handler of `requests` calls serve_requests(), with every shard locked.
  Administration(Ia& ia, state::Publisher& publisher, ia::BackgroundThread::Handler& requests);

  void serve_requests() { publisher_.serve_control(*this); }

 private:
  void watch();
  void restore_files();

  state::ActionResult disconnect(std::uint64_t endpoint) override;
  state::ActionResult reject(std::uint64_t request) override;
  state::ActionResult set_log_level(std::string_view level) override;

  Ia& ia_;
  state::Publisher& publisher_;
  ia::BackgroundThread::Handler& requests_;
  ia::Timer file_check_;
  bool reported_unseen_ = false;
};

}  // namespace redat::dapl
