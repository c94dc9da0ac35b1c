#pragma once

#include <pthread.h>

#include <functional>
#include <optional>
#include <utility>

namespace redat::ia {

// A thread of the library's own. It blocks every signal, and cannot be cancelled.
class Thread {
 public:
  // Neither size grows with ulimit -s, which batch systems raise to gigabytes for the main thread's sake.
  enum class Stack {
    small,     // mlockall would lock all of it
    standard,  // for the application's code
  };

  // The C library allocates here and in the destructor, which joins.
  Thread(const char* name, Stack stack, std::function<void()> body);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() {
    if (handle_) pthread_join(*handle_, nullptr);
  }

  pthread_t handle() const { return *handle_; }
  // Nobody will wait for it.
  void detach() { pthread_detach(*std::exchange(handle_, {})); }

 private:
  std::optional<pthread_t> handle_;
};

}  // namespace redat::ia
