// Threads whose failures reach the test.
#pragma once

#include <exception>
#include <functional>
#include <thread>

namespace redat::test {

// A thread whose failure is thrown again by join().
class Worker {
 public:
  explicit Worker(std::function<void()> body);
  Worker(const Worker&) = delete;
  ~Worker();
  void join();

 private:
  std::exception_ptr failure_;
  std::thread thread_;
};

// Runs body(0) to body(count - 1) at once.
void in_parallel(int count, const std::function<void(int)>& body);

}  // namespace redat::test
