#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

#include "ia/os/thread.h"

namespace redat::dapl {

// Runs what must not run under an adapter's lock, nor hold up its progress: CNO agents above all. Calls of
// one source run in order. Each source that is busy has a thread, so that an agent may wait for another.
class Callbacks {
 public:
  using Source = const void*;

  // Whether the calling thread is one of any adapter's.
  static bool is_own_thread();

  ~Callbacks() { stop(); }

  // Makes sure that there is a thread. Before the first post(), and with no open adapter locked.
  void start();
  // Without the adapter's lock. Returns once every call that was posted has ended.
  void stop();

  // These two are safe under the adapter's lock. The second returns whether there were any.
  void post(Source source, std::function<void()> call);
  bool drop_queued(Source source);
  // Without the adapter's lock. Returns once the source's call that has left the queue, if any, has begun.
  void await_start(Source source);

 private:
  struct Call {
    Source source;
    std::function<void()> function;
    std::uint64_t number;
    pthread_t thread{};  // these two once it has left the queue
    pid_t thread_id = 0;
  };

  void add_thread();
  void work();
  std::list<Call>::iterator next_call();

  std::mutex mutex_;  // a leaf
  std::condition_variable changed_;
  std::list<Call> queued_;
  std::list<Call> running_;
  std::uint64_t posted_ = 0;
  std::size_t workers_ = 0;
  bool stopping_ = false;
  std::list<ia::Thread> threads_;
};

}  // namespace redat::dapl
