// What connections and datagram endpoints have in common: a queue pair that mirrors an endpoint's queues.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "ia/link.h"
#include "ia/os/cancellation.h"
#include "ia/verbs/device.h"
#include "ia/verbs/inline_copies.h"

namespace redat::ia::verbs {

static_assert(sizeof(Segment) == sizeof(ibv_sge) && offsetof(Segment, length) == offsetof(ibv_sge, length) &&
              offsetof(Segment, key) == offsetof(ibv_sge, lkey));

// Some drivers take a list's first segment whatever the count, and not all of them test for null. So an empty
// list points at this.
inline constexpr Segment kNoBytes{};

inline ibv_sge* list_of(const Segment* first) {
  return reinterpret_cast<ibv_sge*>(const_cast<Segment*>(first));
}

template <typename Request>
void set_segments(Request& request, std::span<const Segment> segments) {
  request.sg_list = list_of(segments.empty() ? &kNoBytes : segments.data());
  request.num_sge = static_cast<int>(segments.size());
}

inline ibv_recv_wr receive_request(std::span<const Segment> segments, const Driver& driver,
                                   std::uint64_t id) {
  ibv_recv_wr request{id, nullptr, nullptr, 0};
  set_segments(request, segments.empty() && driver.needs_a_segment ? std::span(&kNoBytes, 1) : segments);
  return request;
}

class QueuePairOwner : public CompletionHandler {
 public:
  // Must not call the layers above.
  virtual void on_queue_event(ibv_event_type event) = 0;

 protected:
  ~QueuePairOwner() = default;
};

class QueuePair {
 public:
  // Send entries beyond the endpoint's depth: for the probes of keepalive, drain and teardown.
  static constexpr std::uint32_t kSpareSends = 3;

  // A device flushes in microseconds; a software one needs its worker thread to be scheduled.
  static constexpr std::chrono::seconds kFlushDeadline{1};
  static constexpr std::chrono::microseconds kFlushPause{250};

  // Starts in the reset state.
  QueuePair(Device& device, QueuePairOwner& owner, const WorkOwner& work, ibv_qp_type type,
            SolicitedStream* stream = nullptr);
  // False if the driver makes no queue pair of this type at all.
  static bool is_supported(Device& device, ibv_qp_type type);
  // Throws if the device refuses queues of these sizes, though each is within its own limit.
  static void try_sizes(Device& device, const QueueSizes& sizes);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair();

  void hand_to(QueuePairOwner& owner) {
    owner_ = &owner;
    device_.completions().attach(number_, owner);
  }
  ibv_qp* handle() const { return handle_.get(); }
  std::uint32_t number() const { return number_; }
  bool fits_inline(const Work& work) const { return work.length - 1 < inline_limit_; }  // not an empty one
  // Copies the bytes of a request that fits inline, and makes the copy its only segment.
  void copy_inline(WorkQueue& requests, std::uint32_t sequence) {
    copies_.take(requests, sequence, inline_limit_);
  }

  // These return 0 or an errno value.
  int modify(ibv_qp_attr attributes, int mask) {
    return error_from(foreign(rdma().ibv_modify_qp, handle(), &attributes, mask));
  }
  int move_to(ibv_qp_state state);
  int initialize();
  int post(ibv_send_wr& request) { return error_from(give(request)); }
  int post_receive(const Work& receive) {
    ibv_recv_wr request = receive_request(receive.segments(), driver_, work_id(Posted::receive, 0));
    return error_from(ibv_post_recv(handle(), &request, &refused_receive_));
  }
  // The short paths' forms, for one segment. They leave error_from() to the caller.
  [[gnu::always_inline]] int post_plain(const Work& work, std::uint32_t sequence, unsigned flags) {
    static_assert(IBV_WR_SEND == (static_cast<int>(Op::send) ^ 2) &&
                  IBV_WR_RDMA_WRITE == (static_cast<int>(Op::write) ^ 2));
    plain_request_.wr_id = work_id(Posted::request, sequence);
    plain_request_.sg_list = list_of(work.segments().data());
    plain_request_.opcode = static_cast<ibv_wr_opcode>(static_cast<int>(work.op) ^ 2);
    plain_request_.send_flags = work.length <= inline_limit_ ? flags | IBV_SEND_INLINE : flags;
    plain_request_.wr.rdma.remote_addr = work.remote_address;
    plain_request_.wr.rdma.rkey = work.remote_key;
    return give(plain_request_);
  }
  int post_plain_receive(const Work& receive) {
    plain_receive_.sg_list = list_of(receive.segments().data());
    return ibv_post_recv(handle(), &plain_receive_, &refused_receive_);
  }

  // Whether the device has stopped the pair by itself, as it does after a failed completion.
  bool has_failed() const;
  // For a pair in the error state. Collects its completions in `into`, and returns whether they now show how
  // far the requests before `end` got. The last of those must have been signalled, or followed by a probe.
  bool sends_flushed(std::uint32_t end, std::vector<ibv_wc>& into);
  // For a pair in the error state: whether it will take no more receives from its SRQ.
  bool shared_queue_released(Clock::time_point since);
  void collect(std::vector<ibv_wc>& into) { device_.completions().extract(number_, into); }
  // Destroys the pair, and collects its completions both before and after. Some drivers erase them at the
  // destroy, and some still add to them.
  void destroy(std::vector<ibv_wc>& into);
  // Replaces destroy() where another thread must do the destroying, for a pair in the error state. The caller
  // destroys the result, and then its parents.
  Owned<ibv_qp> abandon(std::vector<ibv_wc>& into, const WorkOwner& work, Parents& parents);

  void on_async_event(ibv_event_type event);

 private:
  [[gnu::always_inline]] int give(ibv_send_wr& request) {
    return posts_in_user_space_ ? ibv_post_send(handle(), &request, &refused_request_)
                                : give_uncancelled(request);
  }
  [[gnu::noinline]] int give_uncancelled(ibv_send_wr& request) {
    const Uncancellable held;
    return ibv_post_send(handle(), &request, &refused_request_);
  }

  Device& device_;
  const Driver& driver_;
  const bool posts_in_user_space_ = driver_.posts_in_user_space;
  QueuePairOwner* owner_;
  Completions::Room send_room_;
  std::optional<Completions::Room> receive_room_;
  Owned<ibv_qp> handle_;
  std::uint32_t number_ = 0;
  std::uint32_t inline_limit_ = 0;
  InlineCopies copies_;
  ibv_send_wr plain_request_{};
  ibv_recv_wr plain_receive_{work_id(Posted::receive, 0), nullptr, nullptr, 1};
  ibv_recv_wr* refused_receive_ = nullptr;  // drivers write these two, and nobody reads them
  ibv_send_wr* refused_request_ = nullptr;
  bool last_receive_seen_ = false;
};

// Fills in the step from RESET to INIT, and returns its mask.
int describe_start(const Device& device, ibv_qp_type type, ibv_qp_attr& attributes);

}  // namespace redat::ia::verbs
