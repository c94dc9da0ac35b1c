#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "tests/devices/layer.h"

#undef ibv_query_port
#undef ibv_reg_mr_iova2

namespace redat::test {
namespace {

ibv_context_ops real_ops;

// For what would corrupt memory or hang on the real device.
void forbid(bool broken, const char* rule) {
  if (!broken) return;
  std::fprintf(stderr, "device model %s: %s\n", model().name.data(), rule);
  std::abort();
}

int refuse(int error) { return model().negates_errors ? -error : error; }

uint64_t length_of(const ibv_sge* list, int count) {
  forbid(list == nullptr, "a null segment list");  // i40iw, erdma and nes would follow it
  uint64_t length = 0;
  for (int i = 0; i < count; ++i) {
    forbid(list[i].length == 0 && model().zero_is_huge, "a segment of no bytes");
    length += list[i].length;
  }
  return length;
}

bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool is_refused(const Pair& pair, const ibv_send_wr& request) {
  const uint64_t length = length_of(request.sg_list, request.num_sge);
  return request.num_sge > static_cast<int>(pair.granted.max_send_sge) ||
         (request.opcode == IBV_WR_RDMA_READ && request.num_sge > model().max_sge_rd) ||
         ((request.send_flags & IBV_SEND_INLINE) != 0 && length > pair.granted.max_inline_data) ||
         (is_atomic(request.opcode) && !model().atomics) ||
         (is_atomic(request.opcode) && model().needs_aligned_results && request.sg_list->addr % 8 != 0) ||
         (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM && model().iwarp) ||
         (pair.in_error && model().refuses_posts_in_error);
}

void check_read(const ibv_send_wr& request) {
  forbid((request.send_flags & IBV_SEND_FENCE) != 0 && model().fails_fenced_reads, "a fenced read");
  forbid(length_of(request.sg_list, request.num_sge) == 0 && model().garbles_empty_reads, "an empty read");
  for (int i = 0; model().iwarp && i < request.num_sge; ++i) {
    const auto region = layer().access_by_key.find(request.sg_list[i].lkey);
    const bool writable = region == layer().access_by_key.end() ||
                          (region->second & IBV_ACCESS_LOCAL_WRITE) == 0 ||
                          (region->second & IBV_ACCESS_REMOTE_WRITE) != 0;
    forbid(!writable, "a read into memory that the peer may not write");
  }
}

int post_send(ibv_qp* handle, ibv_send_wr* original, ibv_send_wr** refused) {
  const std::lock_guard lock(layer().mutex);
  Pair& pair = layer().pairs.at(handle->qp_num);
  forbid(original->next != nullptr, "this layer takes no chains");
  forbid(std::chrono::steady_clock::now() < pair.silent_until, "a request right behind the accept");
  ibv_send_wr request = *original;
  *refused = original;
  ++device_model_stores.all;
  ++device_model_stores.requests;
  if (model().takes_first_segment) request.num_sge = std::max(request.num_sge, 1);
  if (is_refused(pair, request)) return refuse(EINVAL);
  if (pair.sends.size() >= pair.granted.max_send_wr) return refuse(ENOMEM);
  if (pair.in_error && model().loses_posts_in_error) return 0;
  if (model().fences_only_sends && request.opcode != IBV_WR_SEND) request.send_flags &= ~IBV_SEND_FENCE;
  if (request.opcode == IBV_WR_RDMA_READ) check_read(request);

  if (length_of(request.sg_list, request.num_sge) == 0) request.num_sge = 0;
  if (model().inlines_one_segment && (request.send_flags & IBV_SEND_INLINE) != 0)
    request.num_sge = std::min(request.num_sge, 1);
  std::vector<ibv_sge> segments(request.sg_list, request.sg_list + request.num_sge);
  request.sg_list = segments.data();
  if (model().fault == Fault::short_writes && request.opcode == IBV_WR_RDMA_WRITE && !segments.empty() &&
      segments.back().length > 4096) {
    --segments.back().length;
  }
  if (model().fault == Fault::big_endian_atomics && is_atomic(request.opcode)) {
    request.wr.atomic.compare_add = htobe64(request.wr.atomic.compare_add);
    request.wr.atomic.swap = htobe64(request.wr.atomic.swap);
  }
  ibv_send_wr* unused = nullptr;
  if (const int error = real_ops.post_send(handle, &request, &unused)) return refuse(error);
  pair.sends.push_back({request.wr_id, request.opcode});
  return 0;
}

int bind_window(ibv_qp* handle, ibv_mw* window, ibv_mw_bind* bind) {
  const std::lock_guard lock(layer().mutex);
  const int error = real_ops.bind_mw(handle, window, bind);
  if (error == 0) layer().pairs.at(handle->qp_num).sends.push_back({bind->wr_id, IBV_WR_BIND_MW});
  return error;
}

// Returns whether the driver takes it.
bool adapt_receive(ibv_recv_wr& request) {
  ++device_model_stores.all;
  if (model().takes_first_segment) request.num_sge = std::max(request.num_sge, 1);
  if (model().needs_a_segment && request.num_sge == 0) return false;
  if (length_of(request.sg_list, request.num_sge) == 0) request.num_sge = 0;
  return true;
}

int post_receive(ibv_qp* handle, ibv_recv_wr* original, ibv_recv_wr** refused) {
  const std::lock_guard lock(layer().mutex);
  const Pair& pair = layer().pairs.at(handle->qp_num);
  ibv_recv_wr request = *original;
  *refused = original;
  if (!adapt_receive(request) || (pair.in_error && model().refuses_posts_in_error)) return refuse(EINVAL);
  if (pair.in_error && model().loses_posts_in_error) return 0;
  ibv_recv_wr* unused = nullptr;
  return refuse(real_ops.post_recv(handle, &request, &unused));
}

int post_shared_receive(ibv_srq* queue, ibv_recv_wr* original, ibv_recv_wr** refused) {
  ibv_recv_wr request = *original;
  *refused = original;
  ibv_recv_wr* unused = nullptr;
  return refuse(adapt_receive(request) ? real_ops.post_srq_recv(queue, &request, &unused) : EINVAL);
}

bool is_the_peers_refusal(ibv_wc_status status) {
  return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_OP_ERR ||
         status == IBV_WC_RNR_RETRY_EXC_ERR;
}

void adapt_completion(Pair& pair, ibv_wc& completion) {
  const auto send = std::ranges::find(pair.sends, completion.wr_id, &PostedSend::id);
  const bool is_send = send != pair.sends.end();
  const bool is_read = is_send && send->opcode == IBV_WR_RDMA_READ;
  pair.silent_until = {};
  if (is_send) pair.sends.erase(pair.sends.begin(), send + 1);
  if (completion.status != IBV_WC_SUCCESS && completion.status != IBV_WC_WR_FLUSH_ERR) {
    pair.receive_failed |= !is_send;
    pair.in_error = true;
    if (model().iwarp) terminate_stream(pair);
  }
  // It was complete once TCP had taken it.
  if (model().iwarp && is_send && !is_read && is_the_peers_refusal(completion.status)) {
    completion.status = IBV_WC_SUCCESS;
    completion.opcode = IBV_WC_SEND;
  }
  // The manual promises none of these.
  if (completion.status != IBV_WC_SUCCESS || (is_send && !is_read)) completion.byte_len = 0xdeadbeef;
  if (completion.status != IBV_WC_SUCCESS) {
    completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    completion.wc_flags = ~0U;
  }
}

int poll_queue(ibv_cq* queue, int room, ibv_wc* completions) {
  const std::lock_guard lock(layer().mutex);
  ++device_model_stores.all;
  int kept = 0;
  for (ibv_wc completion; kept < room && real_ops.poll_cq(queue, 1, &completion) == 1;) {
    const auto pair = layer().pairs.find(completion.qp_num);
    if (pair != layer().pairs.end()) adapt_completion(pair->second, completion);
    if (pair != layer().pairs.end() || !model().erases_completions) completions[kept++] = completion;
  }
  return kept;
}

int arm_queue(ibv_cq* queue, int solicited_only) {
  ++device_model_stores.all;
  return real_ops.req_notify_cq(queue, solicited_only);
}

// As mlx5 sizes a send queue: every entry has room for a bind, and none exceeds 1 KiB.
bool fits_in_blocks(const ibv_qp_init_attr& attributes) {
  const auto round_up = [](uint32_t size, uint32_t unit) { return (size + unit - 1) / unit * unit; };
  const ibv_qp_cap& wanted = attributes.cap;
  const uint32_t payload = std::max(
      16 * wanted.max_send_sge, wanted.max_inline_data > 0 ? round_up(4 + wanted.max_inline_data, 16) : 0);
  const uint32_t entry = round_up((attributes.qp_type == IBV_QPT_RC ? 192 : 64) + payload, 64);
  return entry <= 1024 &&
         std::bit_ceil(entry * wanted.max_send_wr) / 64 <= static_cast<uint32_t>(model().max_qp_wr);
}

bool is_possible(const ibv_qp_init_attr& attributes) {
  const ibv_qp_cap& wanted = attributes.cap;
  return std::max(wanted.max_send_wr, wanted.max_recv_wr) <= static_cast<uint32_t>(model().max_qp_wr) &&
         std::max(wanted.max_send_sge, wanted.max_recv_sge) <= static_cast<uint32_t>(model().max_sge) &&
         wanted.max_inline_data <= model().max_inline &&
         (!model().counts_blocks || fits_in_blocks(attributes)) &&
         (attributes.qp_type == IBV_QPT_RC || !model().iwarp);
}

// Soft-RoCE reports a failed receive before it answers the sender, and no other driver does.
void await_answer_to_sender(const Pair& pair) {
  for (int tries = 0; pair.receive_failed && tries < 4000; ++tries) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr unused{};
    if (ibv_query_qp(pair.handle, &attributes, IBV_QP_STATE, &unused) != 0 ||
        attributes.qp_state != IBV_QPS_RTS)
      return;
    std::this_thread::sleep_for(std::chrono::microseconds(250));
  }
}

}  // namespace

