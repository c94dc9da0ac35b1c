/* For providers: call a slot of the table behind a provider's handle h, unchecked. The other arguments are
 * those of the public call. The IA handle that a program holds is the registry's, and will not do. */
#ifndef _UDAT_REDIRECTION_H_
#define _UDAT_REDIRECTION_H_

#include <dat2/dat_redirection.h>

#define DAT_SLOT_(h, call) (DAT_HANDLE_TO_PROVIDER(h)->call##_func)

/* See dat_cno_create() in dat_event_calls.h. */
#define DAT_CNO_CREATE(h, a, b) DAT_SLOT_(h, cno_create)(h, a, b)
/* See dat_cno_free() in dat_event_calls.h. */
#define DAT_CNO_FREE(h) DAT_SLOT_(h, cno_free)(h)
/* See dat_cno_modify_agent() in dat_event_calls.h. */
#define DAT_CNO_MODIFY_AGENT(h, a) DAT_SLOT_(h, cno_modify_agent)(h, a)
/* See dat_cno_query() in dat_event_calls.h. */
#define DAT_CNO_QUERY(h, a, b) DAT_SLOT_(h, cno_query)(h, a, b)
/* See dat_cno_wait() in dat_event_calls.h. */
#define DAT_CNO_WAIT(h, a, b) DAT_SLOT_(h, cno_wait)(h, a, b)
/* See dat_cr_accept() in dat_connection_calls.h. */
#define DAT_CR_ACCEPT(h, a, b, c) DAT_SLOT_(h, cr_accept)(h, a, b, c)
/* See dat_cr_handoff() in dat_connection_calls.h. */
#define DAT_CR_HANDOFF(h, a) DAT_SLOT_(h, cr_handoff)(h, a)
/* See dat_cr_query() in dat_connection_calls.h. */
#define DAT_CR_QUERY(h, a, b) DAT_SLOT_(h, cr_query)(h, a, b)
/* See dat_ep_connect() in dat_connection_calls.h. */
#define DAT_EP_CONNECT(h, a, b, c, d, e, f, g) DAT_SLOT_(h, ep_connect)(h, a, b, c, d, e, f, g)
/* See dat_ep_create() in dat_connection_calls.h. */
#define DAT_EP_CREATE(h, a, b, c, d, e, f) DAT_SLOT_(h, ep_create)(h, a, b, c, d, e, f)
/* See dat_ep_create_with_srq() in dat_connection_calls.h. */
#define DAT_EP_CREATE_WITH_SRQ(h, a, b, c, d, e, f, g) \
  DAT_SLOT_(h, ep_create_with_srq)(h, a, b, c, d, e, f, g)
