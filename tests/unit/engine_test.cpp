// The engine and its poll set, with sources that behave as a ring does, and the real background thread.
#include "ia/progress/engine.h"

#include <gtest/gtest.h>

#include <list>
#include <mutex>
#include <thread>

namespace redat::ia {
namespace {

using namespace std::chrono_literals;

// Everything needs the engine's lock.
class Mailbox : public Source {
 public:
  explicit Mailbox(Engine& engine, Cost cost = Cost::load) : Source(engine, cost), watch_(engine) {
    watch_.start(bell_.fd(), EPOLLIN, [this](std::uint32_t) {
      bell_.clear();
      return serve();
    });
  }
  using Source::active;

  // Without `sees_armed`, as a writer that still takes the reader for polling.
  void deliver(int count = 1, bool sees_armed = true) {
    waiting += count;
    if (sees_armed && std::exchange(armed, false)) bell_.set();
  }

  bool poll() override {
    ++polls;
    if (waiting == 0) return false;
    ++taken;
    if (--waiting > 0 && schedules) schedule();
    if (waiter != nullptr) engine().wake(*waiter);
    return true;
  }
  bool arm(bool) override { return armed = true; }
  void disarm() override { armed = false; }
  void flush() override { ++flushes; }

  int waiting = 0, taken = 0, polls = 0, flushes = 0;
  bool armed = true, schedules = false;
  Waiter* waiter = nullptr;

 private:
  EventFd bell_;
  Watch watch_;
};

class EngineTest : public testing::Test {
 protected:
  EngineTest() { lock.lock(); }
  ~EngineTest() override {
    lock.unlock();
    background.stop();
  }

  void take_turns(int count) {
    while (count-- > 0) engine.take_turn();
  }
  void start_polling(Mailbox& box) {
    box.deliver();
    while (!engine.polling() || box.waiting > 0) engine.take_turn();
  }
  // With no call, so only the background thread can bring it about.
  bool comes_true(const auto& condition) {
    if (!std::exchange(started, true)) background.start([] {});
    for (const auto deadline = Clock::now() + 15s; !condition() && Clock::now() < deadline; lock.lock()) {
      lock.unlock();
      std::this_thread::sleep_for(200us);
    }
    return condition();
  }

  Lock lock;
  BackgroundThread background;
  Engine engine{lock, background};
  bool started = false;
};

TEST_F(EngineTest, TheStandbyThreadServesAnArmedSourceAndArmsItAgain) {
  Mailbox box(engine);
  for (const int count : {1, 100}) {
    box.deliver(count);
    EXPECT_TRUE(comes_true([&] { return box.waiting == 0 && box.armed; }));
  }
  EXPECT_FALSE(engine.polling());
}

TEST_F(EngineTest, ATimerDoesNotSwallowTheNewsOfABacklog) {
  Mailbox box(engine);
  box.schedules = true;
  Timer timer(engine);
  for (int round = 0; round < 20; ++round) {
    timer.start(std::chrono::microseconds(50 * round), [] {});
    box.deliver(2000);
    ASSERT_TRUE(comes_true([&] { return box.waiting == 0; }));
  }
}

TEST_F(EngineTest, CallersThatPollNeedNoDoorbellAndAreRelievedWhenTheyStop) {
  Mailbox box(engine);
  start_polling(box);
  EXPECT_FALSE(box.armed);
  box.deliver();
  take_turns(1);
  EXPECT_EQ(box.taken, 2);
  box.deliver();
  EXPECT_TRUE(comes_true([&] { return box.taken == 3 && box.armed && !engine.polling(); }));
}

TEST_F(EngineTest, WorkThatRacedWithTheArmingIsFoundByALastLook) {
  Mailbox box(engine);
  start_polling(box);
  Waiter nobody_wakes;
  engine.wait(nobody_wakes, Clock::now() + 200ms);
  ASSERT_TRUE(box.armed);
  box.deliver(1, false);
  EXPECT_TRUE(comes_true([&] { return box.waiting == 0; }));
}

TEST_F(EngineTest, AWaiterIsWokenByWorkThatComesWhileItSleeps) {
  Mailbox box(engine);
  Waiter waiter;
  box.waiter = &waiter;
  const std::jthread sender([&] {
    std::this_thread::sleep_for(20ms);
    const std::lock_guard held(lock);
    box.deliver();
  });
  EXPECT_EQ(engine.wait(waiter, Clock::now() + 15s), Engine::Outcome::woken);
}

TEST_F(EngineTest, WhatIsDeferredGoesOnceCallersAreIdleOrElseAtATick) {
  Mailbox soon(engine), late(engine);
  start_polling(soon);
  soon.defer(Source::Due::when_idle);
  late.defer(Source::Due::at_tick);
  take_turns(3);
  EXPECT_EQ(soon.flushes, 0);
  take_turns(1000);
  EXPECT_EQ(soon.flushes, 1);
  EXPECT_EQ(late.flushes, 0);
  EXPECT_TRUE(comes_true([&] { return late.flushes == 1; }));
}

TEST_F(EngineTest, BacklogsTakeTurnsAndAnotherSourceWaitsForOneAtMost) {
  Mailbox first(engine), second(engine), small(engine);
  start_polling(small);
  for (Mailbox* const box : {&first, &second}) {
    box->schedules = true;
    box->waiting = 10;
    box->schedule();
  }
  small.deliver();
  take_turns(1);
  EXPECT_EQ(small.waiting, 0);
  take_turns(1);
  EXPECT_EQ(first.taken, 1);
  EXPECT_EQ(second.taken, 1);
}

TEST_F(EngineTest, OfTheSourcesThatCostASystemCallOnlyTheLatestIsPolled) {
  Mailbox earlier(engine, Pollable::Cost::system_call), later(engine, Pollable::Cost::system_call);
  earlier.activate();
  later.activate();
  EXPECT_TRUE(later.active() && !earlier.active());
}

TEST_F(EngineTest, ASetWithNoSourceWeighsTheSameWhetherOrNotItHadOne) {
  PollSet used;
  Mailbox box(engine);
  used.activate(box);
  used.remove(box);
  EXPECT_EQ(PollSet().weight(), used.weight());
}

TEST_F(EngineTest, ASweepDropsOnlyTheIdleAndLooksAtThemOnceMoreFirst) {
  PollSet set;
  std::list<Mailbox> boxes;
  while (boxes.size() < 500) set.activate(boxes.emplace_back(engine));
  set.disarm();
  Mailbox &busy = boxes.front(), &raced = boxes.back();
  PollSet::Time now{1h};
  for (int tick = 0; tick < 15; ++tick) {
    busy.deliver();
    set.serve(busy);
    if (raced.armed && raced.taken == 0) raced.deliver(1, false);
    set.sweep(now += 1ms);
  }
  EXPECT_EQ(raced.taken, 1);
  for (Mailbox& box : boxes) {
    const bool stays = &box == &busy || &box == &raced;
    EXPECT_TRUE(box.active() == stays && box.armed != stays);
    set.remove(box);
  }
}

}  // namespace
}  // namespace redat::ia
