// Event dispatchers.
#pragma once

#include <array>

#include "dapl/objects/cno.h"
#include "dapl/objects/ia.h"
#include "dapl/objects/wait.h"
#include "dapl/runtime/shortcut.h"

namespace redat::dapl {

class Endpoint;

// A ring of events. It grows beyond the length that the program asked for, so that no completion or
// connection event is lost before kMostEvents.
class Evd final : public Object, public ia::SolicitedStream {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EVD;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE1;
  static constexpr DAT_COUNT kMostEvents = 1 << 20;

  // Successful sends, writes or receives that follow each other in their queue. Their events are made at the
  // dequeue, from the queue's entries, so completing a batch takes a few stores.
  struct Run {
    ia::WorkQueue* queue;
    DAT_EP_HANDLE endpoint;
    std::uint32_t first;
    std::uint32_t count;
    DAT_DTOS operation;
  };

  // An entry of the ring. A run reserves one entry for each of its events, but writes only the first.
  struct Queued {
    Run run;             // its count is 0 if `event` holds a finished event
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

  // Returns the next entry: fill in the event's data, then commit(). If the EVD cannot grow, reports the
  // overflow and returns null.
  Queued* reserve(std::uint32_t number) noexcept;
  void commit(bool notify, std::uint32_t count = 1) noexcept {
    const bool watched = watched_;  // read before the stores, so that the test folds away after is_idle()
    tail_ += count;
    fill_.set(tail_ - head_);
    if (watched && notify) [[unlikely]] {
      announce();
    }
  }
  // Whether the EVD is empty, with no waiter and no CNO. add() of one event then makes no call.
  bool is_idle() const { return head_ == tail_ && !watched_; }
  // Queues the run and commits it. Its work queue must not reuse the entries until `kept_from` has passed
  // them.
  [[gnu::always_inline]] void add(const Run& run) noexcept {
    if (head_ == tail_ && run.count - 1 <= mask_) [[likely]] {
      head_ = tail_ = 0;  // a long queue that stays short keeps to a few cache lines
      front_ = run;
      commit(true, run.count);
    } else {
      add_behind(run);
    }
  }
  // Turns every queued run into finished events, so that the work queues can reuse their entries.
  void make_events() noexcept;
  void on_solicited() noexcept override {
    if (size() > 0 && watched_) announce();
  }
  void post(std::uint32_t number, const DAT_EVENT_DATA& data,
            const DAT_IB_EXTENSION_EVENT_DATA& extension = {}) noexcept;

  DAT_RETURN dequeue(DAT_EVENT& event);
  // The short path of dequeue() (see Shortcut), and its second step, which polls when the EVD is empty.
  Shortcut<DAT_EVENT> dequeue_from_run(DAT_EVENT* event);
  DAT_RETURN poll_and_dequeue(DAT_EVENT* event);
  // What a wait carries over when its EVD moves to another shard meanwhile.
  struct WaitState {
    DAT_TIMEOUT timeout;
    std::optional<std::uint32_t> unwaitable_count;
  };
  // Returns nothing if the EVD has moved to another shard. Call again, under that shard's lock.
  std::optional<DAT_RETURN> wait(WaitState& state, DAT_COUNT threshold, DAT_EVENT& event, DAT_COUNT& more);

  // An endpoint whose operations complete on this EVD. balance.cpp follows these to find what must move
  // together.
  struct Member {
    Endpoint& endpoint;
    ia::ListHook<Member> hook{};
  };
  ia::IntrusiveList<Member, &Member::hook> members;
  // Whether it may leave the main shard, whose lock guards CNOs and the connection and asynchronous events.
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
  // Returns `counters` after adding in the dequeues. The data path counts each of those in one place only.
  std::span<std::uint64_t> settled_counters();

 private:
  static constexpr auto kMainShardStreams =
      static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_ASYNC_FLAG);

  bool grow() noexcept;
  void reallocate(std::uint32_t capacity);
  void announce() noexcept;
  void add_behind(Run run) noexcept;
  void make_event(Run& run, DAT_EVENT& event) const;
  void make_events(Run run, std::uint32_t place) noexcept;
  void take_made(DAT_EVENT& event);
  void take_from_run(DAT_EVENT& event);
  void take_behind(DAT_EVENT& event);
  void take(DAT_EVENT& event);
  void check_no_waiter() const;
  void set_wait(Wait* wait);
  void end_wait(Wait::End end);
  void note_look();
  void publish_look();

  Run front_{};                  // the rest of the run at the head; its ring entries are unused
  std::uint32_t runs_ = 0;       // how many runs are queued behind front_
  std::uint32_t first_run_ = 0;  // none of those starts before this position
  bool watched_ = false;         // by a waiter or a CNO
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
  bool overflow_reported_ = false;  // since an event last found room
};

}  // namespace redat::dapl
