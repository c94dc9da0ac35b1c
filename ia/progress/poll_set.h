// The busy sources of one engine. Everything here needs the engine's lock.
#pragma once

#include <chrono>
#include <cstdint>

#include "ia/os/survive.h"
#include "ia/progress/intrusive_list.h"

namespace redat::ia {

// What one source may take in during a turn, give or take a frame.
constexpr std::uint32_t kTurnBytes = 256 << 10;

// Work that is found by looking: a ring, a completion queue, a busy socket. Unless callers poll it, it is
// armed, which means that a descriptor of its own fires for its next work.
class Pollable {
 public:
  enum class Cost : std::uint8_t { load, system_call };

  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;

  // Does a bounded amount of work, and returns whether there was any.
  virtual bool poll() = 0;
  // Makes the descriptor fire for the next work. Returns whether work may already have come for which it will
  // not fire; the engine then polls and arms again, until a poll finds nothing. `for_long`: the source is
  // leaving the set, so callers will not poll it until the descriptor has fired.
  virtual bool arm(bool /*for_long*/) { return false; }
  // Callers are polling, so the descriptor need not fire.
  virtual void disarm() {}
  // Does what was deferred.
  virtual void flush() {}

 protected:
  explicit Pollable(Cost cost) : cost_(cost) {}
  virtual ~Pollable() = default;

  bool active() const { return active_.linked(); }
  bool backlogged() const { return backlog_.linked(); }
  bool deferred() const { return deferred_.linked(); }

  // Lets a pass skip the source, with one load and no virtual call, until `word` is from `value` to `value` +
  // 7. A shm link gives its ring's next stamp, whose low three bits are flags.
  void idle_until(const std::uint64_t& word, std::uint64_t value) {
    word_ = &word;
    value_ = value;
  }
  void never_idle() { idle_until(kZero, 0); }

 private:
  friend class PollSet;
  static constexpr std::uint64_t kZero = 0;

  // Also prefetches the next cache line. A message may reach into that, and the two misses then overlap.
  bool looks_busy() const {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(word_) + 64));
    return __atomic_load_n(word_, __ATOMIC_RELAXED) - value_ <= 7;
  }

  const std::uint64_t* word_ = &kZero;
  std::uint64_t value_ = 0;
  ListHook<Pollable> active_;
  bool was_busy_ = false;  // since the last sweep
  bool leaving_ = false;   // armed as idle, and dropped after one more poll
  const Cost cost_;
  std::uint64_t due_turn_ = 0;
  std::uint64_t flushed_in_ = 0;
  ListHook<Pollable> deferred_;
  ListHook<Pollable> backlog_;
  std::chrono::steady_clock::time_point idle_since_;
};

// The sources that each turn polls. One that stays idle is armed and dropped, so idle connections cost a pass
// nothing. Of those that take a system call to poll, only the one that last had work stays.
class PollSet {
 public:
  using Time = std::chrono::steady_clock::time_point;
  static constexpr std::uint64_t kNever = UINT64_MAX;
  // A writer does not fence while its reader polls, so a record may become visible just after the reader has
  // armed. The reader therefore looks once more, this much later at least.
  static constexpr std::chrono::microseconds kLastLookAfter{500};
  static constexpr std::chrono::milliseconds kLongestIdle{10};

  // The source's descriptor has fired. Returns whether there was work.
  bool serve(Pollable& source);
  void activate(Pollable& source) noexcept;
  // The source has work left that no descriptor will announce.
  void add_backlog(Pollable& source) noexcept;
  // Asks for a flush at this turn, in place of any earlier request.
  void defer(Pollable& source, std::uint64_t turn) noexcept {
    source.due_turn_ = turn;
    deferred_.add(source);
  }
  void remove(Pollable& source) noexcept;

  // Polls each active source that may have work and has no backlog.
  [[gnu::always_inline]] bool pass() {
    bool found = false;
    active_.for_each_if([](const Pollable& source) { return source.looks_busy() && !source.backlogged(); },
                        [&](Pollable& source) { found |= poll(source); });
    return found;
  }
  // Serves the source whose backlog has waited longest. One is enough for a turn.
  bool serve_backlog();
  // Flushes the sources that are due by this turn, and returns the turn at which the next is due.
  std::uint64_t flush(std::uint64_t turn);
  // Drops the sources that have been idle for long.
  void sweep(Time now);

  // These arm or disarm the active sources, and those that are activated later. arm() returns whether there
  // was work.
  bool arm();
  void disarm();

  bool empty() const { return active_.empty(); }
  bool has_backlog() const { return !backlog_.empty(); }
  bool has_deferred() const { return !deferred_.empty(); }
  const Pollable* costly() const { return costly_; }
  // What a pass costs, in passes over one ring.
  std::int32_t weight() const { return weight_; }

 private:
  static constexpr std::int32_t kSystemCall = 16;

  [[gnu::always_inline]] static bool poll(Pollable& source) {
    if (!survive([&source] { return source.poll(); })) return false;
    return source.was_busy_ = true;
  }
  bool arm_and_drain(Pollable& source, bool for_long);
  void deactivate(Pollable& source) noexcept;
  void recount(int more_sources);

  IntrusiveList<Pollable, &Pollable::active_> active_;
  IntrusiveList<Pollable, &Pollable::backlog_> backlog_;
  IntrusiveList<Pollable, &Pollable::deferred_> deferred_;
  Pollable* costly_ = nullptr;
  std::int32_t count_ = 0;
  std::int32_t weight_ = kSystemCall;  // with no source, every turn asks epoll
  std::uint64_t walks_ = 0;
  bool armed_ = true;
};

}  // namespace redat::ia
