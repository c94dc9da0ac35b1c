/* The calls that post sends, receives and RDMA, and those on shared receive queues. Programs include
 * <dat2/udat.h> or <dat/udat.h>. The top of dat.h has the rules and errors that all calls share.
 *
 * A post returns at once. If it fails, nothing was posted and the connection goes on. Otherwise the
 * operation completes once, in the order of its queue, as a DAT_DTO_COMPLETION_EVENT with its status, its
 * length and `cookie`: 8 bytes of the program's own. Its buffers belong to the library until then. A
 * status other than DAT_DTO_SUCCESS means that the connection has ended, and the operations behind it
 * complete with DAT_DTO_ERR_FLUSHED. Only on a datagram endpoint does an operation fail alone.
 *
 * `segments` is an array of `count` local buffers, each with the lmr_context of the LMR that holds it.
 * They are used in order, and the array itself can be reused at once. With a count of 0 it may be NULL.
 *
 * A request is any operation but a receive, and completes on the endpoint's request EVD. It needs a
 * CONNECTED endpoint; on a DISCONNECTED one the post succeeds, and is flushed at once. Its `flags` are
 * DAT_COMPLETION_DEFAULT_FLAG, or any of these DAT_COMPLETION_*_FLAG:
 * - SUPPRESS: there is no event if it succeeds.
 * - UNSIGNALLED: a successful completion is queued, but wakes no waiter and triggers no CNO. The
 *   endpoint's request_completion_flags must have this flag too.
 * - SOLICITED_WAIT: the message wakes a peer whose recv_completion_flags ask to be woken only by such
 *   messages.
 * - BARRIER_FENCE: it starts only after the earlier RDMA reads and atomics have finished.
 *
 * Any post can return:
 * - DAT_INSUFFICIENT_RESOURCES: the queue is full. Post again once an operation has completed.
 * - DAT_INVALID_STATE: the endpoint's state or service type does not allow it, or it has no EVD for it.
 * - DAT_INVALID_PARAMETER: there are too many segments, one lies outside its LMR, or a flag is not
 *   allowed.
 * - DAT_PRIVILEGES_VIOLATION: a segment's context names no LMR, or the operation stores into an LMR
 *   without DAT_MEM_PRIV_LOCAL_WRITE_FLAG. Sending from an LMR needs no privilege.
 * - DAT_PROTECTION_VIOLATION: a segment's LMR is in another protection zone.
 * - DAT_LENGTH_ERROR: a request is longer than the adapter's max_message_size, or a receive is 4 GiB or
 *   more. */
#ifndef _DAT_TRANSFER_CALLS_H_
#define _DAT_TRANSFER_CALLS_H_

#include <dat2/dat_error.h>
#include <dat2/dat_masks.h>
#include <dat2/dat_structures.h>
#include <dat2/dat_types.h>
#include <dat2/udat_config.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sends, receives and RDMA ---- */

/* Posts a buffer for one incoming message. Each message fills the oldest receive, which completes on the
 * receive EVD with the message's length. A longer message fails it with DAT_DTO_ERR_LOCAL_LENGTH, and
 * breaks the connection.
 * Receives may be posted in any state, also before connecting; on a DISCONNECTED endpoint they are flushed
 * at once. They cannot be suppressed or fenced, and UNSIGNALLED needs that flag in the endpoint's
 * recv_completion_flags.
 * DAT_INVALID_STATE, also: the endpoint takes its receives from an SRQ. */
DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* Sends the segments as one message, into the peer's oldest receive. The message arrives after all earlier
 * RDMA writes, and completes only once it is in the peer's memory. If the peer has posted no receive, it
 * waits for one, and later requests wait behind it. On iWARP the receive must be there already, and a
 * completion does not prove that the message arrived.
 * If the receive is too short, the status is DAT_DTO_ERR_REMOTE_RESPONDER. */
DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* Writes the segments to the peer's memory, at the address and memory key in *remote. The local segments
 * give the length, and remote->segment_length is ignored. The peer needs no receive, and gets no event.
 * The last 8 bytes land last, so it may spin on them.
 * The status is DAT_DTO_ERR_REMOTE_ACCESS if the key, the range or the zone is wrong, or the key lacks
 * DAT_MEM_PRIV_REMOTE_WRITE_FLAG. */
DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags);

/* Reads the peer's memory, at the address and memory key in *remote, into the segments. The local segments
 * give the length, and remote->segment_length is ignored. The peer gets no event. A later request can
 * overtake the read, unless that request has BARRIER_FENCE.
 * The status is DAT_DTO_ERR_REMOTE_ACCESS if the key, the range or the zone is wrong, or the key lacks
 * DAT_MEM_PRIV_REMOTE_READ_FLAG. */
DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags);

#if DAT_VERSION_MAJOR >= 2

/* As dat_ep_post_send(). If `invalidate` is true, the message also revokes peer_context: the memory key of
 * an RMR that the peer made with dat_rmr_create_for_ep() and bound on this connection. The peer's receive
 * then completes with the operation DAT_DTO_RECEIVE_WITH_INVALIDATE, and that key in rmr_context. Any
 * other key breaks the connection.
 * DAT_MODEL_NOT_SUPPORTED: the adapter has no such RMRs. */
DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                            DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT peer_context);

/* As dat_ep_post_rdma_read() with one segment, but *local names the destination as a peer would: by the
 * rmr_context of one of this adapter's LMRs or bound RMRs.
 * DAT_PRIVILEGES_VIOLATION, also: that key is unknown, or lacks DAT_MEM_PRIV_REMOTE_WRITE_FLAG.
 * DAT_INVALID_PARAMETER, also: the destination lies outside what the key covers. */
DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                        const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags);

#endif

/* ---- Shared receive queues ---- */

/* Creates a queue of receives for the endpoints of dat_ep_create_with_srq() to share. Its buffers must lie
 * in LMRs of `pz`. *attr gives its depth, the most segments of a receive, and a low watermark, which is
 * set as by dat_srq_set_lw() but is first checked when a buffer is taken.
 * DAT_INVALID_PARAMETER: the depth is not from 1 to max_recv_per_srq, there are too many segments, or the
 * watermark is above the depth. DAT_MODEL_NOT_SUPPORTED: the device has no SRQs. */
DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR* attr, DAT_SRQ_HANDLE* srq);

/* Adds a buffer for the next message on any of the SRQ's endpoints. It completes as for
 * dat_ep_post_recv(), on the receive EVD of the endpoint that took it, and with that endpoint in
 * ep_handle. A connection that ends flushes only the buffers that it had taken. The errors for segments
 * are those of any post.
 * DAT_INSUFFICIENT_RESOURCES: the SRQ already holds its depth in buffers. */
DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie);

/* Asks for one event when fewer than low_watermark buffers are left in the SRQ, which may be at once. The
 * asynchronous EVD gets DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, with the SRQ's handle and the reason
 * DAT_SRQ_LOW_WATERMARK_EVENT. Call again for another event. A watermark of 0 asks for none.
 * DAT_INVALID_PARAMETER: the watermark is negative, or above the SRQ's depth. */
DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark);

/* Changes the SRQ's depth, and keeps its buffers.
 * DAT_INVALID_STATE: the new depth is below outstanding_dto_count, or is not above the low watermark.
 * DAT_INVALID_PARAMETER: it is not from 1 to max_recv_per_srq. */
DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos);

/* Reports the SRQ's settings and two counts. available_dto_count is the buffers that no endpoint has
 * taken. outstanding_dto_count adds those that were taken, and whose completions the program has not yet
 * dequeued. */
DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* param);

/* Frees the SRQ. Buffers that are still in it get no completion, and are the program's again.
 * DAT_INVALID_STATE: an endpoint still uses it. */
DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq);

#ifdef __cplusplus
}
#endif

#endif
