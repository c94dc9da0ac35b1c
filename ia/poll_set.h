// The busy sources of one engine. Everything here needs the engine's lock.
#pragma once

#include <cstdint>

#include "ia/survive.h"

namespace redat::ia {

// What one source may move in each direction in a turn, give or take a frame.
constexpr std::uint32_t kTurnBytes = 256 << 10;

// Work that is found by looking: a ring, a completion queue, a busy socket. While it is not active it is
// armed, which means that a descriptor of its own fires for its next work.
class Pollable {
 public:
  enum class Cost : std::uint8_t { load, system_call };

  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;

  // Does a bounded amount of work, and returns whether there was any.
  virtual bool poll() = 0;
  // A poll follows, and both are repeated until one finds nothing. It should be cheap when already armed.
  virtual void arm() {}
  // Callers are polling, so the descriptor need not fire.
  virtual void disarm() {}
  // Does what was deferred: because callers are idle, or because it is `overdue`.
  virtual void flush(bool /*overdue*/) {}

 protected:
  explicit Pollable(Cost cost) : cost_(cost) {}
  virtual ~Pollable() = default;

  bool active() const { return active_; }
  bool backlogged() const { return backlogged_; }
  bool deferred() const { return deferred_; }

  // Lets short passes skip the source until `word` is `value` or one more.
  void idle_until(const std::uint64_t& word, std::uint64_t value) {
    word_ = &word;
    value_ = value;
  }
  void never_idle() { idle_until(kZero, 0); }

 private:
  friend class PollSet;
  static constexpr std::uint64_t kZero = 0;

  bool looks_idle() const { return __atomic_load_n(word_, __ATOMIC_RELAXED) - value_ > 1; }

  const std::uint64_t* word_ = &kZero;
  std::uint64_t value_ = 0;
  Pollable* next_active_ = nullptr;
  Pollable* next_deferred_ = nullptr;
  std::uint32_t last_busy_ = 0;
  const Cost cost_;
  bool active_ = false;
  bool backlogged_ = false;
  bool deferred_ = false;
};

// A source that stays idle is armed and dropped, so a pass costs what the busy connections cost. Of those
// that take a system call to poll, only the latest stays.
class PollSet {
 public:
  void activate(Pollable& source) noexcept;
  // The source has work left that no descriptor will announce.
  void add_backlog(Pollable& source) noexcept;
  void defer(Pollable& source) noexcept;
  void remove(Pollable& source) noexcept;

  // One pass over the active sources. Of those with a backlog it serves one, the longest waiting. It stands
  // for this many passes, the short ones since the last included.
  bool poll(std::uint32_t passes = 1);
  // A pass with no upkeep, for sources that are disarmed and have no backlog.
  [[gnu::always_inline]] void short_pass() {
    for (Pollable* source = active_; source != nullptr;) {
      if (source->looks_idle()) {
        source = source->next_active_;
        continue;
      }
      next_polled_ = source->next_active_;
      if (survive([source] { return source->poll(); })) source->last_busy_ = pass_;
      source = next_polled_;
    }
  }

  // From then on, the active sources are as these leave them.
  void arm();
  void disarm();
  void flush(bool overdue);

  bool empty() const { return active_ == nullptr; }
  bool has_backlog() const { return backlogs_ != 0; }
  bool has_deferred() const { return deferred_ != nullptr; }
  // The one that takes a system call, or null.
  const Pollable* costly() const { return costly_; }

  // Whether a source may have come unarmed since arm().
  bool needs_arming = false;

 private:
  static constexpr std::uint32_t kIdlePasses = 4096;
  // A pass over this many idle sources costs about as much as a doorbell.
  static constexpr int kMostActive = 256;

  void deactivate(Pollable& source) noexcept;
  void serve_backlog();
  bool drop_unless_busy(Pollable& source);
  void drop_idle();

  Pollable* active_ = nullptr;
  Pollable* next_polled_ = nullptr;  // kept valid when a source leaves in the middle of a pass
  Pollable* costly_ = nullptr;
  Pollable* deferred_ = nullptr;
  Pollable* flushing_ = nullptr;
  std::uint32_t pass_ = 0;
  std::uint32_t dropped_at_ = 0;
  std::uint32_t backlogs_ = 0;
  bool disarmed_ = false;
};

}  // namespace redat::ia
