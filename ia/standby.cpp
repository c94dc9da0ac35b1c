#include "ia/standby.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "ia/error.h"
#include "ia/log.h"

namespace redat::ia {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// With the shortest slice, Linux 6.12 and later let this thread preempt a spinning application as soon as it
// wakes. Older kernels ignore the field. A thread that has only just run must still wait for the scheduler's
// tick, unless it also has a higher priority, which few processes may ask for.
void ask_to_run_promptly() {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.runtime = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
  attributes.nice -= 10;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// A new thread inherits the mask, so no signal can reach it even for an instant.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

struct Standby::Loop {
  Loop(Engine& owner, int fd) : engine(owner), readable(io, fd) {}
  ~Loop() { readable.release(); }  // the engine owns the descriptor

  void watch() {
    readable.async_wait(asio::posix::descriptor_base::wait_read, [this](const error_code& error) {
      if (error) return;
      // Asio is edge-triggered, so the next wait must be in place before the descriptors are read.
      watch();
      engine.on_descriptors();
    });
  }

  void tick() {
    ticker.expires_after(engine.tick_length());
    ticker.async_wait([this](const error_code& error) {
      if (!error && engine.on_tick()) tick();
    });
  }

  void run() {
    pthread_setname_np(pthread_self(), "redat-standby");
    ask_to_run_promptly();
    while (!io.stopped()) {
      try {
        io.run();
      } catch (const std::exception& error) {
        log(Level::error, "background progress: ", error.what());
      }
    }
  }

  Engine& engine;
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  asio::posix::stream_descriptor readable;
  asio::steady_timer ticker{io};  // the thread's own while it ticks; otherwise under the engine's lock
  asio::steady_timer alarm{io};   // under the engine's lock
  std::thread thread;
};

Standby::Standby(Engine& engine, int fd) {
  try {
    loop_ = std::make_unique<Loop>(engine, fd);
    loop_->watch();
    const SignalsBlocked blocked;
    loop_->thread = std::thread([loop = loop_.get()] { loop->run(); });
  } catch (const boost::system::system_error& error) {
    fail_errno(error.code().value(), "start the background thread");
  } catch (const std::system_error& error) {
    fail_errno(error.code().value(), "start the background thread");
  }
}

Standby::~Standby() { stop(); }

void Standby::stop() {
  loop_->io.stop();
  if (loop_->thread.joinable()) loop_->thread.join();
}

void Standby::start_ticking() { loop_->tick(); }

void Standby::set_alarm(Clock::time_point when) {
  loop_->alarm.expires_at(when);
  loop_->alarm.async_wait([&engine = loop_->engine](const error_code& error) {
    if (!error) engine.on_alarm();
  });
}

}  // namespace redat::ia
