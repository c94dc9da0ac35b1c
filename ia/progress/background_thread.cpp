#include "ia/progress/background_thread.h"

#include <unistd.h>

#include <cerrno>

#include "ia/os/survive.h"

namespace redat::ia {

void BackgroundThread::Handler::watch(int fd, std::uint32_t events) {
  epoll_event event{events, {this}};
  if (epoll_ctl(background_.set_.get(), EPOLL_CTL_ADD, fd, &event) != 0 && errno != EEXIST)
    fail_errno(errno, "watch a descriptor");
  fd_ = fd;
  events_ = events;
}

void BackgroundThread::Handler::enable(bool enabled) {
  if (std::exchange(enabled_, enabled) == enabled) return;
  epoll_event event{enabled ? events_ : 0, {this}};
  epoll_ctl(background_.set_.get(), EPOLL_CTL_MOD, fd_, &event);
}

BackgroundThread::BackgroundThread() : set_(Fd::make("create an epoll set", epoll_create1, EPOLL_CLOEXEC)) {
  epoll_event stop{EPOLLIN, {}};
  check_errno(epoll_ctl(set_.get(), EPOLL_CTL_ADD, stop_flag_.fd(), &stop), "watch a descriptor");
}

void BackgroundThread::start(std::function<void()> on_user_changed) {
  thread_.emplace("redat-standby", Thread::Stack::small,
                  [this, handler = std::move(on_user_changed), user = geteuid()] { run(handler, user); });
  outrank_caller();
}

void BackgroundThread::stop() {
  stop_flag_.set();
  thread_.reset();
}

void BackgroundThread::run(const std::function<void()>& on_user_changed, uid_t user) {
  priority_.ask_to_run_promptly();
  for (std::array<epoll_event, 8> ready;;) {
    // setuid() signals every thread, blocked or not, and so ends the sleep below.
    if (const uid_t now = geteuid(); std::exchange(user, now) != now) survive(on_user_changed);
    const int count = epoll_wait(set_.get(), ready.data(), static_cast<int>(ready.size()), -1);
    if (count < 0 && errno != EINTR)
      return log(Level::error, "the background thread ends: did the application close our descriptors?");
    for (std::size_t index = 0; std::cmp_less(index, count); ++index) {
      if (ready[index].data.ptr == nullptr) return;
      survive(static_cast<Handler*>(ready[index].data.ptr)->handler_);
    }
  }
}

}  // namespace redat::ia
