#include "ia/standby.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <mutex>
#include <span>

#include "ia/error.h"
#include "ia/log.h"

namespace redat::ia {
namespace {

// Edge-triggered, so it never needs reading.
void add_timer(int set, Fd& timer) {
  timer = Fd::make("create a timer", timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC);
  epoll_event event{EPOLLIN | EPOLLET, {&timer}};
  check_errno(epoll_ctl(set, EPOLL_CTL_ADD, timer.get(), &event), "watch a timer");
}

void set_timer(const Fd& timer, Clock::time_point when) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(when);
  const itimerspec setting{{}, {seconds.time_since_epoch().count(), (when - seconds).count()}};
  timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace

Standby::Standby(Engine& engine, int set) : engine_(engine), set_(set), user_(geteuid()) {
  add_timer(set, ticker_);
  add_timer(set, alarm_);
}

void Standby::start() {
  thread_.emplace("redat-standby", Thread::Stack::small, [this] { run(); });
  outrank_caller();
}

void Standby::stop() {
  stopping_ = true;
  set_alarm(Clock::now());
  thread_.reset();
}

void Standby::start_ticking() { set_timer(ticker_, Clock::now() + engine_.tick_length()); }

void Standby::set_alarm(Clock::time_point when) { set_timer(alarm_, when); }

void Standby::run() {
  {
    const std::lock_guard held(engine_.lock_);
    priority_.ask_to_run_promptly();
  }
  while (!stopping_) {
    try {
      take_turn();
    } catch (const std::exception& error) {
      log(Level::error, "background progress: ", error.what());
    }
  }
}

void Standby::take_turn() {
  // setuid() signals every thread, blocked or not, and so ends the sleep below.
  if (const uid_t user = geteuid(); std::exchange(user_, user) != user) engine_.on_user_changed();
  std::array<epoll_event, 3> ready{};
  const int count = epoll_wait(set_, ready.data(), static_cast<int>(ready.size()), -1);
  if (count < 0 && errno != EINTR) {
    stopping_ = true;
    fail_errno(errno, "wait for work, so the thread ends; did the application close our descriptors?");
  }
  for (const epoll_event& event : std::span(ready).first(static_cast<std::size_t>(std::max(count, 0)))) {
    if (event.data.ptr == &alarm_) {
      engine_.on_alarm();
    } else if (event.data.ptr != &ticker_) {
      engine_.on_descriptors();
    } else if (engine_.on_tick()) {
      start_ticking();
    }
  }
}

}  // namespace redat::ia
