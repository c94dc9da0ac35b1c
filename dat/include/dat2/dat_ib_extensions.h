/* The InfiniBand extensions: atomics, immediate data, datagram endpoints and counters. Each macro casts its
 * arguments, because dat_extension_op() is variadic. */
#ifndef _DAT_IB_EXTENSIONS_H_
#define _DAT_IB_EXTENSIONS_H_

#include <dat2/dat_ib_collectives.h>
#include <dat2/dat_ib_counters.h>
#include <dat2/dat_ib_types.h>

/* ---- Transfers. Each completes as a DAT_IB_DTO_EVENT ---- */

/* The target is 8 aligned bytes registered with DAT_IB_MEM_PRIV_REMOTE_ATOMIC; its old value lands in local.
 */
#define dat_ib_post_fetch_and_add(ep, addend, local, cookie, remote, flags)         \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_FETCH_AND_ADD_OP, (DAT_UINT64)(addend), \
                   (DAT_LMR_TRIPLET*)(local), (cookie), (DAT_RMR_TRIPLET*)(remote), \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_cmp_and_swap(ep, expected, desired, local, cookie, remote, flags)                       \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_CMP_AND_SWAP_OP, (DAT_UINT64)(expected), (DAT_UINT64)(desired), \
                   (DAT_LMR_TRIPLET*)(local), (cookie), (DAT_RMR_TRIPLET*)(remote),                         \
                   (DAT_COMPLETION_FLAGS)(flags))

/* An RDMA write that also completes one of the peer's receives, with 32 bits of data. */
#define dat_ib_post_rdma_write_immed(ep, count, segments, cookie, remote, data, flags)                     \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_RDMA_WRITE_IMMED_OP, (DAT_COUNT)(count),                       \
                   (DAT_LMR_TRIPLET*)(segments), (cookie), (DAT_RMR_TRIPLET*)(remote), (DAT_UINT32)(data), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* ---- Datagram endpoints. A received payload starts 40 bytes into its buffer ---- */

#define dat_ib_post_send_ud(ep, count, segments, peer, cookie, flags)                                     \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_SEND_OP, (DAT_COUNT)(count), (DAT_LMR_TRIPLET*)(segments), \
                   (DAT_IB_ADDR_HANDLE*)(peer), (cookie), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_recv_ud dat_ep_post_recv

/* These release the context and the address handle that a connection event delivered. */
#define dat_ib_ud_cm_free(ep, context) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_CM_FREE_OP, (DAT_CONTEXT)(context))
#define dat_ib_ud_ah_free(ep, peer) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_AH_FREE_OP, (DAT_IB_ADDR_HANDLE*)(peer))

/* ---- An adapter's attributes without a full open. The handle is good only for the close ---- */

#define dat_ib_open_query(name, ia, ia_mask, ia_attr, provider_mask, provider_attr)                   \
  dat_extension_op(DAT_HANDLE_NULL, DAT_IB_OPEN_QUERY_OP, (DAT_NAME_PTR)(name), (DAT_IA_HANDLE*)(ia), \
                   (DAT_IA_ATTR_MASK)(ia_mask), (DAT_IA_ATTR*)(ia_attr),                              \
                   (DAT_PROVIDER_ATTR_MASK)(provider_mask), (DAT_PROVIDER_ATTR*)(provider_attr))
#define dat_ib_close_query(ia) dat_extension_op((DAT_HANDLE)(ia), DAT_IB_CLOSE_QUERY_OP)

/* ---- Names of codes ---- */

static __inline__ DAT_RETURN dat_strerror_extension(DAT_IB_RETURN code, const char** name) {
  const char* subtype;
  if (DAT_GET_TYPE(code) != DAT_IB_ERR) return dat_strerror(DAT_GET_TYPE(code), name, &subtype);
  *name = "DAT_IB_ERR";
  return DAT_SUCCESS;
}

static __inline__ DAT_RETURN dat_strerror_ext_status(DAT_IB_STATUS status, const char** name) {
  static const char* const names[] = {" ", "DAT_IB_OP_ERR", "DAT_IB_COLL_COMP_ERR"};
  const int known = (size_t)status < sizeof names / sizeof *names;
  *name = known ? names[status] : "not a DAT_IB_STATUS";
  return known ? DAT_SUCCESS : DAT_INVALID_PARAMETER;
}

#endif
