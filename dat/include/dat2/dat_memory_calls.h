/* The calls on protection zones and memory regions. Programs include <dat2/udat.h> or <dat/udat.h>. The
 * top of dat.h has the rules and errors that all calls share. */
#ifndef _DAT_MEMORY_CALLS_H_
#define _DAT_MEMORY_CALLS_H_

#include <dat2/dat_error.h>
#include <dat2/dat_masks.h>
#include <dat2/dat_structures.h>
#include <dat2/dat_types.h>
#include <dat2/udat_config.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Protection zones ---- */

/* Creates a protection zone. An endpoint, and its peer through it, can use only the LMRs and RMRs of the
 * endpoint's own zone. Most programs need just one. */
DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz);

/* Reports the adapter that the zone belongs to. */
DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* param);

/* Frees the zone, and the datagram address handles that are left in it. DAT_INVALID_STATE: an endpoint,
 * LMR, RMR or SRQ still uses it. */
DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz);

/* ---- Local memory regions ---- */

#if DAT_VERSION_MAJOR < 2

/* Registers memory in the zone `pz`. Every buffer of a transfer must lie in such a region. The arguments,
 * results and errors are those of the DAT 2.0 form below, but there is no va_type: segments always name
 * the memory by its virtual address. */
DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
                          DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE* lmr,
                          DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context,
                          DAT_VLEN* registered_length, DAT_VADDR* registered_address);

#else

/* Registers memory in the zone `pz`. Every buffer of a transfer must lie in such a region. `type` says
 * what `region` holds:
 * - DAT_MEM_TYPE_VIRTUAL: for_va, the address of `length` bytes.
 * - DAT_MEM_TYPE_LMR: for_lmr_handle, an LMR whose memory is registered again. `length` is ignored.
 * - DAT_MEM_TYPE_SHARED_VIRTUAL: for_shared_memory, an address and an id of DAT_LMR_COOKIE_SIZE bytes.
 * Receives and RDMA reads into the region need DAT_MEM_PRIV_LOCAL_WRITE_FLAG, and a peer's RDMA needs a
 * REMOTE flag. With va_type DAT_VA_TYPE_ZB, segments name the first byte as 0 and not by its address.
 * *lmr_context is the memory key for local segments. *rmr_context is the one to give a peer, and is of use
 * only with a remote privilege. The registered range is exactly the one asked for. Every output after
 * `lmr` may be NULL.
 * DAT_LENGTH_ERROR: the length is 0. DAT_INVALID_PARAMETER: the address is null, the region is too long,
 * or on shm and TCP part of it cannot be read. DAT_INSUFFICIENT_RESOURCES: a device cannot pin it; see
 * ulimit -l. DAT_MODEL_NOT_SUPPORTED: the adapter has no zero-based addresses. */
DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
                          DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type,
                          DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context,
                          DAT_VLEN* registered_length, DAT_VADDR* registered_address);

#endif

/* Reports what the region was created with, and its two memory keys. */
DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* param);

/* Makes the program's stores to `count` segments visible to a peer's later RDMA reads. Memory is coherent
 * on every adapter of redat's, so the call is never needed, and only checks its arguments.
 * DAT_INVALID_PARAMETER: a segment lies in no LMR of the adapter. */
DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count);

/* Makes a peer's finished RDMA writes to `count` segments visible to the program. As with
 * dat_lmr_sync_rdma_read(), redat never needs it. It does not wait for writes that are under way.
 * DAT_INVALID_PARAMETER: a segment lies in no LMR of the adapter. */
DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count);

/* Deregisters the region, and revokes its memory keys. Call it before unmapping the memory. Once it has
 * returned, no transfer writes there, so it may wait for a shm peer's copy to end. Posted operations do
 * not prevent it, but one that then needs the region fails and breaks its connection.
 * DAT_INVALID_STATE: an RMR is still bound to the region. */
DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr);

/* ---- Remote memory regions ---- */

/* Creates an RMR: a window that dat_rmr_bind() can open on part of an LMR. It starts unbound. Once it is
 * bound, the peer of any endpoint in the zone can use its memory key.
 * On a device that has only windows of type 2, just the peer of the endpoint that bound it can.
 * DAT_MODEL_NOT_SUPPORTED: the device has no memory windows, and so max_rmrs is 0. */
DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr);

#if DAT_VERSION_MAJOR < 2

/* Opens `range` to peers under a new memory key, and revokes the RMR's old key. The arguments, completion
 * and errors are those of the DAT 2.0 form below, except that range->lmr_context alone names the LMR and
 * that there is no va_type. */
DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, const DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
                        DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                        DAT_RMR_CONTEXT* context);

#else

/* As dat_rmr_create(), but only the peer of the endpoint that binds the RMR can use its memory key. That
 * peer can also revoke the key, with dat_ep_post_send_with_invalidate().
 * DAT_MODEL_NOT_SUPPORTED: the provider's rmr_scope_supported is not DAT_RMR_SCOPE_ANY. */
DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr);

/* Opens `range`, a part of `lmr`, to peers with the given remote privileges, and revokes the RMR's old
 * memory key. *context gets the new key at once. With va_type DAT_VA_TYPE_ZB, peers name the range's first
 * byte as 0. A range of length 0 only revokes; `lmr` is then ignored, and `context` may be NULL.
 * The bind is a request on `ep`, with the states, flags and errors that dat_transfer_calls.h gives for
 * requests. It completes on the request EVD as a DAT_RMR_BIND_COMPLETION_EVENT with `cookie`.
 * DAT_PROTECTION_VIOLATION: the RMR, the LMR and the endpoint are not all in one zone.
 * DAT_PRIVILEGES_VIOLATION: remote reads need an LMR with LOCAL_READ, and remote writes and atomics one
 * with LOCAL_WRITE. DAT_INVALID_PARAMETER: the range lies outside the LMR. */
DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* range,
                        DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                        DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* context);

#endif

/* Reports the RMR's zone, and the range, privileges and memory key of its latest bind. Those three are
 * zeros while it is unbound. */
DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* param);

/* Frees the RMR. If it is bound, this revokes its memory key and lets its LMR be freed. No event follows. */
DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr);

#ifdef __cplusplus
}
#endif

#endif
