#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "ia/os/thread.h"
#include "ia/progress/priority.h"
#include "ia/progress/reactor.h"

namespace redat::ia {

// An adapter's background thread. It sleeps until a Handler's descriptor is ready, and never spins.
class BackgroundThread {
 public:
  // Runs a function on the background thread, with no lock held, when a descriptor is ready. Destroy it only
  // after the thread has stopped.
  class Handler {
   public:
    Handler(BackgroundThread& background, std::function<void()> handler)
        : background_(background), handler_(std::move(handler)) {}
    Handler(const Handler&) = delete;

    // `events` are epoll's. Closing the descriptor ends the watch.
    void watch(int fd, std::uint32_t events);
    void enable(bool enabled);
    bool enabled() const { return enabled_; }

   private:
    friend class BackgroundThread;
    BackgroundThread& background_;
    const std::function<void()> handler_;
    int fd_ = -1;
    std::uint32_t events_ = 0;
    bool enabled_ = true;
  };

  BackgroundThread();
  ~BackgroundThread() { stop(); }

  // The thread calls the handler soon after each change of the process's effective user.
  void start(std::function<void()> on_user_changed);
  // With no lock held.
  void stop();
  void outrank_caller() { priority_.outrank_caller(thread_->handle()); }

 private:
  void run(const std::function<void()>& on_user_changed, uid_t user);

  Fd set_;
  EventFd stop_flag_;
  Priority priority_;
  std::optional<Thread> thread_;
};

}  // namespace redat::ia
