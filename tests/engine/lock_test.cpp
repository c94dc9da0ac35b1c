#include "ia/lock.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <mutex>
#include <thread>
#include <vector>

namespace redat::ia {
namespace {

using namespace std::chrono_literals;

long own_sleeps() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

TEST(Lock, AWaiterSleepsUntilItIsWoken) {
  Lock lock;
  long sleeps = 0;
  lock.lock();
  std::jthread waiter([&] {
    const long before = own_sleeps();
    const std::lock_guard held(lock);
    sleeps = own_sleeps() - before;
  });
  std::this_thread::sleep_for(200ms);
  lock.unlock();
  waiter.join();
  EXPECT_LE(sleeps, 5);
}

TEST(Lock, AHolderThatLocksAgainAtOnceStarvesNobody) {
  Lock lock;
  bool served = false;
  lock.lock();
  const std::jthread waiter([&] {
    const std::lock_guard held(lock);
    served = true;
  });
  int turns_waited = 0;
  for (int turn = 0; turn < 10'000 && !served; ++turn) {
    std::this_thread::sleep_for(1ms);
    turns_waited += lock.has_sleepers();
    lock.unlock();
    lock.lock();
  }
  lock.unlock();
  EXPECT_LE(turns_waited, 3);
}

TEST(Lock, ACrowdWithForeignCallsKeepsExclusionAndLosesNoWakeUp) {
  constexpr int kThreads = 12, kRounds = 3000;
  Lock lock;
  long registrations = 0, others = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      for (int round = 0; round < kRounds; ++round) {
        if (index % 2 == 0) {
          lock.lock_for_registration();
          if (round % 7 == 0) foreign(sched_yield);
          ++registrations;
          lock.unlock_after_registration();
        } else {
          const std::lock_guard held(lock);
          const long before = others;
          if (round % 7 == 0) foreign(sched_yield);
          others = before + 1;
          ++registrations;
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(others, kThreads / 2 * kRounds);
  EXPECT_EQ(registrations, kThreads * kRounds);
}

}  // namespace
}  // namespace redat::ia
