#include "tests/support/worker.h"

#include <list>

#include "tests/support/check.h"

namespace redat::test {

Worker::Worker(std::function<void()> body)
    : thread_([this, run = std::move(body)] {
        try {
          run();
        } catch (...) {
          failure_ = std::current_exception();
        }
      }) {}

Worker::~Worker() {
  if (thread_.joinable()) thread_.join();
}

void Worker::join() {
  thread_.join();
  if (failure_) std::rethrow_exception(failure_);
}

void in_parallel(int count, const std::function<void(int)>& body) {
  std::list<Worker> workers;
  for (int index = 0; index < count; ++index) workers.emplace_back([&body, index] { body(index); });
  std::string failures;
  for (Worker& worker : workers) {
    try {
      worker.join();
    } catch (const std::exception& failure) {
      failures += std::string("\n") + failure.what();
    }
  }
  if (!failures.empty()) fail("in threads:" + failures);
}

}  // namespace redat::test