QueueStores device_model_stores;

void* find_real(const char* name) {
  // The provider loads them out of RTLD_NEXT's sight, and librdmacm brings libibverbs.
  static void* const library = dlopen("librdmacm.so.1", RTLD_NOW);
  return dlsym(library, name);
}

Layer& layer() {
  static auto* const state = new Layer;
  return *state;
}

int move_to_error(Pair& pair) {
  await_answer_to_sender(pair);
  pair.in_error = true;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  return REAL(ibv_modify_qp)(pair.handle, &attributes, IBV_QP_STATE);
}

}  // namespace redat::test

using namespace redat::test;

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* const context = REAL(ibv_open_device)(device);
  if (context == nullptr) return nullptr;
  static std::once_flag once;
  std::call_once(once, [&] { real_ops = context->ops; });
  if (model().iwarp) context->device->transport_type = IBV_TRANSPORT_IWARP;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_receive;
  context->ops.post_srq_recv = post_shared_receive;
  context->ops.poll_cq = poll_queue;
  context->ops.req_notify_cq = arm_queue;
  context->ops.bind_mw = bind_window;
  if (model().windows != Windows::working) context->ops.alloc_mw = nullptr;
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  if (const int error = REAL(ibv_query_device)(context, limits)) return error;
  std::strcpy(limits->fw_ver, "16.35.2000");
  limits->vendor_id = model().vendor;
  limits->vendor_part_id = model().part;
  limits->max_qp_wr = model().max_qp_wr;
  limits->max_sge = model().max_sge;
  limits->max_sge_rd = model().max_sge_rd;
  limits->max_srq_sge = std::min(limits->max_srq_sge, model().max_sge);
  if (!model().atomics) limits->atomic_cap = IBV_ATOMIC_NONE;
  if (!model().shared_queues) limits->max_srq = limits->max_srq_wr = limits->max_srq_sge = 0;
  if (model().windows == Windows::none) limits->max_mw = 0;
  return 0;
}

