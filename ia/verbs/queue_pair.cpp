#include "ia/verbs/queue_pair.h"

#include <algorithm>

#include "ia/verbs/shared_queue.h"

namespace redat::ia::verbs {
namespace {

ibv_qp_cap capacity_for(const QueueSizes& sizes) {
  return {sizes.requests + QueuePair::kSpareSends, std::max(sizes.receives, 1U),
          std::max(sizes.request_segments, 1U), std::max(sizes.receive_segments, 1U), 0};
}

// A driver may refuse without setting errno.
ibv_qp* create(ibv_pd* domain, ibv_qp_init_attr& attributes) {
  errno = EINVAL;
  return foreign(rdma().ibv_create_qp, domain, &attributes);
}

// Makes a queue pair and destroys it. Returns 0 or the errno value of its refusal. A failure before that
// step gives ENOMEM, since it says nothing of the pair.
int try_queue_pair(Device& device, ibv_qp_type type, const QueueSizes& sizes) {
  const Owned<ibv_pd> domain(foreign(rdma().ibv_alloc_pd, &device.context()));
  const Owned<ibv_cq> queue(foreign(rdma().ibv_create_cq, &device.context(), 1, nullptr, nullptr, 0));
  if (!domain || !queue) return ENOMEM;
  ibv_qp_init_attr wanted{};
  wanted.qp_type = type;
  wanted.send_cq = wanted.recv_cq = queue.get();
  wanted.cap = capacity_for(sizes);
  const Owned<ibv_qp> pair(create(domain.get(), wanted));
  return pair ? 0 : errno;
}

}  // namespace

// No attribute says which types a driver supports, so this tries one. mana makes no datagram queue pair, and
// efa no connected one.
bool QueuePair::is_supported(Device& device, ibv_qp_type type) {
  const int error = try_queue_pair(device, type, {});
  return error != EOPNOTSUPP && error != ENOSYS && error != EINVAL;
}

void QueuePair::try_sizes(Device& device, const QueueSizes& sizes) {
  // A lack of memory may have passed by the time of the connect.
  if (try_queue_pair(device, IBV_QPT_RC, sizes) != EINVAL) return;
  fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP,
       device.name() + " cannot make queues this deep with this many segments; lower either");
}

QueuePair::QueuePair(Device& device, QueuePairOwner& owner, const WorkOwner& work, ibv_qp_type type,
                     SolicitedStream* stream)
    : device_(device),
      driver_(device.driver()),
      owner_(&owner),
      send_room_(device.completions(), work.requests.depth() + kSpareSends) {
  plain_request_.num_sge = 1;
  ibv_qp_init_attr wanted{};
  wanted.qp_context = this;
  wanted.qp_type = type;
  wanted.send_cq = send_room_.queue();
  wanted.cap = capacity_for({work.requests.depth(), work.requests.max_segments(), work.receives.depth(),
                             work.receives.max_segments()});
  if (const auto* shared = static_cast<const VerbsSharedQueue*>(work.shared_queue)) {
    wanted.srq = shared->handle();
    wanted.recv_cq = shared->completion_queue();
    wanted.cap.max_recv_wr = wanted.cap.max_recv_sge = 0;
  } else {
    wanted.recv_cq = receive_room_.emplace(device.completions(), wanted.cap.max_recv_wr, stream).queue();
  }

  // No attribute gives the inline limit, and it shrinks as the queue grows.
  for (std::uint32_t size = device.tuning().max_inline;; size /= 2) {
    ibv_qp_init_attr granted = wanted;
    granted.cap.max_inline_data = size;
    handle_.reset(create(VerbsZone::of(work.zone).domain(), granted));
    if (handle_) {
      inline_limit_ = std::min(granted.cap.max_inline_data, device.tuning().max_inline);
      break;
    }
    if (size == 0) fail_verbs(errno, "create a queue pair");
  }
  number_ = handle_->qp_num;
  device.completions().attach(number_, owner);
}

QueuePair::~QueuePair() {
  try {
    std::vector<ibv_wc> dropped;
    if (handle_) destroy(dropped);
  } catch (const std::bad_alloc&) {
    // What is left in the queue finds no handler.
  }
  device_.completions().detach(number_);
}

int QueuePair::move_to(ibv_qp_state state) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  return modify(attributes, IBV_QP_STATE);
}

int describe_start(const Device& device, ibv_qp_type type, ibv_qp_attr& attributes) {
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = device.port_number();
  attributes.pkey_index = device.partition_index();
  attributes.qkey = device.queue_key();
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  if (device.has_atomics()) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  return IBV_QP_STATE | IBV_QP_PORT | (device.is_iwarp() ? 0 : IBV_QP_PKEY_INDEX) |
         (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
}

int QueuePair::initialize() {
  ibv_qp_attr attributes{};
  const int mask = describe_start(device_, handle_->qp_type, attributes);
  return modify(attributes, mask);
}

bool QueuePair::sends_flushed(std::uint32_t end, std::vector<ibv_wc>& into) {
  const auto ends_wait = [end](const ibv_wc& completion) {
    return completion.wr_id == work_id(Posted::request, end - 1) ||
           completion.wr_id == work_id(Posted::probe, end) ||
           (!is_receive(completion) && completion.status != IBV_WC_SUCCESS);
  };
  collect(into);
  return std::any_of(into.begin(), into.end(), ends_wait);
}

bool QueuePair::has_failed() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  return rdma().ibv_query_qp(handle(), &attributes, IBV_QP_STATE, &unused) != 0 ||
         attributes.qp_state != IBV_QPS_RTS;
}

bool QueuePair::shared_queue_released(Clock::time_point since) {
  // Some drivers never raise IBV_EVENT_QP_LAST_WQE_REACHED. After one full wait in vain, later waits on that
  // device are short.
  const bool late = Clock::now() - since > (device_.reports_last_receive ? kFlushDeadline : 4 * kFlushPause);
  device_.read_async_events();
  if (!last_receive_seen_ && !late && !device_.lost()) return false;
  device_.reports_last_receive = std::exchange(last_receive_seen_, false);
  return true;
}

void QueuePair::destroy(std::vector<ibv_wc>& into) {
  collect(into);
  handle_.reset();
  collect(into);
}

Owned<ibv_qp> QueuePair::abandon(std::vector<ibv_wc>& into, const WorkOwner& work, Parents& parents) {
  collect(into);
  if (work.shared_queue != nullptr)
    static_cast<const VerbsSharedQueue*>(work.shared_queue)->add_parents(parents);
  if (receive_room_) receive_room_->add_parents(parents);
  send_room_.add_parents(parents);
  VerbsZone::of(work.zone).add_parents(parents);
  device_.add_parents(parents);
  handle_->qp_context = nullptr;
  return std::move(handle_);
}

void QueuePair::on_async_event(ibv_event_type event) {
  if (event == IBV_EVENT_QP_LAST_WQE_REACHED) last_receive_seen_ = true;
  owner_->on_queue_event(event);
}

}  // namespace redat::ia::verbs
