#include "ia/progress/lock.h"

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

// As the data path takes it. Returns whether the thread was the owner.
bool under(Lock& lock, const auto& step) {
  const bool entered = lock.enter();
  if (!entered) lock.lock();
  step();
  if (!Lock::leave()) lock.unlock_or_own();
  return entered;
}

void become_owner(Lock& lock) {
  Lock::allow_owners();
  for (const auto deadline = std::chrono::steady_clock::now() + 15s; !under(lock, [] {});)
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
}

TEST(Lock, AnOwnerExcludesThoseWhoRevokeIt) {
  Lock lock;
  become_owner(lock);
  long count = 0, added_by_owner = 0, owned = 0;
  std::atomic<int> rivals = 2;
  const auto rival = [&] {
    for (int round = 0; round < 2000; ++round) {
      lock.lock_in_background();
      ++count;
      lock.unlock_in_background();
      nap();
    }
    --rivals;
  };
  const std::jthread first(rival), second(rival);
  for (; rivals > 0; ++added_by_owner) {
    owned += under(lock, [&] {
      const long before = count;
      if (added_by_owner % 1000 == 0) foreign([] {});
      count = before + 1;
    });
  }
  const std::lock_guard held(lock);
  EXPECT_EQ(count, added_by_owner + 4000);
  EXPECT_GT(owned, 0);
}

// While a woken sleeper is on its way, a running thread becomes the owner. The other sleepers must not be
// forgotten.
TEST(Lock, EverySleeperWakesThoughAnOwnerCameBetween) {
  Lock::allow_owners();
  for (int round = 0; round < 50; ++round) {
    Lock lock;
    std::atomic<int> served = 0;
    lock.lock();
    std::array<std::jthread, 3> sleepers;
    for (std::jthread& sleeper : sleepers) sleeper = std::jthread([&] { under(lock, [&] { ++served; }); });
    std::this_thread::sleep_for(1ms);
    lock.unlock();
    for (int call = 0; call < 300; ++call) under(lock, [] {});
    for (const auto deadline = std::chrono::steady_clock::now() + 15s; served < 3; nap()) {
      if (std::chrono::steady_clock::now() > deadline) std::abort();  // they could not be joined
    }
  }
}

TEST(Lock, ItIsTakenFromAnOwnerThatHasExited) {
  Lock lock;
  std::jthread([&] { become_owner(lock); }).join();
  EXPECT_TRUE(lock.lock_at_exit(std::chrono::steady_clock::now() + std::chrono::seconds(10)));
  lock.unlock();
}

// The registration is already waiting for the owner to leave when that calls the allocator.
TEST(Lock, ARegistrationGetsInDuringAnOwnersForeignCall) {
  Lock lock;
  become_owner(lock);
  std::jthread registrar;
  EXPECT_TRUE(under(lock, [&] {
    registrar = std::jthread([&] {
      lock.lock_for_registration();
      lock.unlock_after_registration();
    });
    std::this_thread::sleep_for(20ms);
    foreign([&] { registrar.join(); });
  }));
  EXPECT_TRUE(lock.try_lock());
  lock.unlock();
}

}  // namespace
}  // namespace redat::ia
