#include "dapl/objects/evd.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "dapl/objects/srq.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/scope_exit.h"
#include "ia/os/log.h"

namespace redat::dapl {
namespace {

using Outcome = ia::Engine::Outcome;

bool is_request(std::uint32_t number) {
  return number == DAT_CONNECTION_REQUEST_EVENT || number == DAT_IB_UD_CONNECTION_REQUEST_EVENT;
}

}  // namespace

void Evd::check_length(DAT_COUNT length) {
  check_argument(length > 0, 2, "an EVD's length must be positive");
  if (length > kMostEvents) {
    ia::fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD, "an EVD's length is above max_evd_qlen");
  }
}

Evd::Evd(Ia& ia, DAT_COUNT length, std::uint32_t flags, Cno* cno)
    : Object(ia, kType),
      cno_(cno),
      published_(ia.cm().publisher, static_cast<std::uint64_t>(length)),
      fill_(published_.fill()),
      length_(length),
      flags_(flags) {
  set_wait(nullptr);
  reallocate(std::bit_ceil(static_cast<std::uint32_t>(length)));
}

Evd::~Evd() {
  end_wait(Wait::End::destroyed);
  set_cno(nullptr);
  for (DAT_EVENT unread; size() > 0;) take(unread);  // so that SRQs stop counting these buffers
}