int ibv_query_port(ibv_context* context, uint8_t number, _compat_ibv_port_attr* port) {
  const int error = REAL(ibv_query_port)(context, number, port);
  if (model().infiniband) reinterpret_cast<ibv_port_attr*>(port)->link_layer = IBV_LINK_LAYER_INFINIBAND;
  return error;
}

// An IPoIB address is in a partition.
int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  const int result = REAL(rdma_bind_addr)(id, address);
  if (model().infiniband) id->route.addr.addr.ibaddr.pkey = 0xffff;
  return result;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, size_t length, uint64_t iova, unsigned access) {
  ibv_mr* const region = REAL(ibv_reg_mr_iova2)(domain, address, length, iova, access);
  if (region == nullptr) return nullptr;
  const std::lock_guard lock(layer().mutex);
  layer().access_by_key[region->lkey] = access;
  return region;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  if (!(attributes->qp_type == IBV_QPT_RC ? model().connections : model().datagrams)) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  if (!is_possible(*attributes)) {
    if (!model().leaves_errno) errno = EINVAL;
    return nullptr;
  }
  const ibv_qp_cap wanted = attributes->cap;
  ibv_qp* const handle = REAL(ibv_create_qp)(domain, attributes);
  if (handle == nullptr) return nullptr;
  attributes->cap = wanted;
  const std::lock_guard lock(layer().mutex);
  layer().pairs[handle->qp_num] = {.handle = handle, .granted = wanted};
  return handle;
}

