// The two ends of a single-producer, single-consumer ring of records.
//
// A record is a stamp, a frame's head, and its payload. The stamp is the ring's salt plus the record's
// position, counted from the connection's start, so nothing left from an earlier lap can pass for it.
// Positions are multiples of 8, and the stamp's low bits say where the next record starts.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "ia/soft/memory/placement.h"
#include "ia/soft/shm/layout.h"
#include "ia/soft/shm/sanitizer.h"

namespace redat::ia::shm {

class RingEnd {
 public:
  static constexpr std::size_t kStampSize = sizeof(std::uint64_t);

  // `salt` is a multiple of kRingSize.
  void attach(std::byte* ring, std::uint64_t salt, Shared<std::uint64_t>& consumed) {
    ring_ = ring;
    stamp_ = salt_ = salt;
    consumed_ = &consumed;
  }
  std::uint64_t position() const { return stamp_ - salt_; }

 protected:
  // Flags in a stamp's low bits, about the next record. It starts on the next cache line, unless kPacked or
  // kWraps says otherwise.
  static constexpr std::uint64_t kPacked = 1;  // it follows at once
  static constexpr std::uint64_t kWraps = 2;   // it is at the start of the ring
  static constexpr std::uint64_t kMore = 4;    // it is likely to be there already
  static constexpr std::uint64_t kMarks = 7;
  // From this size on, a payload starts on a cache line. Without kMore it also skips the record's second
  // line, which the polling reader prefetches.
  static constexpr std::size_t kAlignedFrom = 256;

  static constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
    return (value + unit - 1) & -unit;
  }

  // These return positions with the salt added, as `stamp_` has.
  std::uint64_t payload_start(std::size_t head_size, std::size_t size, std::uint64_t marks) const {
    const std::uint64_t start = stamp_ + kStampSize + head_size;
    return size < kAlignedFrom ? start : round_up(start, kLine) + ((marks & kMore) != 0 ? 0 : kLine);
  }
  std::uint64_t next_start(std::uint64_t payload_end, std::uint64_t marks) const {
    if ((marks & kWraps) != 0) [[unlikely]] {
      return round_up(stamp_ + 1, kRingSize);
    }
    return round_up(payload_end, kLine - (marks & kPacked) * (kLine - kStampSize));
  }

  std::byte* record() const { return ring_ + stamp_ % kRingSize; }
  std::atomic_ref<std::uint64_t> stamp() const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(record()));
  }

  std::byte* ring_ = nullptr;
  std::uint64_t stamp_ = 0;  // of the next record, without its marks
  std::uint64_t salt_ = 0;
  Shared<std::uint64_t>* consumed_ = nullptr;
};

class RingWriter : public RingEnd {
 public:
  // Light traffic wraps to the ring's start after this much, so that the other pages stay untouched.
  static constexpr std::size_t kShortLap = 16 << 10;
  // How far ahead a stream of small records prefetches its cache lines.
  static constexpr std::size_t kSmallLead = 16 * kLine;

  // Both call `fill(head, payload)` to write a record, or return false. try_write() is the short path, and
  // also fails at each multiple of kShortLap; write() fails only if the ring is full. `in_stream`: another
  // record is likely to follow before the reader has answered.
  [[gnu::always_inline]] bool try_write(std::size_t head_size, std::size_t size, bool in_stream,
                                        const auto& fill) {
    const std::uint64_t marks = marks_for(size, in_stream), payload = payload_start(head_size, size, marks);
    const std::uint64_t next = next_start(payload + size, marks);
    if (next >= checkpoint_) [[unlikely]] {
      return false;
    }
    emit(payload, size, marks, next, fill);
    return true;
  }
  bool write(std::size_t head_size, std::size_t size, bool in_stream, const auto& fill) {
    if (try_write(head_size, size, in_stream, fill)) return true;
    const std::uint64_t payload = payload_start(head_size, size, marks_for(size, in_stream));
    const std::optional<std::uint64_t> marks = make_room(payload + size, marks_for(size, in_stream));
    if (marks) emit(payload, size, *marks, next_start(payload + size, *marks), fill);
    return marks.has_value();
  }

  // Prefetches for writing the cache lines at these offsets from the next record. The reader's core held them
  // last, so each is a miss, which this hides.
  [[gnu::always_inline]] void claim(std::size_t from, std::size_t to) const {
    for (std::size_t offset = from; offset < to; offset += kLine) {
      std::byte* const line = ring_ + (stamp_ + offset) % kRingSize;
#if defined(__x86_64__)
      asm volatile("prefetchw %0" : : "m"(*line));
#else
      __builtin_prefetch(line, 1);
#endif
    }
  }

