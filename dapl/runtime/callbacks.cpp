#include "dapl/runtime/callbacks.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "dapl/runtime/scope_exit.h"
#include "ia/os/kernel.h"
#include "ia/os/log.h"
#include "ia/os/proc.h"

namespace redat::dapl {
namespace {

using namespace std::chrono_literals;

constinit thread_local bool is_worker = false;

std::chrono::nanoseconds cpu_time_of(pthread_t thread) {
  clockid_t clock{};
  timespec time{};
  if (pthread_getcpuclockid(thread, &clock) == 0) clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

bool Callbacks::is_own_thread() { return is_worker; }

void Callbacks::start() {
  if (const std::lock_guard held(mutex_); workers_ > 0) return;
  add_thread();
}

// Makes the thread without holding mutex_: that calls the process's allocator, which may free an LMR and so
// cause a post().
void Callbacks::add_thread() {
  std::list<ia::Thread> made;
  made.emplace_back("redat-agent", ia::Thread::Stack::standard, [this] { work(); });
  const std::lock_guard held(mutex_);
  ++workers_;
  threads_.splice(threads_.end(), made);
}

void Callbacks::stop() {
  std::unique_lock held(mutex_);
  stopping_ = true;
  changed_.notify_all();
  // A thread that is being joined may have just made another.
  while (!threads_.empty()) {
    std::list<ia::Thread> ending = std::exchange(threads_, {});
    held.unlock();
    ending.clear();
    held.lock();
  }
}

void Callbacks::post(Source source, std::function<void()> call) {
  const std::lock_guard held(mutex_);
  queued_.push_back({source, std::move(call), ++posted_});
  changed_.notify_all();
}

bool Callbacks::drop_queued(Source source) {
  const std::lock_guard held(mutex_);
  return queued_.remove_if([source](const Call& call) { return call.source == source; }) > 0;
}

// Waiting for the agent to return could deadlock, since it may want a lock that our caller holds. So this
// waits only until the agent has begun. Between the queue and the agent, its thread neither sleeps nor uses
// 10 ms of CPU time, so either is proof.
void Callbacks::await_start(Source source) {
  std::unique_lock held(mutex_);
  const auto found = std::ranges::find(running_, source, &Call::source);
  if (found == running_.end() || pthread_equal(found->thread, pthread_self()) != 0) return;
  const auto ended = [this, number = found->number] {
    return std::ranges::find(running_, number, &Call::number) == running_.end();
  };
  const auto computed = cpu_time_of(found->thread) + 10ms;
  // Without /proc a sleep cannot be seen, so give up after 2 s rather than deadlock.
  for (int blind_ms = 0; blind_ms < 2000 && !changed_.wait_for(held, 1ms, ended);) {
    const char state = ia::thread_state(getpid(), found->thread_id);
    if (state == 'S' || cpu_time_of(found->thread) > computed) return;
    if (state == 0) ++blind_ms;
  }
}

std::list<Callbacks::Call>::iterator Callbacks::next_call() {
  return std::ranges::find_if(queued_, [this](const Call& call) {
    return std::ranges::find(running_, call.source, &Call::source) == running_.end();
  });
}

void Callbacks::work() {
  is_worker = true;
  const pid_t thread_id = ia::thread_id();
  std::unique_lock held(mutex_);
  for (bool tried_spare = false;;) {
    changed_.wait(held, [this] { return stopping_ || next_call() != queued_.end(); });
    const auto call = next_call();
    if (call == queued_.end()) return;
    if (running_.size() + 1 >= workers_ && !stopping_ && !std::exchange(tried_spare, true)) {
      held.unlock();
      try {
        add_thread();
      } catch (const std::exception& error) {
        ia::log(ia::Level::warning, "an agent that waits will hold up the others: ", error.what());
      }
      held.lock();
      continue;
    }
    tried_spare = false;
    call->thread = pthread_self();
    call->thread_id = thread_id;
    running_.splice(running_.end(), queued_, call);
    held.unlock();
    bool returned = false;  // else the agent has ended the thread
    const ScopeExit finish([&] {
      held.lock();
      running_.erase(call);
      if (!returned) --workers_;
      changed_.notify_all();
    });
    call->function();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    returned = true;
  }
}

}  // namespace redat::dapl