int ibv_destroy_qp(ibv_qp* handle) {
  {
    const std::lock_guard lock(layer().mutex);
    layer().pairs.erase(handle->qp_num);
  }
  return REAL(ibv_destroy_qp)(handle);
}

int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* wanted, int mask) {
  const std::lock_guard lock(layer().mutex);
  Pair& pair = layer().pairs.at(handle->qp_num);
  ibv_qp_attr attributes = *wanted;
  const ibv_qp_state state = (mask & IBV_QP_STATE) != 0 ? attributes.qp_state : IBV_QPS_UNKNOWN;
  if (state == IBV_QPS_ERR)
    return pair.closing && !pair.in_error && model().refuses_error_while_closing ? EINVAL
                                                                                 : move_to_error(pair);
  if (state == IBV_QPS_RESET) pair = {.handle = handle, .granted = pair.granted};
  if (model().iwarp) {
    pair.closing |= state == IBV_QPS_SQD;
    // The driver takes the other steps.
    if (state != IBV_QPS_INIT || handle->state != IBV_QPS_RESET) return 0;
    mask |= IBV_QP_PKEY_INDEX;
  }
  // To soft-RoCE alone, 7 means for ever.
  attributes.retry_cnt = std::min<uint8_t>(attributes.retry_cnt, 6);
  return REAL(ibv_modify_qp)(handle, &attributes, mask);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  while (REAL(ibv_get_async_event)(context, event) == 0) {
    const bool is_fault = event->event_type == IBV_EVENT_QP_ACCESS_ERR ||
                          event->event_type == IBV_EVENT_QP_REQ_ERR ||
                          event->event_type == IBV_EVENT_QP_FATAL;
    if (!model().iwarp || (!is_fault && event->event_type != IBV_EVENT_COMM_EST)) return 0;
    if (is_fault) {
      const std::lock_guard lock(layer().mutex);
      if (const auto pair = layer().pairs.find(event->element.qp->qp_num); pair != layer().pairs.end())
        terminate_stream(pair->second);
      return 0;
    }
    ibv_ack_async_event(event);
  }
  return -1;
}
