/* The calls that create endpoints, connect them, and listen for connection requests. Programs include
 * <dat2/udat.h> or <dat/udat.h>. The top of dat.h has the rules and errors that all calls share.
 *
 * Here an endpoint's states are named without DAT_EP_STATE_, and the events on its connect EVD without
 * DAT_CONNECTION_EVENT_. PASSIVE, TENTATIVE and ACTIVE are the three *_CONNECTION_PENDING states. A call
 * in a state that does not allow it returns DAT_INVALID_STATE. */
#ifndef _DAT_CONNECTION_CALLS_H_
#define _DAT_CONNECTION_CALLS_H_

#include <dat2/dat_error.h>
#include <dat2/dat_masks.h>
#include <dat2/dat_structures.h>
#include <dat2/dat_types.h>
#include <dat2/udat_config.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Endpoints ---- */

/* Creates an endpoint, in the state UNCONNECTED. Receives complete on recv_evd, and all other operations
 * (requests) on request_evd; both need DAT_EVD_DTO_FLAG. connect_evd needs DAT_EVD_CONNECTION_FLAG. One
 * EVD may serve several roles and endpoints. The zone and the EVDs may be DAT_HANDLE_NULL until
 * dat_ep_modify() sets them.
 * With a NULL `attr`, each queue holds 16 operations of up to 4 segments. The attributes max_message_size
 * and max_rdma_size are not enforced; only the adapter's limit is.
 * - DAT_INVALID_PARAMETER: an attribute is above the adapter's limit, or `attr` gives a queue an EVD but
 *   no depth, or a depth but no EVD. DAT 1.2 lowers a depth of up to 65,536 to the limit instead.
 * - DAT_INVALID_HANDLE: an EVD lacks the flag for its role.
 * - DAT_MODEL_NOT_SUPPORTED: the adapter lacks the service type, or `qos` is not DAT_QOS_BEST_EFFORT. */
DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR* attr,
                         DAT_EP_HANDLE* ep);

/* As dat_ep_create(), but each incoming message takes a buffer from `srq`, and dat_ep_post_recv() is
 * refused. The receive completes on this endpoint's recv_evd, which must not be DAT_HANDLE_NULL. When an
 * established connection ends, the asynchronous EVD also gets DAT_ASYNC_ERROR_EP_BROKEN for the endpoint,
 * even after an orderly disconnect. */
DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                                  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                                  const DAT_EP_ATTR* attr, DAT_EP_HANDLE* ep);

/* Reports the endpoint's state, addresses, zone, EVDs, SRQ and attributes, in any state. The two address
 * pointers lead into the endpoint: the next query overwrites what they point at, and dat_ep_free() frees
 * it. DAT 1.2 accepts any mask. */
DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* param);

/* Changes the fields that `mask` names to their values in *param: the zone, the three EVDs, and any
 * attribute but the service type. The endpoint must be UNCONNECTED or TENTATIVE; if it is RESERVED or
 * PASSIVE, all but the zone can change. Posted receives are kept.
 * DAT_INVALID_PARAMETER: the mask names another field, or an attribute is above the adapter's limit.
 * DAT_INVALID_STATE, also: posted receives do not fit the new settings or would change zone, or a datagram
 * endpoint is already in use. */
DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* param);

/* Reports the endpoint's state, and whether it has no outstanding receives and no outstanding requests. An
 * operation stops counting when it completes, even if its event is still queued. Polling request_idle is a
 * way to learn that suppressed requests are done. Each output may be NULL. */
DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle,
                             DAT_BOOLEAN* request_idle);

/* Gives the number of receive buffers that the endpoint holds and has not completed. With an SRQ, those
 * are the ones that it has taken for arriving messages. Buffers are used in order, so *span is the same
 * number. Each output may be NULL. */
DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT* buffers_held, DAT_COUNT* span);

/* Sets two limits on the number that dat_ep_recv_query() reports, in any state. DAT_WATERMARK_INFINITE
 * turns a limit off; 0 does not. Above soft_high, the asynchronous EVD gets one
 * DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR with the reason DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT, and no more
 * until the limit is set again. Above hard_high, an established connection ends as BROKEN. Both limits are
 * also checked during this call. */
DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft_high, DAT_COUNT hard_high);

/* Frees the endpoint. A connection ends as by an abrupt disconnect, except that this side gets neither a
 * connection event nor flushed completions. Events that are already queued stay, with a stale ep_handle.
 * Once the call has returned, the buffers of all its operations are the program's again.
 * DAT_INVALID_STATE: it is RESERVED, PASSIVE or TENTATIVE. Free the RSP, or answer the request, first. */
DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep);

/* ---- Connecting ---- */

/* Starts to connect to the listener on `qualifier` at `address`, whose port is ignored. The endpoint must
 * be UNCONNECTED, and have a zone and a connect EVD; it becomes ACTIVE. `timeout` covers the whole
 * attempt. The private data, of up to max_private_data_size bytes, is copied for the peer's
 * dat_cr_query(). `flags` may request or require multipath. One event follows:
 * - ESTABLISHED: the endpoint is CONNECTED. The event has the accept's private data.
 * - PEER_REJECTED: the peer called dat_cr_reject(). The event has the reject's private data.
 * - NON_PEER_REJECTED: nothing listens there (the call keeps trying for up to 250 ms), the listener's EVD
 *   is full, or the handshake failed.
 * - UNREACHABLE: there is no route, or the host did not answer in time.
 * - TIMED_OUT: the host answered, but its program neither accepted nor rejected in time.
 * After a failure the endpoint is DISCONNECTED, and its receives are flushed. An established connection
 * ends with one more event, DISCONNECTED or BROKEN. For datagram endpoints, see
 * <dat2/dat_ib_extensions.h>.
 * DAT_INVALID_PARAMETER: the qualifier or the timeout is 0, or there is too much private data.
 * DAT_INVALID_ADDRESS: the address is null, all zeros, or not of a kind that the adapter uses.
 * DAT_MODEL_NOT_SUPPORTED: `qos` is not DAT_QOS_BEST_EFFORT, or multipath is required and the adapter
 * lacks it. */
DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_size, DAT_PVOID private_data, DAT_QOS qos,
                          DAT_CONNECT_FLAGS flags);

/* As dat_ep_connect(), to the address and qualifier that connected_ep connected to, and with its multipath
 * flags. connected_ep should be the side that connected: for one that accepted, the remote qualifier is
 * only the peer's source port.
 * DAT_INVALID_STATE, also: connected_ep is not CONNECTED, or is a datagram endpoint. */
DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
                              DAT_COUNT private_size, DAT_PVOID private_data, DAT_QOS qos);

/* Ends a connection, or an attempt at one. With DAT_CLOSE_GRACEFUL_FLAG a CONNECTED endpoint first stays
 * DISCONNECT_PENDING until its posted requests have completed, though the call does not wait for that.
 * DAT_CLOSE_ABRUPT_FLAG ends it now, even from that state. Then the endpoint becomes DISCONNECTED, all
 * that is still posted completes with DAT_DTO_ERR_FLUSHED, and the event DISCONNECTED follows. A connected
 * peer gets the same event.
 * On a DISCONNECTED endpoint or a datagram endpoint the call succeeds and does nothing, so both sides may
 * disconnect at once. DAT_INVALID_STATE: the endpoint is UNCONNECTED, RESERVED, PASSIVE or TENTATIVE. */
DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags);

/* Makes a DISCONNECTED endpoint UNCONNECTED, so that it can connect or accept again. Its settings stay,
 * and so do events that are queued. On an UNCONNECTED endpoint it does nothing, and any other state gives
 * DAT_INVALID_STATE. */
DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep);

/* ---- Listening ---- */

/* Creates a public service point, which listens on `qualifier` at the adapter's address. Each request
 * arrives on `evd`, which needs DAT_EVD_CR_FLAG, as a DAT_CONNECTION_REQUEST_EVENT. Accept, reject or hand
 * off the cr_handle in it. The EVD's length is the backlog: further requesters get NON_PEER_REJECTED, and
 * the asynchronous EVD gets DAT_ASYNC_ERROR_EVD_OVERFLOW.
 * With DAT_PSP_CONSUMER_FLAG the program supplies the endpoint at the accept. With DAT_PSP_PROVIDER_FLAG
 * each request brings a new TENTATIVE endpoint: find it with dat_cr_query(), and give it a zone and EVDs
 * with dat_ep_modify() before accepting.
 * DAT_CONN_QUAL_IN_USE: the qualifier's port is taken. A qualifier above 65,535 is mapped to a port, so
 * two can collide. DAT_INVALID_PARAMETER: the qualifier is 0. */
DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE* psp);

/* As dat_psp_create(), on a free qualifier that the library chooses and stores in *qualifier. REDAT_PORTS
 * in the environment limits the choice.
 * DAT_CONN_QUAL_UNAVAILABLE: none is free. */
DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp);

/* Reports the service point's adapter, qualifier, EVD and flags. */
DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* param);

/* Stops listening, and frees the service point. Its connections go on, and requests that have already
 * arrived can still be answered. Later requesters get NON_PEER_REJECTED. */
DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp);

/* Creates a reserved service point: as dat_psp_create(), but for one request, which only `ep` can accept.
 * The endpoint must be UNCONNECTED. It becomes RESERVED, and PASSIVE when the DAT_CONNECTION_REQUEST_EVENT
 * arrives on `evd`. Later requesters get NON_PEER_REJECTED.
 * DAT_CONN_QUAL_IN_USE: the qualifier's port is taken. */
DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE* rsp);

/* Reports the service point's adapter, qualifier, EVD and reserved endpoint. */
DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* param);

/* Stops listening, and frees the service point. If no request has come, its endpoint is UNCONNECTED again.
 * Otherwise the request, or its connection, is not affected. */
DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp);

/* ---- Answering a connection request ---- */

/* Reports the requester's address, port and private data, and the endpoint that the request brings, or
 * DAT_HANDLE_NULL. The pointers are valid until the request is accepted, rejected or handed off. On verbs
 * the private data may be padded, and so longer than what was sent. */
DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* param);

/* Accepts the request on `ep`, which must be UNCONNECTED, and have a zone and a connect EVD. If the
 * request brings its own endpoint (from an RSP, or a PSP with DAT_PSP_PROVIDER_FLAG), `ep` must be
 * DAT_HANDLE_NULL. The private data goes to the requester's ESTABLISHED event; max_private_data_size bytes
 * always fit. Post the first receives before this call: iWARP requires that.
 * Success frees `cr`, and the endpoint is COMPLETION_PENDING. Its connect EVD then gets ESTABLISHED,
 * without private data, or ACCEPT_COMPLETION_ERROR if the requester has gone. After a failed call the
 * request can still be answered.
 * DAT_INVALID_PARAMETER: there is too much private data, or only one of the two sides is a datagram
 * endpoint. */
DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_size, DAT_PVOID private_data);

/* Passes the request to the same adapter's service point on `qualifier`, whose EVD gets a new request
 * event. Success frees `cr`, and releases an endpoint that it brought as dat_cr_reject() does. The
 * requester notices nothing.
 * DAT_INVALID_PARAMETER: no service point has that qualifier. DAT_INSUFFICIENT_RESOURCES: its EVD is full.
 * DAT_INVALID_STATE: it is an RSP that has had its request. After these the request can still be answered. */
DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier);

#if DAT_VERSION_MAJOR < 2

/* Refuses the request, and frees `cr`. The requester gets PEER_REJECTED. An RSP's endpoint is UNCONNECTED
 * again, and an endpoint that the provider made for the request is freed. */
DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr);

#else

/* Refuses the request, and frees `cr`. The requester gets PEER_REJECTED, with the private data. An RSP's
 * endpoint is UNCONNECTED again, and an endpoint that the provider made for the request is freed.
 * DAT_INVALID_PARAMETER: there is too much private data; max_private_data_size bytes always fit. */
DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_size, DAT_PVOID private_data);

/* ---- Connecting and listening by socket address, only in DAT 2.0 ---- */

/* As dat_ep_connect(), with the same states, events and errors, but the port in `address` is the
 * qualifier. It is the counterpart of dat_csp_create().
 * DAT_INVALID_PARAMETER, also: the port is 0. */
DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                 DAT_COUNT private_size, DAT_PVOID private_data);

/* Creates a common service point: as dat_psp_create() with DAT_PSP_CONSUMER_FLAG, but the port in
 * `address`, which must not be 0, is the qualifier. The host in `address` is the adapter's or the
 * wildcard; either way it listens at the adapter's address.
 * DAT_COMM_NOT_SUPPORTED: *comm is not the adapter's address family, SOCK_STREAM, and protocol 0 or
 * IPPROTO_TCP. DAT_INVALID_ADDRESS: the host is another. DAT_PORT_IN_USE: the port is taken. */
DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                          DAT_CSP_HANDLE* csp);

/* Reports the service point's adapter, communicator, address and EVD. The pointers are valid until it is
 * freed. */
DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* param);

/* Stops listening, and frees the service point. As with dat_psp_free(), its connections and the requests
 * that have already arrived are not affected. */
DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp);

#endif

#ifdef __cplusplus
}
#endif

#endif
