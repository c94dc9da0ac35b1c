#include "ia/soft/tls/handshakes.h"

#include "ia/os/cancellation.h"
#include "ia/os/survive.h"
#include "ia/progress/lock.h"
#include "ia/soft/tls/openssl.h"
#include "ia/soft/tls/openssl_lock.h"

namespace redat::ia::tls {
namespace {

// Left to the thread's exit, this would take OpenSSL's locks where no fork waits for it.
void leave_openssl() {
  if (const auto usable = lock_openssl()) openssl().OPENSSL_thread_stop();
}

}  // namespace

Handshakes::Ticket::Ticket(Handshakes& handshakes, Role role, std::function<void()> on_stepped)
    : handshakes_(handshakes) {
  Jobs made;
  job_ = made.insert(made.end(), {role, std::move(on_stepped), &made});
  const std::lock_guard held(handshakes.mutex_);
  move(job_, handshakes.resting_, handshakes.resting_.end());
}

// Only the handshake thread may free a session, since that uses the process's allocator.
Handshakes::Ticket::~Ticket() {
  const std::lock_guard held(handshakes_.mutex_);
  job_->abandoned = true;
  if (job_->list == &handshakes_.running_) return;
  if (!job_->session) {
    job_->list->erase(job_);
    return;
  }
  move(job_, handshakes_.queued_, handshakes_.queued_.begin());
  handshakes_.wanted_.notify_one();
}

HandshakeStep* Handshakes::Ticket::step() { return job_->away ? nullptr : &job_->step; }

// Handshakes that have begun go first, so that a storm of new ones does not keep them all half done.
void Handshakes::Ticket::submit() {
  Jobs& queue = handshakes_.queued_;
  job_->away = true;
  const std::lock_guard held(handshakes_.mutex_);
  move(job_, queue, std::exchange(job_->begun, true) ? queue.begin() : queue.end());
  handshakes_.wanted_.notify_one();
}

Handshakes::Handshakes(Reactor& reactor, const std::string& key_file) : keys_(key_file), watch_(reactor) {
  const ForeignCall scope;
  Session::load();
  watch_.start(has_stepped_.fd(), EPOLLIN, [this](std::uint32_t) { return report(); });
  thread_.emplace("redat-tls", Thread::Stack::small, [this] {
    if (run()) leave_openssl();
  });
}

void Handshakes::stop() noexcept {
  {
    const std::lock_guard held(mutex_);
    stopping_ = true;
    wanted_.notify_one();
  }
  thread_.reset();
}

void Handshakes::move(Jobs::iterator job, Jobs& to, Jobs::iterator before) {
  to.splice(before, *std::exchange(job->list, &to), job);
}

bool Handshakes::run() {
  std::unique_lock held(mutex_);
  for (bool had_job = false;; had_job = true) {
    while (queued_.empty() && !stopping_) wanted_.wait(held);
    if (queued_.empty()) return had_job;
    const auto job = queued_.begin();
    move(job, running_, running_.end());
    if (!job->abandoned) {
      held.unlock();
      work_on(*job);
      held.lock();
    }
    if (job->abandoned) {
      held.unlock();
      end_session(*job);
      held.lock();
      running_.erase(job);
    } else {
      move(job, stepped_, stepped_.end());
      has_stepped_.set();
    }
  }
}

void Handshakes::work_on(Job& job) noexcept {
  HandshakeStep& step = job.step;
  step.state = Session::State::failed;
  step.problem = "OpenSSL is out of memory, or unusable after exit or fork";
  survive([&] {
    const std::vector<conf::SharedKey>* const keys = job.session ? nullptr : &keys_.current(job.made);
    const auto usable = lock_openssl();
    if (!usable) return;
    if (keys != nullptr) job.session = std::make_unique<Session>(job.role, *keys);
    step.state = job.session->advance(step.input, step.output);
    step.problem = job.session->problem();
    step.secrets = job.session->secrets();
  });
  if (step.state != Session::State::needs_input) end_session(job);
}

void Handshakes::end_session(Job& job) noexcept {
  const auto usable = lock_openssl();
  if (!usable) std::ignore = job.session.release();
  job.session.reset();
}

bool Handshakes::report() {
  constexpr int kMostPerTurn = 16;
  const Uncancellable uncancellable;
  for (int count = 0; count < kMostPerTurn; ++count) {
    std::unique_lock held(mutex_);
    if (stepped_.empty()) {
      has_stepped_.clear();
      return count > 0;
    }
    const auto job = stepped_.begin();
    const std::function<void()> on_stepped = job->on_stepped;  // the job may be gone before it returns
    move(job, resting_, resting_.end());
    job->away = false;
    held.unlock();
    on_stepped();
  }
  return true;
}

}  // namespace redat::ia::tls
