#include "tools/datperf/worker.h"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <cstring>

#include "tools/datperf/pattern.h"

namespace redat::datperf {
namespace {

// A cookie holds the lane, whether it is a receive, and how many requests are complete once it comes back.
constexpr uint64_t kLaneMask = 0xffff;
constexpr uint64_t kReceiveBit = 0x10000;
constexpr unsigned kCountShift = 24;
static_assert(kMaxEndpoints <= kLaneMask && kMaxCount <= UINT64_MAX >> kCountShift);

constexpr size_t kReadsInFlight = 16;

tools::Endpoint::Shape shape_for(const Plan& plan) {
  const uint64_t receives = plan.operation == Operation::send ? Phase{.window = plan.depth}.receives() : 1;
  return {.receives = receives, .requests = plan.depth, .reads = kReadsInFlight};
}

size_t events_for(const Plan& plan) {
  const auto shape = shape_for(plan);
  return plan.endpoints * (shape.receives + shape.requests);
}

}  // namespace

Worker::Worker(const Session& session, const Buffers& buffers, size_t thread, size_t spare_events)
    : session_(session),
      buffers_(buffers),
      plan_(session.plan()),
      first_lane_(thread * plan_.endpoints),
      initiates_(session.is_client() || plan_.both_ways || plan_.ping_pong()),
      is_target_(!session.is_client() || plan_.both_ways || plan_.ping_pong()),
      evd_(session.adapter(), events_for(plan_) + spare_events, DAT_EVD_DTO_FLAG),
      lanes_(plan_.endpoints) {
  for (size_t index = 0; index < plan_.endpoints; ++index) {
    endpoints_.push_back(session.make_endpoint(evd_, shape_for(plan_)));
  }
}

void Worker::prepare(const Phase& phase) {
  phase_ = phase;
  ++phases_;
  slots_ = phase.slots(plan_);
  requests_ = initiates_ ? phase.count : 0;
  receives_ = is_target_ && plan_.operation == Operation::send ? phase.count : 0;
  unfinished_ = lanes_.size() * (requests_ + receives_);
  done_ = 0;
  round_trips_.clear();

  // Data always moves from one side's outgoing area to the other's incoming one.
  const bool fetches = plan_.operation == Operation::read || plan_.atomic();
  for (size_t index = 0; index < lanes_.size(); ++index) {
    const size_t out = (first_lane_ + index) * 2 * plan_.area;
    const size_t in = out + plan_.area;
    Lane& lane = lanes_[index] = {.endpoint = &endpoints_[index],
                                  .index = index,
                                  .request = buffers_.local(fetches ? in : out, phase.size),
                                  .receive = buffers_.local(in, phase.size),
                                  .remote = buffers_.remote(fetches ? out : in, phase.size),
                                  .out = buffers_.bytes(out),
                                  .in = buffers_.bytes(in),
                                  .next_signal = std::min(phase.signal_every, phase.count)};
    lane.in[phase.size - 1] = 0;
    if (plan_.atomic()) std::memset(lane.out, 0, phase.size);
    if (plan_.check && plan_.operation == Operation::read) {
      for (uint64_t slot = 0; slot < std::min(slots_, phase.count); ++slot) {
        fill_pattern({lane.out + slot_offset(slot), phase.size}, stream_id(lane, session_.is_client()), slot);
      }
    }
    post_receives(lane);
  }
}

inline void Worker::post_to(const Lane& lane, DAT_LMR_TRIPLET& local, const DAT_RMR_TRIPLET& remote,
                            DAT_COMPLETION_FLAGS flags) const {
  const uint64_t cookie = lane.posted << kCountShift | lane.index;
  const tools::Endpoint& endpoint = *lane.endpoint;
  if (plan_.operation == Operation::send) return endpoint.post_send(local, cookie, flags);
  if (plan_.operation == Operation::write) return endpoint.post_write(local, remote, cookie, flags);
  if (plan_.operation == Operation::read) return endpoint.post_read(local, remote, cookie, flags);

  // Either atomic takes the peer's word from the number of earlier operations to one more.
  const DAT_DTO_COOKIE tag{.as_64 = cookie};
  DAT_RMR_TRIPLET word = lane.remote;
  if (plan_.operation == Operation::fetch_add) {
    tools::check(dat_ib_post_fetch_and_add(endpoint.get(), 1, &local, tag, &word, flags),
                 "dat_ib_post_fetch_and_add");
  } else {
    tools::check(
        dat_ib_post_cmp_and_swap(endpoint.get(), lane.posted - 1, lane.posted, &local, tag, &word, flags),
        "dat_ib_post_cmp_and_swap");
  }
}

void Worker::post_checked(const Lane& lane, DAT_COMPLETION_FLAGS flags) const {
  const uint64_t sequence = lane.posted - 1;
  const uint64_t offset = slot_offset(sequence);
  if (plan_.operation == Operation::read || plan_.atomic()) {
    std::memset(lane.in + offset, 0xff, phase_.size);  // What the slot last held must not pass.
  } else {
    fill_pattern({lane.out + offset, phase_.size}, stream_id(lane, session_.is_client()), sequence);
  }
  DAT_LMR_TRIPLET local = lane.request;
  DAT_RMR_TRIPLET remote = lane.remote;
  local.virtual_address += offset;
  remote.virtual_address += offset;
  post_to(lane, local, remote, flags);
}

inline void Worker::post(Lane& lane) {
  DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_SUPPRESS_FLAG;
  if (++lane.posted == lane.next_signal) {
    flags = DAT_COMPLETION_DEFAULT_FLAG;
    lane.next_signal = std::min(lane.posted + phase_.signal_every, requests_);
  }
  if (plan_.check) [[unlikely]]
    return post_checked(lane, flags);
  post_to(lane, lane.request, lane.remote, flags);
}

inline void Worker::post_receives(Lane& lane) const {
  const uint64_t wanted = std::min(lane.received + phase_.receives(), receives_);
  for (; lane.receives_posted < wanted; ++lane.receives_posted) {
    DAT_LMR_TRIPLET local = lane.receive;
    if (slots_ > 1) local.virtual_address += slot_offset(lane.receives_posted);
    lane.endpoint->post_recv(local, kReceiveBit | lane.index);
  }
}

inline Worker::Lane& Worker::account(const DAT_EVENT& event) {
  const DAT_DTO_COMPLETION_EVENT_DATA& completion = event.event_data.dto_completion_event_data;
  if (completion.status != DAT_DTO_SUCCESS) throw_transfer_error(event);
  const uint64_t cookie = completion.user_cookie.as_64;
  Lane& lane = lanes_[cookie & kLaneMask];
  if ((cookie & kReceiveBit) != 0) {
    if (completion.transfered_length != phase_.size) [[unlikely]]
      in_range("a message's length", completion.transfered_length, phase_.size, phase_.size);
    if (slots_ > 1) verify_incoming(lane, lane.received, lane.received);
    ++lane.received;
    --unfinished_;
    return lane;
  }
  const uint64_t completed = cookie >> kCountShift;
  if (plan_.check) verify_fetched(lane, completed);
  unfinished_ -= completed - lane.completed;
  done_.store(done() + completed - lane.completed, std::memory_order_relaxed);
  lane.completed = completed;
  return lane;
}

inline Worker::Lane& Worker::reap() {
  DAT_EVENT event;
  session_.next(evd_, event, plan_.wait == Wait::block);
  return account(event);
}

void Worker::poll() {
  DAT_EVENT event;
  if (evd_.dequeue(event)) account(event);
}

// The peer's answer shows that the last message has left the buffer, though it may not have completed yet.
inline void Worker::post_message(Lane& lane) {
  if (plan_.operation == Operation::write || plan_.wait == Wait::memory) {
    lane.out[phase_.size - 1] = marker(lane.posted);
  }
  post(lane);
}

// The chores of a ping-pong, done while the message just posted is on its way.
inline void Worker::catch_up(Lane& lane, uint64_t arrived) {
  while (lane.posted - lane.completed == phase_.window || lane.received < std::min(arrived, receives_))
    reap();
  post_receives(lane);
}

inline void Worker::await_message(Lane& lane, uint64_t sequence) {
  const std::atomic_ref<uint8_t> last(lane.in[phase_.size - 1]);
  const uint8_t wanted = marker(sequence);
  if (plan_.wait == Wait::memory) {
    for (Patience patience(session_); last.load(std::memory_order_acquire) != wanted;) patience.looked();
  } else if (plan_.operation == Operation::write) {
    for (Patience patience(session_); last.load(std::memory_order_acquire) != wanted; patience.polled())
      poll();
  } else {
    while (lane.received <= sequence) reap();
  }
  if (plan_.check) verify_incoming(lane, sequence, sequence);
}

void Worker::ping() {
  uint64_t before = ticks();
  uint64_t last_trip = 0;
  for (uint64_t sequence = 0; sequence < requests_; ++sequence) {
    for (Lane& lane : lanes_) {
      post_message(lane);
      if (sequence != 0 || lane.index != 0) round_trips_.add(last_trip);
      catch_up(lane, sequence);
      await_message(lane, sequence);
      const uint64_t now = ticks();
      last_trip = now - before;
      before = now;
    }
  }
  round_trips_.add(last_trip);
}

void Worker::pong() {
  for (uint64_t sequence = 0; sequence < requests_; ++sequence) {
    for (Lane& lane : lanes_) {
      await_message(lane, sequence);
      post_message(lane);
      catch_up(lane, sequence + 1);
    }
  }
}

void Worker::time_each() {
  uint64_t before = ticks();
  for (uint64_t sequence = 0; sequence < requests_; ++sequence) {
    for (Lane& lane : lanes_) {
      post(lane);
      reap();
      const uint64_t now = ticks();
      round_trips_.add(now - before);
      before = now;
    }
  }
}

void Worker::stream() {
  const auto refill = [this](Lane& lane) {
    if (phase_.drain && lane.completed != lane.posted) return;
    const uint64_t wanted = std::min(lane.completed + phase_.window, requests_);
    while (lane.posted < wanted) post(lane);
  };
  for (Lane& lane : lanes_) refill(lane);
  while (unfinished_ != 0) {
    Lane& lane = reap();
    post_receives(lane);
    refill(lane);
  }
}

void Worker::run() {
  started_ = Clock::now();
  if (plan_.test != Test::latency) {
    stream();
  } else if (!plan_.ping_pong()) {
    time_each();
  } else if (session_.is_client()) {
    ping();
  } else {
    pong();
  }
  ended_ = Clock::now();
  while (unfinished_ != 0) reap();
}

uint64_t Worker::stream_id(const Lane& lane, bool from_client) const {
  return (phases_ * plan_.lanes() + first_lane_ + lane.index) * 2 + (from_client ? 1 : 0);
}

void Worker::verify_incoming(const Lane& lane, uint64_t sequence, uint64_t content) const {
  verify_pattern({lane.in + slot_offset(sequence), phase_.size}, stream_id(lane, !session_.is_client()),
                 content, sequence);
}

void Worker::verify_fetched(const Lane& lane, uint64_t until) const {
  for (uint64_t sequence = lane.completed; sequence < until; ++sequence) {
    if (plan_.operation == Operation::read) verify_incoming(lane, sequence, sequence % slots_);
    if (!plan_.atomic()) continue;
    uint64_t fetched = 0;
    std::memcpy(&fetched, lane.in + slot_offset(sequence), sizeof fetched);
    if (fetched != sequence) {
      throw std::runtime_error("wrong data: atomic operation " + std::to_string(sequence) + " returned " +
                               std::to_string(fetched));
    }
  }
}

void Worker::verify_written() const {
  if (!plan_.check || !is_target_ || plan_.operation != Operation::write) return;
  for (const Lane& lane : lanes_) {
    for (uint64_t sequence = phase_.count - std::min(slots_, phase_.count); sequence < phase_.count;
         ++sequence) {
      verify_incoming(lane, sequence, sequence);
    }
  }
}

}  // namespace redat::datperf
