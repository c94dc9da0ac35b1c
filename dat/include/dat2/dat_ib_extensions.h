/* The InfiniBand extensions: atomics, immediate data, datagram endpoints and counters. Each macro casts its
 * arguments, because dat_extension_op() is variadic. */
#ifndef _DAT_IB_EXTENSIONS_H_
#define _DAT_IB_EXTENSIONS_H_

#include <dat2/dat_ib_collectives.h>
#include <dat2/dat_ib_counters.h>
#include <dat2/dat_ib_types.h>

/* ---- Atomics and immediate data ---- */

/* Each is a request, with the states, flags and errors that <dat2/dat_transfer_calls.h> gives for
 * requests. It completes on the request EVD as a DAT_IB_DTO_EVENT. That has the usual
 * dto_completion_event_data, and a DAT_IB_EXTENSION_EVENT_DATA in event_extension_data, whose `type` names
 * the operation. */

/* Atomically adds `addend` to the 64-bit integer at *remote, and stores its old value in the first 8 bytes
 * of the segment *local. The target must be aligned to 8 bytes, and registered with
 * DAT_IB_MEM_PRIV_REMOTE_ATOMIC, which DAT_MEM_PRIV_ALL_FLAG does not include. The peer gets no event. The
 * completion's type is DAT_IB_FETCH_AND_ADD.
 * DAT_LENGTH_ERROR: *local is shorter than 8 bytes. DAT_INVALID_PARAMETER: the device needs *local aligned
 * too. DAT_MODEL_NOT_SUPPORTED: the attribute DAT_IB_ATTR_FETCH_AND_ADD is not "TRUE". */
#define dat_ib_post_fetch_and_add(ep, addend, local, cookie, remote, flags)         \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_FETCH_AND_ADD_OP, (DAT_UINT64)(addend), \
                   (DAT_LMR_TRIPLET*)(local), (cookie), (DAT_RMR_TRIPLET*)(remote), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* Atomically replaces the 64-bit integer at *remote with `desired` if it equals `expected`. Either way the
 * request succeeds and stores the old value in *local, so compare that with `expected`. The completion's
 * type is DAT_IB_CMP_AND_SWAP. The requirements and errors are those of dat_ib_post_fetch_and_add(). */
#define dat_ib_post_cmp_and_swap(ep, expected, desired, local, cookie, remote, flags)                       \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_CMP_AND_SWAP_OP, (DAT_UINT64)(expected), (DAT_UINT64)(desired), \
                   (DAT_LMR_TRIPLET*)(local), (cookie), (DAT_RMR_TRIPLET*)(remote),                         \
                   (DAT_COMPLETION_FLAGS)(flags))

/* As dat_ep_post_rdma_write(), with `count` segments, but it also uses up the peer's oldest receive,
 * without touching that buffer. The receive completes as a DAT_IB_DTO_EVENT of type
 * DAT_IB_RDMA_WRITE_IMMED_DATA, with the write's length, and the 32 bits of `data` in val.immed.data. This
 * side's completion has the type DAT_IB_RDMA_WRITE_IMMED.
 * DAT_MODEL_NOT_SUPPORTED: the attribute DAT_IB_ATTR_IMMED_DATA is not "TRUE", as on iWARP. */
#define dat_ib_post_rdma_write_immed(ep, count, segments, cookie, remote, data, flags)                     \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_RDMA_WRITE_IMMED_OP, (DAT_COUNT)(count),                       \
                   (DAT_LMR_TRIPLET*)(segments), (cookie), (DAT_RMR_TRIPLET*)(remote), (DAT_UINT32)(data), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* ---- Datagram endpoints ---- */

/* An endpoint whose service_type is DAT_IB_SERVICE_TYPE_UD exchanges unreliable messages with many peers.
 * Call dat_ep_connect() or dat_cr_accept() on it once for each peer; the listener sees a
 * DAT_IB_UD_CONNECTION_REQUEST_EVENT. Both connect EVDs then get DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
 * with the other side's private data, and its address handle in the remote_ah of the extension data. A
 * failure gives DAT_IB_UD_CONNECTION_REJECT_EVENT or DAT_IB_UD_CONNECTION_ERROR_EVENT, and leaves the
 * endpoint usable. */

