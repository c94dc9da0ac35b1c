#pragma once

#include <pthread.h>

#include <functional>

namespace redat::ia {

// A thread of the library's own. It blocks every signal, and cannot be cancelled.
class Thread {
 public:
  enum class Stack {
    small,     // the default size follows ulimit -s, and mlockall would lock all of it
    standard,  // for the application's code
  };

  // The C library allocates here and in the destructor, which joins.
  Thread(const char* name, Stack stack, std::function<void()> body);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { pthread_join(handle_, nullptr); }

  pthread_t handle() const { return handle_; }

 private:
  std::function<void()> body_;
  pthread_t handle_{};
};

// The same kind of thread, with a small stack. Nobody waits for it.
void run_detached(const char* name, std::function<void()> body);

}  // namespace redat::ia
