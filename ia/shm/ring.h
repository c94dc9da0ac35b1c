// The two ends of a single-producer, single-consumer ring of records; see Layout.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "ia/shm/layout.h"
#include "ia/shm/sanitizer.h"

namespace redat::ia::shm {

constexpr std::size_t kStampSize = sizeof(std::uint64_t);

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

// On AMD's processors a writer regains a line that the reader has modified ten times faster than one that
// both hold. On Intel's, modifying it only slows the reader.
inline bool modified_lines_return_sooner() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

class RingEnd {
 public:
  void attach(std::byte* ring, std::uint64_t salt, Shared<std::uint64_t>& consumed) {
    record_ = ring_ = ring;
    stamp_ = salt_ = salt;
    consumed_ = &consumed;
  }
  std::uint64_t position() const { return position_; }

 protected:
  std::size_t offset() const { return position_ % kRingSize; }
  std::atomic_ref<std::uint64_t> stamp_at(std::uint64_t position) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(ring_ + position % kRingSize));
  }
  std::atomic_ref<std::uint64_t> stamp() const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(record_));
  }
  void move_to(std::uint64_t position) {
    position_ = position;
    record_ = ring_ + position % kRingSize;
    stamp_ = salt_ + position;
  }

  void prefetch_exclusive(std::uint64_t position) const {
    std::byte* const line = ring_ + position % kRingSize;
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
  }

  std::byte* ring_ = nullptr;
  std::uint64_t salt_ = 0;
  std::uint64_t position_ = 0;
  std::byte* record_ = nullptr;  // these two follow from the position
  std::uint64_t stamp_ = 0;
  Shared<std::uint64_t>* consumed_ = nullptr;
};

class RingWriter : public RingEnd {
 public:
  // Whether a frame of `size` bytes can go to frame() at once. If not, make_room() may still find a place.
  bool fits(std::size_t size) {
    next_ = position_ + round_up(kStampSize + size, kLine);
    return next_ <= checkpoint_;
  }
  std::byte* frame() const { return record_ + kStampSize; }

  // Light traffic starts again after this much, so that the ring's other pages stay untouched.
  static constexpr std::size_t kShortLap = 8 << 10;

  // `in_stream`: more is coming, for which a short lap would leave too little room.
  bool make_room(bool in_stream) {
    const std::uint64_t size = next_ - position_;
    const std::uint64_t consumed = consumed_->load(std::memory_order_seq_cst);  // pairs with peer_wants_room
    const std::uint64_t limit = consumed + kRingSize;
    const std::uint64_t unread = position_ - consumed;
    const bool short_lap = offset() + size > kShortLap && 2 * unread + size <= offset() &&
                           (!in_stream || (unread == 0 && size <= 4 * kLine));
    if (offset() + size > kRingSize || short_lap) {
      if (position_ + kLine > limit) return false;
      stamp().store(stamp_ + 1, std::memory_order_release);
      move_to(round_up(position_, kRingSize));
      next_ = position_ + size;
    }
    checkpoint_ = std::min(limit, round_up(next_, kShortLap));
    recent_reach_ = std::max(recent_reach_, round_up(offset() + size, kShortLap));
    reach_ = std::max(reach_, recent_reach_);
    return next_ <= limit;
  }

  // How far into the ring there may be pages.
  std::size_t reach() const { return reach_; }
  // The part that has pages, holds no record and was not used since the last call.
  std::span<std::byte> take_unused() {
    const std::size_t used = std::exchange(recent_reach_, 0);
    checkpoint_ = 0;
    if (consumed_->load(std::memory_order_acquire) != position_) return {};
    return {ring_ + used, std::exchange(reach_, used) - used};
  }

  void commit() {
    note_release();
    stamp().store(stamp_, std::memory_order_release);
    move_to(next_);
  }

  // In a stream the reader last had these lines. Asking early hides the wait for them.
  void prefetch() const { prefetch_exclusive(position_ + 16 * kLine); }

 private:
  std::size_t reach_ = 0;
  std::size_t recent_reach_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t checkpoint_ = 0;  // there is room up to here, within the lap
};

class RingReader : public RingEnd {
 public:
  // From the unread part of the current record to the ring's end; empty if there is no record.
  [[gnu::always_inline]] std::span<const std::byte> window() {
    if (!inside_record_) {
      if (stamp().load(std::memory_order_seq_cst) == stamp_ + 1) [[unlikely]] {
        advance(round_up(position_ + 1, kRingSize));
      }
      if (!has_record()) return {};
      inside_record_ = true;
    }
    return record().subspan(read_);
  }
  // Sequentially consistent, to pair with `awake`.
  bool has_record() const { return stamp().load(std::memory_order_seq_cst) == stamp_; }
  // From the start of its frame.
  std::span<const std::byte> record() const {
    note_acquire();
    return {record_ + kStampSize, ring_ + kRingSize};
  }

  // Also counts the mark of a new lap.
  bool has_input() const { return stamp().load(std::memory_order_seq_cst) - stamp_ <= 1 || inside_record_; }
  const std::uint64_t& next_stamp() const { return *reinterpret_cast<const std::uint64_t*>(record_); }
  std::uint64_t expected_stamp() const { return stamp_; }
  bool inside_record() const { return inside_record_; }
  void consume(std::size_t size) { read_ += size; }
  // Modifying the lines costs the reader one wait, so it pays only for many.
  [[gnu::always_inline]] void end_record(std::size_t size, bool in_stream) {
    last_size_ = round_up(kStampSize + std::exchange(read_, 0) + size, kLine);
    inside_record_ = false;
    const bool dirty = (in_stream || last_size_ >= 16 * kLine) && modified_lines_return_sooner();
    for (std::size_t end = kLine; dirty && end <= last_size_; end += kLine) record_[end - 1] = {};
    advance(position_ + last_size_);
  }
  std::size_t last_size() const { return last_size_; }

  // Whether `count` more records like the last are waiting. If so, it asks for their lines all at once.
  bool fetch_backlog(std::size_t count) const {
    const std::uint64_t end = position_ + count * last_size_;
    if (stamp_at(end).load(std::memory_order_relaxed) != salt_ + end) return false;
    const std::uint64_t until = std::min(end, position_ + 128 * kLine);
    for (std::uint64_t line = position_; line < until; line += kLine) prefetch_exclusive(line);
    return true;
  }

 private:
  void advance(std::uint64_t position) {
    move_to(position);
    consumed_->store(position, std::memory_order_release);
  }

  std::size_t read_ = 0;  // of the frame
  bool inside_record_ = false;
  std::size_t last_size_ = 0;
};

}  // namespace redat::ia::shm