  // Whether the ring may have pages beyond those that light traffic uses.
  bool has_spread() const { return reach_ > 2 * kShortLap; }
  // Returns the part of the ring whose pages can go back to the kernel: touched once, but not since the last
  // call. Empty while any record is unread.
  std::span<std::byte> take_unused() {
    const std::size_t used = std::exchange(recent_reach_, 0);
    checkpoint_ = 0;
    if (consumed_->load(std::memory_order_acquire) != position()) return {};
    return {ring_ + used, std::exchange(reach_, used) - used};
  }

 private:
  static std::uint64_t marks_for(std::size_t size, bool in_stream) {
    return !in_stream ? 0 : size < kAlignedFrom ? kMore | kPacked : kMore;
  }

  // Returns the record's flags, with kWraps added if it ends the lap; or nothing if the ring is full.
  std::optional<std::uint64_t> make_room(std::uint64_t payload_end, std::uint64_t marks) {
    // Sequentially consistent, to pair with `peer_wants_room`.
    const std::uint64_t consumed = salt_ + consumed_->load(), limit = consumed + kRingSize;
    const std::uint64_t end = next_start(payload_end, marks), size = end - stamp_,
                        offset = stamp_ % kRingSize;
    if (end > limit || stamp_ - consumed > kRingSize) return {};
    const bool is_light =
        (marks & kMore) == 0 && offset + size >= kShortLap && offset >= 2 * (stamp_ - consumed + size);
    if (offset + size >= kRingSize || is_light) marks |= kWraps;
    const std::uint64_t next = next_start(payload_end, marks);
    checkpoint_ = std::min(limit, round_up(next + 1, kShortLap));
    recent_reach_ =
        std::max(recent_reach_, static_cast<std::size_t>(std::min<std::uint64_t>(
                                    round_up(offset + size + 1, kShortLap), kRingSize + kOverhang)));
    reach_ = std::max(reach_, recent_reach_);
    return marks;
  }

  // Writes the record, and publishes it by a release store of its stamp. `fill` writes the head last, since
  // the reader may be spinning on that cache line.
  [[gnu::always_inline]] void emit(std::uint64_t payload, std::size_t size, std::uint64_t marks,
                                   std::uint64_t next, const auto& fill) {
    std::byte* const start = record();
    if ((marks & kMore) != 0 && size <= kLine) {
      claim(kSmallLead, kSmallLead + (size <= kLine / 2 ? kLine : 2 * kLine));
    } else if ((marks & kMore) != 0 && size <= soft::kLargeCopy) {
      claim(4 * kSmallLead, 4 * kSmallLead + size + kLine);
    }
    fill(start + kStampSize, start + (payload - stamp_));
    note_release();
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(start))
        .store(stamp_ + marks, std::memory_order_release);
    stamp_ = next;
  }

  std::uint64_t checkpoint_ = 0;  // try_write() may fill the ring up to here without a further check
  std::size_t reach_ = 0;         // how far into the ring there may be pages
  std::size_t recent_reach_ = 0;
};

class RingReader : public RingEnd {
 public:
  // The next record's frame, or null.
  [[gnu::always_inline]] const std::byte* peek() {
    marks_ = stamp().load(std::memory_order_acquire) - stamp_;
    if (marks_ > kMarks) return nullptr;
    note_acquire();
    return record() + kStampSize;
  }
  // Whether the writer of the record that peek() found had no other request under way.
  bool is_lone() const { return (marks_ & kMore) == 0; }
  // `size` is at most kLargestPayload.
  const std::byte* payload(std::size_t head_size, std::size_t size) const {
    return record() + (payload_start(head_size, size, marks_) - stamp_);
  }
  // Moves past the record, and returns whether to look for another at once. After a lone record, that look
  // would be a cache miss on the way to the reply.
  [[gnu::always_inline]] bool advance(std::size_t head_size, std::size_t size) {
    if (size >= kAlignedFrom && size <= soft::kLargeCopy)
      hand_back(const_cast<std::byte*>(payload(head_size, size)), size);
    stamp_ = next_start(payload_start(head_size, size, marks_) + size, marks_);
    return (marks_ & kMore) != 0;
  }
  void publish() const { consumed_->store(position(), std::memory_order_release); }

  const std::uint64_t& next_stamp() const { return *reinterpret_cast<const std::uint64_t*>(record()); }
  std::uint64_t expected_stamp() const { return stamp_; }

 private:
  // Dirties the payload's cache lines after reading them. On AMD's processors the writer regains a line that
  // the reader has modified ten times faster than one that both share. On Intel's, this only slows the
  // reader.
  static void hand_back([[maybe_unused]] std::byte* lines, [[maybe_unused]] std::size_t size) {
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd") == 0) return;
    for (std::size_t offset = 0; offset < size; offset += kLine) lines[offset] = {};
#endif
  }

  std::uint64_t marks_ = 0;
};

}  // namespace redat::ia::shm
