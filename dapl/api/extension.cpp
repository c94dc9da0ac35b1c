// The entry point of the IB extensions. Each operation reads its own arguments from the list.
#include <cstdarg>
#include <cstdio>

#include "dapl/api/attributes.h"
#include "dapl/api/counters.h"
#include "dapl/objects/endpoint.h"
#include "dapl/runtime/call.h"

namespace redat::dapl {
namespace {

using ia::Op;

class Arguments {
 public:
  explicit Arguments(va_list list) { va_copy(list_, list); }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() { va_end(list_); }

  template <typename T>
  T next() {
    return va_arg(list_, T);
  }

 private:
  va_list list_;
};

DAT_RETURN post_atomic(DAT_EP_HANDLE handle, Op op, Arguments& arguments) {
  const auto operand = arguments.next<DAT_UINT64>();
  const auto swap = op == Op::compare_swap ? arguments.next<DAT_UINT64>() : 0;
  const auto* const local = arguments.next<const DAT_LMR_TRIPLET*>();
  const auto cookie = arguments.next<DAT_DTO_COOKIE>();
  const auto* const remote = arguments.next<const DAT_RMR_TRIPLET*>();
  const auto flags = arguments.next<unsigned>();

  const LockedInShard<Endpoint> endpoint(handle);
  require_capability(endpoint.ia().capabilities().atomics, "atomic operations");
  const int local_at = op == Op::compare_swap ? 5 : 4;
  DAT_LMR_TRIPLET result = required(local, local_at);
  if (result.segment_length < sizeof operand)
    ia::fail(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, "an atomic's result needs 8 bytes");
  check_argument(
      !endpoint.ia().capabilities().needs_aligned_results || result.virtual_address % sizeof operand == 0,
      local_at, "this device needs an atomic's local buffer aligned to 8 bytes");
  result.segment_length = sizeof operand;
  ia::Work* const work =
      endpoint->prepare_remote(op, 1, &result, cookie, required(remote, local_at + 2), flags);
  if (work == nullptr) return refuse_full_queue();
  work->operand = operand;
  work->swap = swap;
  endpoint->post(*work, work->op);
  return DAT_SUCCESS;
}

DAT_RETURN post_write_immediate(DAT_EP_HANDLE handle, Arguments& arguments) {
  const auto count = arguments.next<DAT_COUNT>();
  const auto* const local = arguments.next<const DAT_LMR_TRIPLET*>();
  const auto cookie = arguments.next<DAT_DTO_COOKIE>();
  const auto* const remote = arguments.next<const DAT_RMR_TRIPLET*>();
  const auto immediate = arguments.next<DAT_UINT32>();
  const auto flags = arguments.next<unsigned>();

  const LockedInShard<Endpoint> endpoint(handle);
  require_capability(endpoint.ia().capabilities().immediate_data, "immediate data");
  ia::Work* const work =
      endpoint->prepare_remote(Op::write_immediate, count, local, cookie, required(remote, 6), flags);
  if (work == nullptr) return refuse_full_queue();
  work->immediate = immediate;
  endpoint->post(*work, work->op);
  return DAT_SUCCESS;
}

DAT_RETURN post_datagram(DAT_EP_HANDLE handle, Arguments& arguments) {
  const auto count = arguments.next<DAT_COUNT>();
  const auto* const local = arguments.next<const DAT_LMR_TRIPLET*>();
  const auto* const peer = arguments.next<const DAT_IB_ADDR_HANDLE*>();
  const auto cookie = arguments.next<DAT_DTO_COOKIE>();
  const auto flags = arguments.next<unsigned>();

  const LockedInShard<Endpoint> endpoint(handle);
  required(peer, 5);
  ia::Work* const work = endpoint->prepare(Op::send_datagram, count, local, cookie, flags);
  if (work == nullptr) return refuse_full_queue();
  endpoint->peers().datagrams().address(*work, *peer);
  endpoint->post(*work, work->op);
  return DAT_SUCCESS;
}

// The registry passes the adapter's name in place of a handle.
DAT_RETURN open_query(const char* name, Arguments& arguments) {
  DAT_IA_HANDLE& result = required(arguments.next<DAT_IA_HANDLE*>(), 2);
  const auto adapter_mask = arguments.next<DAT_IA_ATTR_MASK>();
  auto* const adapter = arguments.next<DAT_IA_ATTR*>();
  const auto provider_mask = arguments.next<DAT_PROVIDER_ATTR_MASK>();
  auto* const provider = arguments.next<DAT_PROVIDER_ATTR*>();

  DAT_EVD_HANDLE no_evd = DAT_EVD_ASYNC_EXISTS;
  DAT_IA_HANDLE handle = Ia::open(name, 0, no_evd, true);
  try {
    query_attributes(*Locked<Ia>(handle), adapter_mask, adapter, provider_mask, provider, 3);
  } catch (...) {
    Ia::close(handle, false);
    throw;
  }
  result = handle;
  return DAT_SUCCESS;
}

// On a stock line, fails as the stock library does for any operation that it lacks: with DAT_NOT_IMPLEMENTED,
// and no class bits.
void refuse_as_stock(const Ia& ia) {
  if (ia.is_stock_line()) throw ia::Error(DAT_NOT_IMPLEMENTED, "the extension operation is not served");
}

void run_control(DAT_HANDLE handle, DAT_EXTENDED_OP op, Arguments& arguments) {
  switch (op) {
    case DAT_IB_QUERY_COUNTERS_OP: {
      const int id = arguments.next<int>();
      auto* const values = arguments.next<std::uint64_t*>();
      return query_counters(*LockedObject(handle), id, values, arguments.next<int>() != 0);
    }
    case DAT_IB_PRINT_COUNTERS_OP: {
      const int id = arguments.next<int>();
      const std::string lines = format_counters(*LockedObject(handle), id, arguments.next<int>() != 0);
      std::fputs(lines.c_str(), stdout);  // stdio may allocate or block, so no lock is held here
      return;
    }
    case DAT_IB_START_COUNTERS_OP:
    case DAT_IB_STOP_COUNTERS_OP: {
      // Connection counters always run. The other groups are the port's, which datctl reads from the fabric.
      const Locked<Ia> ia(handle);
      const auto group = arguments.next<unsigned>();
      if (group != DCNT_IA_CM) refuse_as_stock(*ia);
      check_argument(group <= DCNT_IA_DIAG, 3, "unknown group of counters");
      return require_capability(group == DCNT_IA_CM, "link and diagnostic counters");
    }
    case DAT_IB_UD_CM_FREE_OP:
      return check_argument(Locked<Endpoint>(handle)->peers().release(arguments.next<DAT_CONTEXT>().as_64), 3,
                            "no event of the endpoint carried this context");
    case DAT_IB_UD_AH_FREE_OP: {
      const Locked<Endpoint> endpoint(handle);
      return endpoint.ia().adapter().free_address_handle(
          required(arguments.next<const DAT_IB_ADDR_HANDLE*>(), 3));
    }
    case DAT_IB_CLOSE_QUERY_OP:
      return Ia::close(handle, false);
    default: {
      const LockedObject object(handle);
      refuse_as_stock(object.ia());
      require_capability(op < DAT_IB_COLLECTIVE_CREATE_MEMBER_OP || op > DAT_IB_COLLECTIVE_BARRIER_OP,
                         "collective offload");
      invalid_argument(2, "unknown extension operation");
    }
  }
}

DAT_RETURN extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list list) {
  Arguments arguments(list);
  switch (op) {
    case DAT_IB_FETCH_AND_ADD_OP:
      return post_atomic(handle, Op::fetch_add, arguments);
    case DAT_IB_CMP_AND_SWAP_OP:
      return post_atomic(handle, Op::compare_swap, arguments);
    case DAT_IB_RDMA_WRITE_IMMED_OP:
      return post_write_immediate(handle, arguments);
    case DAT_IB_UD_SEND_OP:
      return post_datagram(handle, arguments);
    case DAT_IB_OPEN_QUERY_OP:
      return open_query(static_cast<const char*>(handle), arguments);
    default:
      run_control(handle, op, arguments);
      return DAT_SUCCESS;
  }
}

}  // namespace

void add_extension_calls(DAT_PROVIDER& table) {
  table.handle_extendedop_func = entry<extension_op, "dat_extension_op">;
}

}  // namespace redat::dapl
