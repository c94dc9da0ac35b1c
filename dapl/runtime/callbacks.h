#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

#include "ia/os/thread.h"

namespace redat::dapl {

// Threads for work that must neither run under an adapter's lock nor hold up its progress, chiefly CNO
// agents. The calls of one source run in order. Each busy source has a thread of its own, so that one agent
// may wait for another.
class Callbacks {
 public:
  using Source = const void*;

  // Whether the calling thread is a callback thread, of any adapter.
  static bool is_own_thread();

  ~Callbacks() { stop(); }

  // Makes sure that there is a thread. Before the first post(), and with no open adapter locked.
  void start();
  // Without the adapter's lock. Returns once every call that was posted has ended.
  void stop();

  // Both are safe under the adapter's lock. drop_queued() cancels the source's calls that have not started,
  // and returns whether there were any.
  void post(Source source, std::function<void()> call);
  bool drop_queued(Source source);
  // Without the adapter's lock. If a thread has taken one of the source's calls from the queue, waits until
  // that call has begun.
  void await_start(Source source);

 private:
  struct Call {
    Source source;
    std::function<void()> function;
    std::uint64_t number;
    pthread_t thread{};  // this and thread_id are set when it leaves the queue
    pid_t thread_id = 0;
  };

  void add_thread();
  void work();
  std::list<Call>::iterator next_call();

  std::mutex mutex_;  // no other lock is taken under it
  std::condition_variable changed_;
  std::list<Call> queued_;
  std::list<Call> running_;
  std::uint64_t posted_ = 0;
  std::size_t workers_ = 0;
  bool stopping_ = false;
  std::list<ia::Thread> threads_;
};

}  // namespace redat::dapl