/* See dat_ep_disconnect() in dat_connection_calls.h. */
#define DAT_EP_DISCONNECT(h, a) DAT_SLOT_(h, ep_disconnect)(h, a)
/* See dat_ep_dup_connect() in dat_connection_calls.h. */
#define DAT_EP_DUP_CONNECT(h, a, b, c, d, e) DAT_SLOT_(h, ep_dup_connect)(h, a, b, c, d, e)
/* See dat_ep_free() in dat_connection_calls.h. */
#define DAT_EP_FREE(h) DAT_SLOT_(h, ep_free)(h)
/* See dat_ep_get_status() in dat_connection_calls.h. */
#define DAT_EP_GET_STATUS(h, a, b, c) DAT_SLOT_(h, ep_get_status)(h, a, b, c)
/* See dat_ep_modify() in dat_connection_calls.h. */
#define DAT_EP_MODIFY(h, a, b) DAT_SLOT_(h, ep_modify)(h, a, b)
/* See dat_ep_post_rdma_read() in dat_transfer_calls.h. */
#define DAT_EP_POST_RDMA_READ(h, a, b, c, d, e) DAT_SLOT_(h, ep_post_rdma_read)(h, a, b, c, d, e)
/* See dat_ep_post_rdma_write() in dat_transfer_calls.h. */
#define DAT_EP_POST_RDMA_WRITE(h, a, b, c, d, e) DAT_SLOT_(h, ep_post_rdma_write)(h, a, b, c, d, e)
/* See dat_ep_post_recv() in dat_transfer_calls.h. */
#define DAT_EP_POST_RECV(h, a, b, c, d) DAT_SLOT_(h, ep_post_recv)(h, a, b, c, d)
/* See dat_ep_post_send() in dat_transfer_calls.h. */
#define DAT_EP_POST_SEND(h, a, b, c, d) DAT_SLOT_(h, ep_post_send)(h, a, b, c, d)
/* See dat_ep_query() in dat_connection_calls.h. */
#define DAT_EP_QUERY(h, a, b) DAT_SLOT_(h, ep_query)(h, a, b)
/* See dat_ep_recv_query() in dat_connection_calls.h. */
#define DAT_EP_RECV_QUERY(h, a, b) DAT_SLOT_(h, ep_recv_query)(h, a, b)
/* See dat_ep_reset() in dat_connection_calls.h. */
#define DAT_EP_RESET(h) DAT_SLOT_(h, ep_reset)(h)
/* See dat_ep_set_watermark() in dat_connection_calls.h. */
#define DAT_EP_SET_WATERMARK(h, a, b) DAT_SLOT_(h, ep_set_watermark)(h, a, b)
/* See dat_evd_clear_unwaitable() in dat_event_calls.h. */
#define DAT_EVD_CLEAR_UNWAITABLE(h) DAT_SLOT_(h, evd_clear_unwaitable)(h)
/* See dat_evd_create() in dat_event_calls.h. */
#define DAT_EVD_CREATE(h, a, b, c, d) DAT_SLOT_(h, evd_create)(h, a, b, c, d)
/* See dat_evd_dequeue() in dat_event_calls.h. */
#define DAT_EVD_DEQUEUE(h, a) DAT_SLOT_(h, evd_dequeue)(h, a)
/* See dat_evd_disable() in dat_event_calls.h. */
#define DAT_EVD_DISABLE(h) DAT_SLOT_(h, evd_disable)(h)
/* See dat_evd_enable() in dat_event_calls.h. */
#define DAT_EVD_ENABLE(h) DAT_SLOT_(h, evd_enable)(h)
/* See dat_evd_free() in dat_event_calls.h. */
#define DAT_EVD_FREE(h) DAT_SLOT_(h, evd_free)(h)
/* See dat_evd_modify_cno() in dat_event_calls.h. */
#define DAT_EVD_MODIFY_CNO(h, a) DAT_SLOT_(h, evd_modify_cno)(h, a)
/* See dat_evd_post_se() in dat_event_calls.h. */
#define DAT_EVD_POST_SE(h, a) DAT_SLOT_(h, evd_post_se)(h, a)
/* See dat_evd_query() in dat_event_calls.h. */
#define DAT_EVD_QUERY(h, a, b) DAT_SLOT_(h, evd_query)(h, a, b)
/* See dat_evd_resize() in dat_event_calls.h. */
#define DAT_EVD_RESIZE(h, a) DAT_SLOT_(h, evd_resize)(h, a)
/* See dat_evd_set_unwaitable() in dat_event_calls.h. */
#define DAT_EVD_SET_UNWAITABLE(h) DAT_SLOT_(h, evd_set_unwaitable)(h)
/* See dat_evd_wait() in dat_event_calls.h. */
#define DAT_EVD_WAIT(h, a, b, c, d) DAT_SLOT_(h, evd_wait)(h, a, b, c, d)
/* See dat_get_consumer_context() in dat.h. */
#define DAT_GET_CONSUMER_CONTEXT(h, a) DAT_SLOT_(h, get_consumer_context)(h, a)
/* See dat_get_handle_type() in dat.h. */
#define DAT_GET_HANDLE_TYPE(h, a) DAT_SLOT_(h, get_handle_type)(h, a)
/* See dat_ia_query() in dat.h. */
#define DAT_IA_QUERY(h, a, b, c, d, e) DAT_SLOT_(h, ia_query)(h, a, b, c, d, e)
/* See dat_lmr_free() in dat_memory_calls.h. */
#define DAT_LMR_FREE(h) DAT_SLOT_(h, lmr_free)(h)
/* See dat_lmr_query() in dat_memory_calls.h. */
#define DAT_LMR_QUERY(h, a, b) DAT_SLOT_(h, lmr_query)(h, a, b)
/* See dat_lmr_sync_rdma_read() in dat_memory_calls.h. */
#define DAT_LMR_SYNC_RDMA_READ(h, a, b) DAT_SLOT_(h, lmr_sync_rdma_read)(h, a, b)
/* See dat_lmr_sync_rdma_write() in dat_memory_calls.h. */
#define DAT_LMR_SYNC_RDMA_WRITE(h, a, b) DAT_SLOT_(h, lmr_sync_rdma_write)(h, a, b)
/* See dat_psp_create() in dat_connection_calls.h. */
#define DAT_PSP_CREATE(h, a, b, c, d) DAT_SLOT_(h, psp_create)(h, a, b, c, d)
/* See dat_psp_create_any() in dat_connection_calls.h. */
#define DAT_PSP_CREATE_ANY(h, a, b, c, d) DAT_SLOT_(h, psp_create_any)(h, a, b, c, d)
/* See dat_psp_free() in dat_connection_calls.h. */
#define DAT_PSP_FREE(h) DAT_SLOT_(h, psp_free)(h)
/* See dat_psp_query() in dat_connection_calls.h. */
#define DAT_PSP_QUERY(h, a, b) DAT_SLOT_(h, psp_query)(h, a, b)
/* See dat_pz_create() in dat_memory_calls.h. */
#define DAT_PZ_CREATE(h, a) DAT_SLOT_(h, pz_create)(h, a)
/* See dat_pz_free() in dat_memory_calls.h. */
#define DAT_PZ_FREE(h) DAT_SLOT_(h, pz_free)(h)
/* See dat_pz_query() in dat_memory_calls.h. */
#define DAT_PZ_QUERY(h, a, b) DAT_SLOT_(h, pz_query)(h, a, b)
/* See dat_rmr_create() in dat_memory_calls.h. */
#define DAT_RMR_CREATE(h, a) DAT_SLOT_(h, rmr_create)(h, a)
/* See dat_rmr_free() in dat_memory_calls.h. */
#define DAT_RMR_FREE(h) DAT_SLOT_(h, rmr_free)(h)
/* See dat_rmr_query() in dat_memory_calls.h. */
#define DAT_RMR_QUERY(h, a, b) DAT_SLOT_(h, rmr_query)(h, a, b)
/* See dat_rsp_create() in dat_connection_calls.h. */
#define DAT_RSP_CREATE(h, a, b, c, d) DAT_SLOT_(h, rsp_create)(h, a, b, c, d)
/* See dat_rsp_free() in dat_connection_calls.h. */
#define DAT_RSP_FREE(h) DAT_SLOT_(h, rsp_free)(h)
/* See dat_rsp_query() in dat_connection_calls.h. */
#define DAT_RSP_QUERY(h, a, b) DAT_SLOT_(h, rsp_query)(h, a, b)
/* See dat_set_consumer_context() in dat.h. */
#define DAT_SET_CONSUMER_CONTEXT(h, a) DAT_SLOT_(h, set_consumer_context)(h, a)
/* See dat_srq_create() in dat_transfer_calls.h. */
#define DAT_SRQ_CREATE(h, a, b, c) DAT_SLOT_(h, srq_create)(h, a, b, c)
/* See dat_srq_free() in dat_transfer_calls.h. */
#define DAT_SRQ_FREE(h) DAT_SLOT_(h, srq_free)(h)
/* See dat_srq_post_recv() in dat_transfer_calls.h. */
#define DAT_SRQ_POST_RECV(h, a, b, c) DAT_SLOT_(h, srq_post_recv)(h, a, b, c)
/* See dat_srq_query() in dat_transfer_calls.h. */
#define DAT_SRQ_QUERY(h, a, b) DAT_SLOT_(h, srq_query)(h, a, b)
/* See dat_srq_resize() in dat_transfer_calls.h. */
#define DAT_SRQ_RESIZE(h, a) DAT_SLOT_(h, srq_resize)(h, a)
/* See dat_srq_set_lw() in dat_transfer_calls.h. */
#define DAT_SRQ_SET_LW(h, a) DAT_SLOT_(h, srq_set_lw)(h, a)

