#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace redat::datrun {

// The part of Boost.Asio that datrun uses, kept in one translation unit. Every task runs inside run().
class EventLoop {
 public:
  using Task = std::function<void()>;
  enum class Ready { to_read, to_write };

  EventLoop();
  ~EventLoop();

  void post(Task task);
  // The time for which the process is suspended hardly counts.
  void after(std::chrono::milliseconds delay, Task task);
  // Runs the task once. The descriptor stays the caller's, and must stay open until forget().
  void when(int fd, Ready ready, Task task);
  // Drops the tasks that wait for the descriptor, except one that is due already.
  void forget(int fd);
  // The signals get their default action back when the loop is destroyed.
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handler);

  void run();
  void stop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace redat::datrun