/* Sends one datagram to *peer, the remote_ah of an ESTABLISHED event of any datagram endpoint in the same
 * zone. It completes as a DAT_IB_DTO_EVENT of type DAT_IB_UD_SEND, which does not mean that it arrived: a
 * datagram can be lost, and is dropped if it finds no receive.
 * DAT_LENGTH_ERROR: it is longer than the attribute "DAT_IB_TRANSPORT_MTU". DAT_INVALID_STATE: `ep` is not
 * a datagram endpoint. DAT_INVALID_PARAMETER: the address handle was freed. DAT_PROTECTION_VIOLATION: it
 * is of another zone. */
#define dat_ib_post_send_ud(ep, count, segments, peer, cookie, flags)                                     \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_SEND_OP, (DAT_COUNT)(count), (DAT_LMR_TRIPLET*)(segments), \
                   (DAT_IB_ADDR_HANDLE*)(peer), (cookie), (DAT_COMPLETION_FLAGS)(flags))

/* dat_ep_post_recv(), for a datagram from any peer. The payload starts 40 bytes into the buffer, and the
 * completion's length includes those 40. It completes as a DAT_IB_DTO_EVENT of type DAT_IB_UD_RECV. */
#define dat_ib_post_recv_ud dat_ep_post_recv

/* Frees what the endpoint keeps for one connect or accept, including the private data of its event.
 * `context` is from that event's extension data. The address handle stays valid. dat_ep_free() frees
 * whatever is left.
 * DAT_INVALID_PARAMETER: no event of this endpoint carried the context, or it was freed already. */
#define dat_ib_ud_cm_free(ep, context) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_CM_FREE_OP, (DAT_CONTEXT)(context))

/* Frees the address handle *peer, so that no later send can use it. Handles that are never freed go with
 * their protection zone.
 * DAT_INVALID_PARAMETER: it was freed already, or is of another adapter. */
#define dat_ib_ud_ah_free(ep, peer) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_AH_FREE_OP, (DAT_IB_ADDR_HANDLE*)(peer))

/* ---- An adapter's attributes without a full open ---- */

/* Reports the attributes of the adapter `name`, as dat_ia_query() would, without a full open: it starts no
 * thread, and works even if the port is down. No object can be created on the handle in *ia. Pass it to
 * dat_ib_close_query() once the pointers in the results are no longer needed.
 * The errors are those of dat_ia_openv(). */
#define dat_ib_open_query(name, ia, ia_mask, ia_attr, provider_mask, provider_attr)                   \
  dat_extension_op(DAT_HANDLE_NULL, DAT_IB_OPEN_QUERY_OP, (DAT_NAME_PTR)(name), (DAT_IA_HANDLE*)(ia), \
                   (DAT_IA_ATTR_MASK)(ia_mask), (DAT_IA_ATTR*)(ia_attr),                              \
                   (DAT_PROVIDER_ATTR_MASK)(provider_mask), (DAT_PROVIDER_ATTR*)(provider_attr))

/* Closes what dat_ib_open_query() opened. DAT_INVALID_HANDLE: `ia` did not come from that call, or is
 * closed already. */
#define dat_ib_close_query(ia) dat_extension_op((DAT_HANDLE)(ia), DAT_IB_CLOSE_QUERY_OP)

/* ---- Names of codes ---- */

/* Gives the name of a return code's type as a static string, like dat_strerror(), but also knows
 * DAT_IB_ERR. An unknown type returns DAT_INVALID_PARAMETER, and still sets *name. */
static __inline__ DAT_RETURN dat_strerror_extension(DAT_IB_RETURN code, const char** name) {
  const char* subtype;
  if (DAT_GET_TYPE(code) != DAT_IB_ERR) return dat_strerror(DAT_GET_TYPE(code), name, &subtype);
  *name = "DAT_IB_ERR";
  return DAT_SUCCESS;
}

/* Gives the name of the status in an event's extension data, as a static string. Success gives a single
 * space. An unknown status returns DAT_INVALID_PARAMETER, and still sets *name. */
static __inline__ DAT_RETURN dat_strerror_ext_status(DAT_IB_STATUS status, const char** name) {
  static const char* const names[] = {" ", "DAT_IB_OP_ERR", "DAT_IB_COLL_COMP_ERR"};
  const int known = (size_t)status < sizeof names / sizeof *names;
  *name = known ? names[status] : "not a DAT_IB_STATUS";
  return known ? DAT_SUCCESS : DAT_INVALID_PARAMETER;
}

#endif
