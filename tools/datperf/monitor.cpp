#include "tools/datperf/monitor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "tools/common/process.h"

namespace redat::datperf {
namespace {

constexpr std::array kInterrupts = {SIGINT, SIGTERM};
constexpr int kFirstBarMs = 2000;
// A terminal rewrites one line; a log gets few.
constexpr int kTerminalBarMs = 500;
constexpr int kLogBarMs = 10'000;
constexpr size_t kBarWidth = 20;
constexpr std::chrono::seconds kFollowerDelay{1};

struct Watched {
  std::recursive_mutex mutex;
  std::function<Progress::Position()> position;
  std::vector<std::function<void()>> actions;
  double share = 0;  // The bar never moves back, though an estimate may.
  bool on_terminal = false;
};

Watched& watched() {
  static Watched state;
  return state;
}

// A shell starts a background job with SIGINT ignored, which must stay so.
sigset_t heeded_interrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kInterrupts) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

// False if no Progress lives just now.
bool draw_bar(bool terminal) {
  Watched& state = watched();
  const std::lock_guard lock(state.mutex);
  if (!state.position) return false;
  const Progress::Position position = state.position();
  state.share = std::clamp(position.share, state.share, 1.0);
  std::string bar(static_cast<size_t>(state.share * kBarWidth), '#');
  bar.resize(kBarWidth, '.');
  std::string line =
      '[' + bar + "] " + std::to_string(static_cast<int>(state.share * 100)) + "% " + position.text;
  // A line that wraps could not be rewritten.
  winsize size{};
  if (terminal && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    line.resize(std::min<size_t>(line.size(), size.ws_col - 1U));
  std::fprintf(stderr, "%s%s", line.c_str(), terminal ? "\033[K\r" : "\n");
  state.on_terminal = terminal;
  return true;
}

}  // namespace

Monitor::Monitor(Role role) : role_(role) {
  const sigset_t signals = heeded_interrupts();
  signals_ = tools::UniqueFd(tools::check_errno(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
  stop_ = tools::UniqueFd(tools::check_errno(eventfd(0, EFD_CLOEXEC), "eventfd"));
  pthread_sigmask(SIG_BLOCK, &signals, &earlier_mask_);
  thread_ = std::thread(&Monitor::watch, this);
}

Monitor::~Monitor() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
  const auto held = hold_monitor();
  pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

// The signal is never read: it stays pending, where interrupted() sees it.
void Monitor::watch() const {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  std::array<pollfd, 2> ready{{{signals_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
  for (int pause = role_ == Role::leader ? kFirstBarMs : -1; ready[1].revents == 0;) {
    const int count = poll(ready.data(), ready.size(), pause);
    if (ready[0].revents != 0) end_process();
    try {
      if (count == 0) pause = draw_bar(terminal) && !terminal ? kLogBarMs : kTerminalBarMs;
    } catch (const std::bad_alloc&) {
      continue;  // The run matters more than its bar.
    }
  }
}

void Monitor::end_process() const {
  const auto held = hold_monitor();
  std::vector<std::function<void()>>& actions = watched().actions;
  if (role_ == Role::follower) {
    actions.clear();
    std::this_thread::sleep_for(kFollowerDelay);
  }
  for (size_t left = actions.size(); left > 0; --left) {
    try {
      actions[left - 1]();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "datperf: %s\n", tools::explain(error).c_str());
    }
  }
  const sigset_t signals = heeded_interrupts();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  _exit(128 + SIGINT);  // A container's first process does not die of a signal.
}

std::unique_lock<std::recursive_mutex> hold_monitor() {
  std::unique_lock lock(watched().mutex);
  if (std::exchange(watched().on_terminal, false)) std::fputs("\033[K", stderr);
  return lock;
}

Progress::Progress(std::function<Position()> position) {
  const std::lock_guard lock(watched().mutex);
  watched().position = std::move(position);
}

Progress::~Progress() {
  const std::lock_guard lock(watched().mutex);
  watched().position = nullptr;
}

std::string count_text(const std::string& label, uint64_t done, uint64_t total) {
  return label + ": " + std::to_string(done) + " of " + std::to_string(total);
}

OnInterrupt::OnInterrupt(std::function<void()> action) {
  const std::lock_guard lock(watched().mutex);
  watched().actions.push_back(std::move(action));
}

OnInterrupt::~OnInterrupt() {
  // The same signal may have killed the peer. The failure that follows must not take the results with it.
  while (interrupted()) pause();
  const std::lock_guard lock(watched().mutex);
  watched().actions.pop_back();
}

bool interrupted() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(kInterrupts, [&](int signal) { return sigismember(&pending, signal) == 1; });
}

}  // namespace redat::datperf
