#include "dapl/objects/cno.h"

#include "dapl/objects/evd.h"
#include "dapl/runtime/scope_exit.h"
#include "ia/os/error.h"
#include "ia/os/log.h"

namespace redat::dapl {

using Outcome = ia::Engine::Outcome;

Cno::Cno(Ia& ia, const DAT_OS_WAIT_PROXY_AGENT& proxy, bool with_descriptor) : Object(ia, kType) {
  if (with_descriptor) readable_.emplace();
  set_agent(proxy);
}

Cno::~Cno() {
  release_waiters();
  ia().callbacks()->drop_queued(handle());
}

bool Cno::set_agent(const DAT_OS_WAIT_PROXY_AGENT& agent) {
  agent_ = agent;
  const bool same = agent.proxy_agent_func == last_called_.proxy_agent_func &&
                    agent.instance_data == last_called_.instance_data;
  if (same || last_called_.proxy_agent_func == nullptr) return false;
  // If the old agent's call was still queued, the new agent gets that trigger.
  if (ia().callbacks()->drop_queued(handle())) call_agent();
  return true;
}

void Cno::trigger(DAT_EVD_HANDLE evd) noexcept {
  triggered_ = last_trigger_ = evd;
  if (readable_) {
    readable_->set();
    // A program that sleeps on the descriptor polls a few times after each wake-up. Those turns must not add
    // up to "callers poll", or its next event would wait a tick for the background thread.
    ia().engine().forget_turns();
  }
  if (!waits_.empty()) ia().engine().wake(*waits_.front());
  call_agent();
}

void Cno::call_agent() noexcept {
  if (agent_.proxy_agent_func == nullptr) return;
  try {
    ia().callbacks()->post(handle(), [agent = agent_, evd = last_trigger_] {
      agent.proxy_agent_func(agent.instance_data, evd);
    });
    last_called_ = std::exchange(agent_, {});
  } catch (const std::bad_alloc&) {
    ia::log(ia::Level::error, "a proxy agent must wait for the next event: out of memory");
  }
}

DAT_EVD_HANDLE Cno::take() {
  if (readable_) readable_->clear();
  return std::exchange(triggered_, DAT_HANDLE_NULL);
}

DAT_RETURN Cno::wait(DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd) {
  evd = DAT_HANDLE_NULL;
  const ia::Clock::time_point deadline = deadline_after(timeout);
  while (triggered_ == DAT_HANDLE_NULL) {
    Wait waiting;
    waits_.push_back(&waiting);
    const ScopeExit leave([&] {
      if (waiting.end != Wait::End::destroyed) std::erase(waits_, &waiting);
    });
    const Outcome outcome = ia().wait(ia().engine(), waiting, deadline);
    if (waiting.end == Wait::End::destroyed) return DAT_SUCCESS;
    if (triggered_ != DAT_HANDLE_NULL) break;
    if (outcome == Outcome::timed_out) return ia::failure(DAT_QUEUE_EMPTY);
    if (outcome == Outcome::interrupted) return ia::failure(DAT_INTERRUPTED_CALL);
  }
  evd = take();
  return DAT_SUCCESS;
}

void Cno::on_detached(const Evd& evd) {
  if (users == 0) release_waiters();
  if (triggered_ != evd.handle()) return;
  // Triggers merge, so the one that names the detached EVD may also stand for another EVD's events.
  take();
  for (const auto& object : ia().all(Evd::kType)) {
    const auto& other = static_cast<const Evd&>(*object);
    if (other.cno() == this && other.size() > 0) return trigger(other.handle());
  }
}

void Cno::release_waiters() {
  for (Wait* waiting : std::exchange(waits_, {})) {
    waiting->end = Wait::End::destroyed;
    ia().engine().wake(*waiting);
  }
}

}  // namespace redat::dapl
