#pragma once

#include <dat2/udat.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace redat::ia {

// Laid out as ibv_sge is. The key is the region's local_key.
struct Segment {
  std::uint64_t address;
  std::uint32_t length;
  std::uint32_t key;
};

// Up to this length, a send or a write carries the bytes that its buffer held at the post, as on a device.
constexpr std::uint32_t kMostInline = 256;
// The key of a segment that names such a copy. No region has it.
constexpr std::uint32_t kInlineKey = 0;

enum class Op : std::uint8_t {
  send,
  send_invalidate,
  write,
  write_immediate,
  read,
  fetch_add,
  compare_swap,
  bind,
  send_datagram,
  receive,
};

// One posted operation, already checked. Its segments follow it in memory; none of them is empty.
struct Work {
  std::uint64_t cookie;
  std::uint32_t length;  // the sum of the segments
  Op op;
  std::uint8_t flags;  // DAT_COMPLETION_* bits
  std::uint16_t segment_count;
  std::uint64_t remote_address;  // bind: the RMR's handle
  std::uint32_t remote_key;      // send_invalidate: the key to invalidate
  std::uint32_t immediate;
  union {
    std::uint64_t operand;  // fetch_add: the addend; compare_swap: the expected value
    std::uint64_t sent_to;  // on TCP, once sent: the stream position at which it ends
  };
  union {
    std::uint64_t swap;
    // For a receive of one segment in writable memory: RegionTable::version() at its post. While that is
    // current, placing a message needs no check. Otherwise 0.
    std::uint64_t writable_at;
  };

  Segment* segment_data() { return reinterpret_cast<Segment*>(this + 1); }
  std::span<const Segment> segments() const {
    return {reinterpret_cast<const Segment*>(this + 1), segment_count};
  }
  bool has(DAT_COMPLETION_FLAGS flag) const { return (flags & flag) != 0; }
  // Written so that the compiler tests `op` and `flags` with one 16-bit load.
  bool is_send_or_write_without(unsigned unwanted_flags) const {
    static_assert(Op::send == Op{0} && Op::write == Op{2});
    return ((static_cast<unsigned>(op) | unsigned{flags} << 8U) & (0xfdU | unwanted_flags << 8U)) == 0;
  }
  bool is_fenced() const {
    return (flags & (DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG)) != 0;
  }

  // `other` needs room for the segments.
  void copy_to(Work& other) const {
    other = *this;
    std::copy_n(segments().data(), segment_count, other.segment_data());
  }
};

// Storage for operations of up to `max_segments` segments each. Pages are touched only when used.
class WorkArray {
 public:
  WorkArray() = default;
  WorkArray(std::uint32_t count, std::uint32_t max_segments)
      : stride_(sizeof(Work) + max_segments * sizeof(Segment)), bytes_(new std::byte[count * stride_]) {}

  Work& operator[](std::uint32_t index) const { return *reinterpret_cast<Work*>(&bytes_[index * stride_]); }
  // Both arrays must have the same `max_segments`.
  void copy_from(const WorkArray& other, std::uint32_t count) {
    std::copy_n(other.bytes_.get(), count * stride_, bytes_.get());
  }

 private:
  std::size_t stride_ = 0;
  std::unique_ptr<std::byte[]> bytes_;
};

// An endpoint's outstanding operations in posting order, addressed by a sequence number that wraps.
// The endpoint owns it and pops an entry when it completes, so nothing can complete twice.
class WorkQueue {
  // Sequence numbers start just below the wrap, so that a bug there shows at once and not after a week.
  static constexpr std::uint32_t kFirst = -16U;

 public:
  WorkQueue() = default;
  WorkQueue(std::uint32_t depth, std::uint32_t max_segments)
      : entries_(std::bit_ceil(depth), max_segments),
        mask_(std::bit_ceil(depth) - 1),
        depth_(depth),
        max_segments_(max_segments) {}

  std::uint32_t head() const { return head_; }  // the oldest entry
  std::uint32_t tail() const { return tail_; }  // one past the newest
  std::uint32_t size() const { return tail_ - head_; }
  std::uint32_t depth() const { return depth_; }
  std::uint32_t max_segments() const { return max_segments_; }
  bool empty() const { return head_ == tail_; }
  bool full() const { return size() >= depth_; }

  // The oldest entry that must not be reused: those from here to head() have completed, but the EVD has yet
  // to make their events from them. Only the endpoint and its EVD use it.
  std::uint32_t kept_from = kFirst;
  std::uint32_t kept() const { return tail_ - kept_from; }

  Work& at(std::uint32_t sequence) const { return entries_[sequence & mask_]; }
  Work& front() const { return at(head_); }
  Work& back() const { return at(tail_ - 1); }
  Work& next() const { return at(tail_); }  // fill it, then push()
  void push() { ++tail_; }
  void pop(std::uint32_t count = 1) { head_ += count; }

  // For a software transport that cannot send the newest request during its post. A small send or write gets
  // a copy of its bytes in place of its segments, as if sent inline. A fenced one does not, since an earlier
  // read may still have to fill its buffer.
  void copy_inline() {
    Work& work = back();
    const bool has_source = work.op != Op::read && work.op != Op::fetch_add && work.op != Op::compare_swap;
    if (!has_source || work.length == 0 || work.length > kMostInline || work.is_fenced()) return;
    reserve_inline();
    std::byte* const copy = &inline_[((tail_ - 1) & mask_) * kMostInline];
    std::byte* end = copy;
    for (const Segment& segment : work.segments())
      end = std::copy_n(reinterpret_cast<const std::byte*>(segment.address), segment.length, end);
    work.segment_count = 1;
    *work.segment_data() = {reinterpret_cast<std::uintptr_t>(copy), work.length, kInlineKey};
  }
  // After this, copy_inline() cannot throw.
  void reserve_inline() {
    if (!inline_) inline_.reset(new std::byte[std::size_t{mask_ + 1} * kMostInline]);
  }

 private:
  WorkArray entries_;
  std::unique_ptr<std::byte[]> inline_;
  std::uint32_t mask_ = 0;
  std::uint32_t depth_ = 0;
  std::uint32_t max_segments_ = 0;
  std::uint32_t head_ = kFirst;
  std::uint32_t tail_ = kFirst;
};

// How a receive ended.
struct Arrival {
  enum class Kind : std::uint8_t { message, invalidation, immediate, datagram };

  DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
  std::uint32_t length = 0;  // of a datagram: with the 40 bytes before its payload
  std::uint32_t value = 0;   // the immediate data, or the invalidated key
  Kind kind = Kind::message;
  bool solicited = false;
};

}  // namespace redat::ia
