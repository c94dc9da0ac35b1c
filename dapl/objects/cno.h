// Consumer notification objects, which EVDs trigger.
#pragma once

#include <optional>
#include <vector>

#include "dapl/objects/ia.h"
#include "dapl/objects/wait.h"

namespace redat::dapl {

class Cno final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_CNO;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_CNO;

  Cno(Ia& ia, const DAT_OS_WAIT_PROXY_AGENT& proxy, bool with_descriptor);
  ~Cno() override;

  void trigger(DAT_EVD_HANDLE evd) noexcept;
  // Consumes the trigger; null if there is none.
  DAT_EVD_HANDLE take();
  DAT_RETURN wait(DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd);
  void on_detached(const Evd& evd);
  bool has_waiters() const { return !waits_.empty(); }
  int fd() const { return readable_ ? readable_->fd() : -1; }

  // An agent runs once, so its function is null after a trigger.
  const DAT_OS_WAIT_PROXY_AGENT& agent() const { return agent_; }
  // Needs Callbacks::start() to have run. Returns whether a different agent was triggered earlier. The caller
  // must then unlock and call Callbacks::await_start(), so that the old agent cannot start after the DAT call
  // has returned.
  bool set_agent(const DAT_OS_WAIT_PROXY_AGENT& agent);

 private:
  void release_waiters();
  void call_agent() noexcept;

  DAT_OS_WAIT_PROXY_AGENT agent_{};
  DAT_OS_WAIT_PROXY_AGENT last_called_{};
  DAT_EVD_HANDLE last_trigger_ = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE triggered_ = DAT_HANDLE_NULL;
  std::optional<ia::EventFd> readable_;
  std::vector<Wait*> waits_;
};

}  // namespace redat::dapl
