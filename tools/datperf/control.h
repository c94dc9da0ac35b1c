#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "tools/common/unique_fd.h"
#include "tools/datperf/message.h"

namespace redat::datperf {

inline constexpr size_t kLongestLine = 16384;

// The socket beside the DAT connections. Its thread reads messages and keeps up a heartbeat, so that even a
// loop that makes no calls learns from one flag that the peer has failed, died or stopped.
class Control {
 public:
  // `peer` is how errors name the other side. `received` has been read from the socket already.
  Control(tools::UniqueFd socket, std::string peer, std::chrono::seconds timeout, std::string received = {});
  ~Control();

  void send(const Message& message);
  // Waits for as long as the peer lives.
  Message receive();
  Message receive(const std::string& kind);
  // False if the time ran out with neither a message nor a failure.
  bool wait(std::chrono::milliseconds limit);
  bool has_message() const { return queued_.load(std::memory_order_relaxed); }

  // Ends the run on this side. The first reason stands.
  void fail(std::string_view reason);
  bool failed() const { return failed_.load(std::memory_order_relaxed); }
  void throw_if_failed();
  std::string failure();
  // Tells the peer why this side gives up, if it still listens.
  void report(const std::string& reason);

  std::chrono::seconds timeout() const { return timeout_; }

 private:
  bool write(const std::string& bytes);
  void read_until_failure(std::string pending);
  void deliver(Message message);

  const tools::UniqueFd socket_;
  const std::string peer_;
  const std::chrono::seconds timeout_;
  std::mutex write_mutex_;
  std::mutex mutex_;  // guards inbox_ and failure_; the two flags mirror them for the hot loops
  std::condition_variable changed_;
  std::deque<Message> inbox_;
  std::string failure_;
  std::atomic<bool> queued_ = false;
  std::atomic<bool> failed_ = false;
  std::thread reader_;
};

}  // namespace redat::datperf
