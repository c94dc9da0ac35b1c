#include "ia/auto/loopback.h"

#include <cstring>
#include <thread>

#include "ia/os/cancellation.h"
#include "ia/verbs/queue_pair.h"

namespace redat::ia::automatic {

using namespace verbs;
using namespace std::chrono_literals;

Loopback::Loopback(const Device& device, const stock::Routes& routes, ibv_pd* domain)
    : result_(sizeof(std::uint64_t)),
      region_(own(
          foreign(rdma().ibv_reg_mr, domain, result_.get(), sizeof(std::uint64_t), IBV_ACCESS_LOCAL_WRITE),
          "register a buffer")),
      queue_(own(foreign(rdma().ibv_create_cq, &device.context(), 1, nullptr, nullptr, 0),
                 "create a completion queue")) {
  ibv_qp_init_attr wanted{};
  wanted.qp_type = IBV_QPT_RC;
  wanted.send_cq = wanted.recv_cq = queue_.get();
  wanted.cap = {1, 1, 1, 1, 0};
  pair_ = own(foreign(rdma().ibv_create_qp, domain, &wanted), "create a queue pair");

  const stock::Offer self = routes.offer(pair_->qp_num, IBV_QPT_RC, 1);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    const int mask = state == IBV_QPS_INIT ? describe_start(device, IBV_QPT_RC, attributes)
                                           : routes.describe_step(self, 1, 1, attributes);
    if (const int error = error_from(foreign(rdma().ibv_modify_qp, pair_.get(), &attributes, mask)))
      fail_verbs(error, "connect a queue pair to itself");
  }
}

std::optional<std::uint64_t> Loopback::perform(const wire::Head& request) {
  if (std::exchange(failed_, true)) return {};
  const Uncancellable held;
  ibv_sge into{reinterpret_cast<std::uintptr_t>(result_.get()), sizeof(std::uint64_t), region_->lkey};
  ibv_send_wr atomic{};
  atomic.sg_list = &into;
  atomic.num_sge = 1;
  atomic.opcode =
      request.frame.type == wire::Type::fetch_add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
  atomic.send_flags = IBV_SEND_SIGNALED;
  atomic.wr.atomic = {request.target.address, request.operands.first, request.operands.second,
                      request.target.key};
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(pair_.get(), &atomic, &refused) != 0) return {};

  ibv_wc completion{};
  completion.status = IBV_WC_GENERAL_ERR;
  for (const auto start = Clock::now(); ibv_poll_cq(queue_.get(), 1, &completion) == 0;) {
    const auto waited = Clock::now() - start;
    if (waited > 5s) break;
    if (waited > 20us) std::this_thread::sleep_for(20us);  // a software device needs the core
  }
  if (completion.status != IBV_WC_SUCCESS) return {};
  failed_ = false;
  std::uint64_t old = 0;
  std::memcpy(&old, result_.get(), sizeof old);
  return old;
}

}  // namespace redat::ia::automatic
