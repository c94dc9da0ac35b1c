// Event dispatchers.
#pragma once

#include <array>

#include "dapl/cno.h"
#include "dapl/ia.h"
#include "dapl/wait.h"

namespace redat::dapl {

// Beyond its length it grows, so that no completion or connection event is lost before kMostEvents.
class Evd final : public Object, public ia::SolicitedStream {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EVD;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE1;
  static constexpr DAT_COUNT kMostEvents = 1 << 20;

  struct Queued {
    DAT_EVENT event;     // its extension data is set only for extension events
    DAT_SRQ_HANDLE srq;  // where the buffer of a receive came from
  };

  // The length is argument 2 of every call that has one.
  static void check_length(DAT_COUNT length);

  Evd(Ia& ia, DAT_COUNT length, std::uint32_t flags, Cno* cno);
  ~Evd() override;

  bool takes(DAT_EVD_FLAGS stream) const { return (flags_ & stream) != 0; }
  DAT_COUNT size() const { return static_cast<DAT_COUNT>(tail_ - head_); }
  DAT_COUNT length() const { return length_; }
  DAT_COUNT queued_requests() const { return queued_requests_; }
  const Cno* cno() const { return cno_.get(); }
  std::uint64_t id() const { return published_.id(); }
  void describe(DAT_EVD_PARAM& param) const;

  // Null after an overflow, which it reports. Otherwise fill in the event's data, then commit().
  Queued* reserve(std::uint32_t number) noexcept {
    if (full() && !grow()) [[unlikely]] {
      return nullptr;
    }
    return &place(number);
  }
  // The same in two steps, for a caller that has another way when it is full.
  bool full() const { return tail_ - head_ > mask_; }
  Queued& place(std::uint32_t number) noexcept {
    Queued& entry = entries_[tail_ & mask_];
    // Extension numbers lie outside the enum.
    static_assert(sizeof number == sizeof entry.event.event_number);
    __builtin_memcpy(&entry.event.event_number, &number, sizeof number);
    entry.event.evd_handle = handle();
    entry.srq = DAT_HANDLE_NULL;
    return entry;
  }
  void commit(bool notify) noexcept {
    ++tail_;
    fill_.add();
    if ((wait_ != nullptr || cno_) && notify) [[unlikely]] {
      announce();
    }
  }
  void on_solicited() noexcept override {
    if (size() > 0 && (wait_ != nullptr || cno_)) announce();
  }
  void post(std::uint32_t number, const DAT_EVENT_DATA& data,
            const DAT_IB_EXTENSION_EVENT_DATA& extension = {}) noexcept;

  // False if it is empty.
  bool dequeue(DAT_EVENT& event);
  // What a wait keeps when the EVD moves to another shard under it.
  struct WaitState {
    DAT_TIMEOUT timeout;
    std::optional<std::uint32_t> unwaitable_count;
  };
  // Empty if the EVD has moved. Call again, under the new shard's lock.
  std::optional<DAT_RETURN> wait(WaitState& state, DAT_COUNT threshold, DAT_EVENT& event, DAT_COUNT& more);

  // Connection events and CNOs belong to the main shard.
  bool movable() const { return !cno_ && !takes(kMainShardStreams); }
  void move_to(Shard& shard) noexcept;
  std::uint32_t contentions = 0;

  void resize(DAT_COUNT length);
  void set_cno(Cno* cno);
  void set_enabled(bool enabled) { enabled_ = enabled; }
  void set_waitable(bool waitable);

  // Attached streams whose events may wake nobody, which rules out a threshold above 1.
  int unsignalled_streams = 0;
  int solicited_streams = 0;
  std::array<std::uint64_t, DCNT_EVD_ALL_COUNTERS> counters{};
  // With the dequeues added in, which the data path counts once each.
  std::span<std::uint64_t> settled_counters();

 private:
  static constexpr auto kMainShardStreams =
      static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_ASYNC_FLAG);

  bool grow() noexcept;
  void reallocate(std::uint32_t capacity);
  void announce() noexcept;
  void take_unusual(const Queued& entry, DAT_EVENT& event);
  void take(DAT_EVENT& event);
  void check_no_waiter() const;
  void set_wait(Wait* wait);
  void end_wait(Wait::End end);
  void note_look();
  void publish_look();

  std::unique_ptr<Queued[]> entries_;
  std::uint32_t mask_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t tail_ = 0;
  std::uint32_t looked_at_ = ~0U;
  struct {
    std::uint64_t queued, polled, empty;
  } dequeues_{};
  Wait* wait_ = nullptr;
  ia::Engine* engine_ = &ia().engine();
  Use<Cno> cno_;
  state::EvdSlot published_;
  state::Counter& fill_;
  DAT_COUNT length_;
  DAT_COUNT queued_requests_ = 0;
  std::uint32_t flags_;
  std::uint32_t unwaitable_count_ = 0;
  bool enabled_ = true;
  bool waitable_ = true;
  bool overflowed_ = false;
};

}  // namespace redat::dapl
