// Entry points that post sends, receives and RDMA.
#include "dapl/api/data_path.h"
#include "dapl/objects/endpoint.h"

namespace redat::dapl {
namespace {

using ia::Op;

DAT_RETURN post_send(Endpoint& endpoint, DAT_COUNT count, DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                     DAT_COMPLETION_FLAGS flags) {
  const ia::Work* const work = endpoint.prepare(Op::send, count, triplets, cookie, bits(flags));
  if (work == nullptr) return refuse_full_queue();
  endpoint.post(*work, Op::send);
  return DAT_SUCCESS;
}

DAT_RETURN post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* triplets,
                                     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                     DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key) {
  const LockedInShard<Endpoint> endpoint(handle);
  if (bits(invalidate) == DAT_FALSE) return post_send(*endpoint, count, triplets, cookie, flags);
  require_capability(endpoint.ia().capabilities().link_windows, "remote invalidation");
  ia::Work* const work = endpoint->prepare(Op::send_invalidate, count, triplets, cookie, bits(flags));
  if (work == nullptr) return refuse_full_queue();
  work->remote_key = key;
  endpoint->post(*work, Op::send_invalidate);
  return DAT_SUCCESS;
}

DAT_RETURN post_recv(Endpoint& endpoint, DAT_COUNT count, DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                     DAT_COMPLETION_FLAGS flags) {
  return endpoint.post_receive(count, triplets, cookie, flags);
}

// The local segments give the length. Like the stock library, it ignores the remote segment's.
template <Op Operation>
DAT_RETURN post_rdma(Endpoint& endpoint, DAT_COUNT count, DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                     const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  const ia::Work* const work =
      endpoint.prepare_remote(Operation, count, triplets, cookie, required(remote, 5), bits(flags));
  if (work == nullptr) return refuse_full_queue();
  endpoint.post(*work, Operation);
  return DAT_SUCCESS;
}

DAT_RETURN post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                 const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  const Locked<Endpoint> endpoint(handle);
  const auto found = endpoint.ia().exposures.find(required(local, 2).rmr_context);
  const ia::Binding* const sink =
      found != endpoint.ia().exposures.end() ? &found->second->binding() : nullptr;
  if (sink == nullptr || (sink->rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG) == 0) {
    ia::fail(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE,
             "the local context names nothing that allows remote writes");
  }
  const std::uint64_t start = sink->zero_based ? 0 : sink->address;
  check_argument(ia::within(local->virtual_address, local->segment_length, start, sink->length), 2,
                 "the segment lies outside its RMR");
  const std::uint64_t offset = local->virtual_address - start + sink->address - sink->region->address;
  const DAT_LMR_TRIPLET triplet{sink->region->origin + offset, local->segment_length, sink->region->context};
  endpoint->check_request_flags(bits(flags), 5);
  const ia::Work* const work =
      endpoint->prepare_remote(Op::read, 1, &triplet, cookie, required(remote, 4), bits(flags));
  if (work == nullptr) return refuse_full_queue();
  endpoint->post(*work, Op::read);
  return DAT_SUCCESS;
}

}  // namespace

void add_transfer_calls(DAT_PROVIDER& table) {
  table.ep_post_send_func =
      data_path_entry<post_send, "dat_ep_post_send", &Endpoint::push_plain_send, &Endpoint::start_request>;
  table.ep_post_send_with_invalidate_func =
      entry<post_send_with_invalidate, "dat_ep_post_send_with_invalidate">;
  table.ep_post_recv_func =
      data_path_entry<post_recv, "dat_ep_post_recv", &Endpoint::push_plain_receive, &Endpoint::start_receive>;
  table.ep_post_rdma_write_func = data_path_entry<post_rdma<Op::write>, "dat_ep_post_rdma_write",
                                                  &Endpoint::push_plain_write, &Endpoint::start_request>;
  table.ep_post_rdma_read_func = data_path_entry<post_rdma<Op::read>, "dat_ep_post_rdma_read">;
  table.ep_post_rdma_read_to_rmr_func = entry<post_rdma_read_to_rmr, "dat_ep_post_rdma_read_to_rmr">;
}

}  // namespace redat::dapl