#if DAT_VERSION_MAJOR >= 2
/* See dat_cno_fd_create() in dat_event_calls.h. */
#define DAT_CNO_FD_CREATE(h, a, b) DAT_SLOT_(h, cno_fd_create)(h, a, b)
/* See dat_cno_trigger() in dat_event_calls.h. */
#define DAT_CNO_TRIGGER(h, a) DAT_SLOT_(h, cno_trigger)(h, a)
/* See dat_cr_reject() in dat_connection_calls.h. */
#define DAT_CR_REJECT(h, a, b) DAT_SLOT_(h, cr_reject)(h, a, b)
/* See dat_csp_create() in dat_connection_calls.h. */
#define DAT_CSP_CREATE(h, a, b, c, d) DAT_SLOT_(h, csp_create)(h, a, b, c, d)
/* See dat_csp_free() in dat_connection_calls.h. */
#define DAT_CSP_FREE(h) DAT_SLOT_(h, csp_free)(h)
/* See dat_csp_query() in dat_connection_calls.h. */
#define DAT_CSP_QUERY(h, a, b) DAT_SLOT_(h, csp_query)(h, a, b)
/* See dat_ep_common_connect() in dat_connection_calls.h. */
#define DAT_EP_COMMON_CONNECT(h, a, b, c, d) DAT_SLOT_(h, ep_common_connect)(h, a, b, c, d)
/* See dat_ep_post_rdma_read_to_rmr() in dat_transfer_calls.h. */
#define DAT_EP_POST_RDMA_READ_TO_RMR(h, a, b, c, d) DAT_SLOT_(h, ep_post_rdma_read_to_rmr)(h, a, b, c, d)
/* See dat_ep_post_send_with_invalidate() in dat_transfer_calls.h. */
#define DAT_EP_POST_SEND_WITH_INVALIDATE(h, a, b, c, d, e, f) \
  DAT_SLOT_(h, ep_post_send_with_invalidate)(h, a, b, c, d, e, f)