void Evd::describe(DAT_EVD_PARAM& param) const {
  const std::uint32_t config = solicited_streams > 0     ? DAT_EVD_STATE_CONFIG_SOLICITED
                               : unsignalled_streams > 0 ? DAT_EVD_STATE_CONFIG_NOTIFY
                                                         : DAT_EVD_STATE_CONFIG_THRESHOLD;
  param.ia_handle = ia().public_handle();
  param.evd_qlen = length_;
  param.evd_state =
      static_cast<DAT_EVD_STATE>(config | (enabled_ ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
                                 (waitable_ ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE));
  param.cno_handle = cno_.handle();
  param.evd_flags = static_cast<DAT_EVD_FLAGS>(flags_);
}

void Evd::reallocate(std::uint32_t capacity) {
  auto entries = std::make_unique_for_overwrite<Queued[]>(capacity);  // left untouched until used
  make_events();
  const std::uint32_t count = tail_ - head_;
  for (std::uint32_t index = 0; index < count; ++index) {
    std::memcpy(&entries[index], &entries_[(head_ + index) & mask_], sizeof(Queued));
  }
  entries_ = std::move(entries);
  mask_ = capacity - 1;
  head_ = 0;
  tail_ = count;
}

[[gnu::noinline]] bool Evd::grow() noexcept {
  try {
    if (size() < kMostEvents) {
      reallocate(2 * (mask_ + 1));
      return true;
    }
  } catch (const std::bad_alloc&) {
    // Reported as an overflow.
  }
  if (std::exchange(overflow_reported_, true)) return false;
  ia::log(ia::Level::error, "EVD ", id(), " overflowed at ", size(), " events, and loses the next");
  ia().raise_async(DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
  return false;
}

[[gnu::noinline]] Evd::Queued* Evd::reserve(std::uint32_t number) noexcept {
  if (head_ == tail_) head_ = tail_ = 0;
  if (tail_ - head_ > mask_ && !grow()) return nullptr;
  overflow_reported_ = false;
  Queued& entry = entries_[tail_ & mask_];
  // Extension numbers lie outside the enum.
  static_assert(sizeof number == sizeof entry.event.event_number);
  std::memcpy(&entry.event.event_number, &number, sizeof number);
  entry.event.evd_handle = handle();
  entry.run.count = 0;
  entry.srq = DAT_HANDLE_NULL;
  return &entry;
}

[[gnu::noinline]] void Evd::add_behind(Run run) noexcept {
  if (tail_ - head_ <= mask_) overflow_reported_ = false;
  while (tail_ - head_ + run.count > mask_ + 1) {
    if (!grow()) run.count = mask_ + 1 - (tail_ - head_);
  }
  if (run.count == 0) return;
  entries_[tail_ & mask_].run = run;
  if (runs_++ == 0) first_run_ = tail_;
  commit(true, run.count);
}

[[gnu::always_inline]] inline void Evd::make_event(Run& run, DAT_EVENT& event) const {
  const ia::Work& work = run.queue->at(run.first);
  run.queue->kept_from = ++run.first;
  --run.count;
  event.event_number = DAT_DTO_COMPLETION_EVENT;
  event.evd_handle = handle();
  event.event_data.dto_completion_event_data = {run.endpoint, {.as_64 = work.cookie}, DAT_DTO_SUCCESS,
                                                work.length,  run.operation,          0};
}

void Evd::make_events(Run run, std::uint32_t place) noexcept {
  while (run.count > 0) {
    Queued& entry = entries_[place++ & mask_];
    make_event(run, entry.event);
    entry.run.count = 0;
    entry.srq = DAT_HANDLE_NULL;
  }
}

[[gnu::noinline]] void Evd::make_events() noexcept {
  make_events(std::exchange(front_, {}), head_);
  for (std::uint32_t place = first_run_; runs_ > 0; ++place) {
    const Run run = entries_[place & mask_].run;
    if (run.count == 0) continue;
    make_events(run, place);
    --runs_;
  }
}

void Evd::post(std::uint32_t number, const DAT_EVENT_DATA& data,
               const DAT_IB_EXTENSION_EVENT_DATA& extension) noexcept {
  Queued* const entry = reserve(number);
  if (entry == nullptr) return;
  std::memcpy(&entry->event.event_data, &data, sizeof data);
  static_assert(sizeof extension <= sizeof entry->event.event_extension_data);
  std::memcpy(entry->event.event_extension_data, &extension, sizeof extension);
  if (is_request(number)) ++queued_requests_;
  commit(true);
}

[[gnu::noinline]] void Evd::announce() noexcept {
  if (wait_ == nullptr) {
    if (enabled_) cno_->trigger(handle());
  } else if (size() >= wait_->threshold) {
    ++counters[DCNT_EVD_WAIT_NOTIFY];
    engine_->wake(*wait_);
  }
}

inline void Evd::take_made(DAT_EVENT& event) {
  const Queued& entry = entries_[head_ & mask_];
  std::memcpy(&event, &entry.event, offsetof(DAT_EVENT, event_extension_data));
  const std::uint32_t number = bits(entry.event.event_number);
  if (number >= DAT_IB_DTO_EVENT) {
    std::memcpy(event.event_extension_data, entry.event.event_extension_data,
                sizeof event.event_extension_data);
  }
  if (is_request(number)) --queued_requests_;
  if (entry.srq == DAT_HANDLE_NULL) return;
  // The EVD may have left the main shard since the SRQ's last endpoint was freed.
  const ia::EnsureLocked shared_state(ia().shards().main().lock);
  if (Srq* const srq = ia().find<Srq>(entry.srq)) srq->on_reaped();
}

[[gnu::always_inline]] inline void Evd::take_from_run(DAT_EVENT& event) {
  make_event(front_, event);
  fill_.set(tail_ - ++head_);
}

[[gnu::noinline]] void Evd::take_behind(DAT_EVENT& event) {
  if (entries_[head_ & mask_].run.count == 0) {
    take_made(event);
    return fill_.set(tail_ - ++head_);
  }
  front_ = entries_[head_ & mask_].run;
  first_run_ = head_ + front_.count;
  --runs_;
  take_from_run(event);
}

void Evd::take(DAT_EVENT& event) { front_.count != 0 ? take_from_run(event) : take_behind(event); }

void Evd::check_no_waiter() const {
  if (wait_ != nullptr)
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER, "another thread waits on the EVD");
}

// Publishes when the program last polled this EVD, for datctl. While callers poll, the clock is read only
// once a tick.
inline void Evd::note_look() {
  if (looked_at_ != engine_->ticks()) [[unlikely]] {
    publish_look();
  }
}

[[gnu::noinline]] void Evd::publish_look() {
  looked_at_ = engine_->ticks() - (engine_->polling() ? 0 : 1);
  published_.last_look().set(state::coarse_now());
}

void Evd::set_wait(Wait* wait) {
  wait_ = wait;
  watched_ = wait_ != nullptr || cno_;
  published_.waiters().set(wait_ != nullptr ? state::kThreadWaits : cno_ ? state::kCnoWatches : 0);
}

Shortcut<DAT_EVENT> Evd::dequeue_from_run(DAT_EVENT* event) {
  if (event == nullptr || watched_ || looked_at_ != engine_->ticks()) [[unlikely]] {
    return {};
  }
  if (front_.count == 0) return {head_ == tail_, event};
  ++dequeues_.queued;
  take_from_run(*event);
  return {true};
}

DAT_RETURN Evd::poll_and_dequeue(DAT_EVENT* event) {
  engine_->take_turn();
  if (head_ == tail_) {
    ++dequeues_.empty;
    return DAT_QUEUE_EMPTY;  // bare, since legacy programs compare without masking
  }
  ++dequeues_.polled;
  take(*event);
  return DAT_SUCCESS;
}

DAT_RETURN Evd::dequeue(DAT_EVENT& event) {
  check_no_waiter();
  note_look();
  if (head_ == tail_) return poll_and_dequeue(&event);
  ++dequeues_.queued;
  take(event);
  return DAT_SUCCESS;
}

std::span<std::uint64_t> Evd::settled_counters() {
  const auto [queued, polled, empty] = std::exchange(dequeues_, {});
  counters[DCNT_EVD_DEQUEUE] += queued + polled + empty;
  counters[DCNT_EVD_DEQUEUE_FOUND] += queued + polled;
  counters[DCNT_EVD_DEQUEUE_NOT_FOUND] += empty;
  counters[DCNT_EVD_DEQUEUE_POLL] += polled + empty;
  counters[DCNT_EVD_DEQUEUE_POLL_FOUND] += polled;
  return counters;
}

std::optional<DAT_RETURN> Evd::wait(WaitState& state, DAT_COUNT threshold, DAT_EVENT& event,
                                    DAT_COUNT& more) {
  constexpr DAT_RETURN kUnwaitable = ia::failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE);
  check_argument(threshold >= 1 && threshold <= length_, 3,
                 "the threshold must be from 1 to the EVD's length");
  check_no_waiter();
  if (!waitable_ || state.unwaitable_count.value_or(unwaitable_count_) != unwaitable_count_)
    return refuse(kUnwaitable, "the EVD is unwaitable");
  if (threshold > 1 && unsignalled_streams + solicited_streams > 0) {
    ia::fail(
        DAT_INVALID_STATE,
        solicited_streams > 0 ? DAT_INVALID_STATE_EVD_CONFIG_SOLICITED : DAT_INVALID_STATE_EVD_CONFIG_NOTIFY,
        "an EVD with unsignalled or solicited streams takes only a threshold of 1");
  }
  ++counters[DCNT_EVD_WAIT];
  note_look();
  if (size() < threshold) {
    ++counters[DCNT_EVD_WAIT_BLOCKED];
    Wait waiting;
    waiting.threshold = threshold;
    set_wait(&waiting);
    const ScopeExit leave([&] {
      if (waiting.end == Wait::End::satisfied) set_wait(nullptr);
    });
    const ia::Clock::time_point deadline = deadline_after(state.timeout);
    state.unwaitable_count = unwaitable_count_;
    const Outcome outcome = ia().wait(*engine_, waiting, deadline);
    if (waiting.end == Wait::End::moved) {
      state.timeout = timeout_until(deadline);
      if (outcome != Outcome::interrupted) return {};
      more = 0;  // the EVD is under another shard's lock now, so its size cannot be read
      return ia::failure(DAT_INTERRUPTED_CALL);
    }
    if (waiting.end == Wait::End::destroyed) return ia::failure(DAT_ABORT);
    if (waiting.end == Wait::End::unwaitable) return kUnwaitable;
    note_look();
    more = size();
    if (outcome == Outcome::timed_out) return ia::failure(DAT_TIMEOUT_EXPIRED);
    if (outcome == Outcome::interrupted) return ia::failure(DAT_INTERRUPTED_CALL);
  }
  take(event);
  more = size();
  return DAT_SUCCESS;
}

void Evd::end_wait(Wait::End end) {
  if (wait_ == nullptr) return;
  wait_->end = end;
  engine_->wake(*wait_);
  set_wait(nullptr);
}

void Evd::move_to(Shard& shard) noexcept {
  end_wait(Wait::End::moved);
  set_shard(shard);
  engine_ = shard.engine;
}

void Evd::resize(DAT_COUNT length) {
  check_length(length);
  if (size() > length)
    ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "the EVD holds more events than the new length");
  reallocate(std::bit_ceil(static_cast<std::uint32_t>(length)));
  length_ = length;
  published_.length().set(static_cast<std::uint64_t>(length));
}

void Evd::set_cno(Cno* cno) {
  Cno* const previous = cno_.get();
  cno_.reset(cno);
  set_wait(wait_);
  if (previous != nullptr && previous != cno) previous->on_detached(*this);
}

void Evd::set_waitable(bool waitable) {
  waitable_ = waitable;
  if (waitable) return;
  ++unwaitable_count_;
  end_wait(Wait::End::unwaitable);
}

}  // namespace redat::dapl