/* See dat_lmr_create() in dat_memory_calls.h. */
#define DAT_LMR_CREATE(h, a, b, c, d, e, f, g, i, j, k, l) \
  DAT_SLOT_(h, lmr_create)(h, a, b, c, d, e, f, g, i, j, k, l)
/* See dat_rmr_bind() in dat_memory_calls.h. */
#define DAT_RMR_BIND(h, a, b, c, d, e, f, g, i) DAT_SLOT_(h, rmr_bind)(h, a, b, c, d, e, f, g, i)
/* See dat_rmr_create_for_ep() in dat_memory_calls.h. */
#define DAT_RMR_CREATE_FOR_EP(h, a) DAT_SLOT_(h, rmr_create_for_ep)(h, a)
/* dat_extension_op(), with the operation's arguments in the va_list b. */
#define DAT_HANDLE_EXTENDEDOP(h, a, b) DAT_SLOT_(h, handle_extendedop)(h, a, b)
/* Sets *b to whether the adapter named a is h's high-availability partner. */
#define DAT_IA_HA_RELATED(h, a, b) DAT_SLOT_(h, ia_ha_related)(h, a, b)
#else
/* See dat_cr_reject() in dat_connection_calls.h. */
#define DAT_CR_REJECT(h) DAT_SLOT_(h, cr_reject)(h)
/* See dat_lmr_create() in dat_memory_calls.h. */
#define DAT_LMR_CREATE(h, a, b, c, d, e, f, g, i, j, k) \
  DAT_SLOT_(h, lmr_create)(h, a, b, c, d, e, f, g, i, j, k)
/* See dat_rmr_bind() in dat_memory_calls.h. */
#define DAT_RMR_BIND(h, a, b, c, d, e, f) DAT_SLOT_(h, rmr_bind)(h, a, b, c, d, e, f)
#endif

#endif
