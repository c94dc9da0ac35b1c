/* The calls of DAT 2.0 and 1.2. Programs include <dat2/udat.h> or <dat/udat.h>. This file has the calls on
 * adapters and on any handle, and includes the others:
 *
 * - dat_memory_calls.h: protection zones (PZs), and local and remote memory regions (LMRs, RMRs)
 * - dat_event_calls.h: event dispatchers (EVDs) and consumer notification objects (CNOs)
 * - dat_connection_calls.h: endpoints, connecting, and listening
 * - dat_transfer_calls.h: sends, receives, RDMA, and shared receive queues (SRQs)
 *
 * The comments describe redat's provider. These rules hold for every call, and are not repeated:
 *
 * - It returns DAT_SUCCESS, or a code that packs a type and a subtype. The comments name types, so compare
 *   them with DAT_GET_TYPE(code). With REDAT_LOG=error in the environment, a failed call prints its
 *   reason.
 * - DAT_INVALID_HANDLE: a handle is null, freed, of the wrong kind or of another adapter, or was inherited
 *   through fork().
 * - DAT_INVALID_PARAMETER: a required pointer is null, a flag is unknown, or a number is out of range.
 * - DAT_INSUFFICIENT_RESOURCES: memory or descriptors ran out, or the adapter has its maximum of such
 *   objects.
 * - A query of an object fills its whole structure, whichever fields the mask names. A mask with unknown
 *   bits gives DAT_INVALID_PARAMETER.
 * - A timeout is in microseconds, or is DAT_TIMEOUT_INFINITE.
 * - Any thread may make any call at any time. */
#ifndef _DAT_H_
#define _DAT_H_

#include <dat2/dat_adapter.h>
#include <dat2/dat_connection_calls.h>
#include <dat2/dat_error.h>
#include <dat2/dat_event_calls.h>
#include <dat2/dat_events.h>
#include <dat2/dat_masks.h>
#include <dat2/dat_memory_calls.h>
#include <dat2/dat_objects.h>
#include <dat2/dat_structures.h>
#include <dat2/dat_transfer_calls.h>
#include <dat2/dat_types.h>
#include <dat2/udat_config.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Adapters ---- */

/* Lists the adapters: the lines of dat.conf for the program's DAT version, then redat's built-in adapters.
 * DAT 1.2 gets a shorter list, of adapters that do open. `list` is an array of `capacity` pointers to
 * structures that the caller supplies, and *count gets the number filled. A longer listing is cut short.
 * With a capacity of 0 the call returns DAT_INVALID_PARAMETER, but sets *count to the number of adapters. */
DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO** list);

/* Opens the adapter `name`, such as "redat-auto". REDAT_ADAPTER in the environment overrides the name.
 * Programs normally call dat_ia_open(), which supplies the last three arguments. On entry, *async_evd says
 * where the adapter's asynchronous events go:
 * - DAT_HANDLE_NULL: to a new EVD of async_evd_length (at least 1), whose handle is stored there. The
 *   close frees it.
 * - An EVD with DAT_EVD_ASYNC_FLAG, from another open adapter: to that EVD.
 * - DAT_EVD_ASYNC_EXISTS: to the EVD that an earlier open of this name made, if any. *async_evd becomes
 *   DAT_EVD_OUT_OF_SCOPE.
 * DAT_PROVIDER_NOT_FOUND: no such adapter for this API version, or its library does not load.
 * DAT_INVALID_ADDRESS: its interface or device is missing or down. In DAT 2.0, redat_open_failure() in
 * <dat2/redat.h> gives the reason in words. */
DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 api_major, DAT_UINT32 api_minor,
                        DAT_BOOLEAN thread_safe);

/* dat_ia_openv() with the API version of these headers, and with DAT_THREADSAFE. redat's adapters are
 * thread-safe whatever that flag says. */
#define dat_ia_open(name, async_evd_length, async_evd, ia) \
  dat_ia_openv(name, async_evd_length, async_evd, ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_THREADSAFE)

/* Reports the adapter's address and limits in *ia_attr, the provider's features in *provider_attr, and the
 * asynchronous EVD in *async_evd. Any mask but 0 fills the whole structure. async_evd may be NULL, and so
 * may a structure whose mask is 0. Pointers in the results stay valid until the close.
 * A peer can pass the address at ia_attr->ia_address_ptr to dat_ep_connect() as it is. */
DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                        DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR* provider_attr);

/* Closes the adapter. With DAT_CLOSE_GRACEFUL_FLAG it returns DAT_INVALID_STATE while any object that the
 * program created is left. DAT_CLOSE_ABRUPT_FLAG frees those objects and ends their connections; a thread
 * in dat_evd_wait() then gets DAT_ABORT. The call may wait about 2 s for a disconnect to reach a peer, and
 * as long for posted datagrams to leave.
 * A CNO's agent cannot close an adapter, and gets DAT_INVALID_STATE. */
DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags);

/* ---- Any handle ---- */

/* Stores 8 bytes of the program's own with the object, in place of the earlier ones. The library never
 * interprets them. A typical use is to get from the endpoint in an event to the program's own state. */
DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);

/* Gives what dat_set_consumer_context() last stored with the object, or zeros if it was never called. */
DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context);

/* Gives the kind of object that the handle names, such as DAT_HANDLE_TYPE_EP. It tells what the dat_handle
 * of an asynchronous event is, and so how to read that event's reason. */
DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type);

/* ---- Errors ---- */

/* Gives the names of a return code's type and subtype, such as "DAT_INVALID_HANDLE" and
 * "DAT_INVALID_HANDLE_EP", as static strings. A code without a subtype gives "". subtype_name may be NULL.
 * An unknown code returns DAT_INVALID_PARAMETER, but still sets the names to printable text. */
DAT_RETURN dat_strerror(DAT_RETURN code, const char** type_name, const char** subtype_name);

#if DAT_VERSION_MAJOR >= 2

/* ---- Extensions, only in DAT 2.0 ---- */

typedef int DAT_EXTENDED_OP;
#define DAT_OPEN_EXTENSION_BASE 0x1000  /* the operation takes an adapter's name and opens it */
#define DAT_CLOSE_EXTENSION_BASE 0x2000 /* the operation closes what such an operation opened */

/* Runs an operation of the provider's own on `handle`. The further arguments depend on `op`, and are not
 * type-checked, so use the macros of <dat2/dat_ib_extensions.h>, which describe each operation.
 * DAT_MODEL_NOT_SUPPORTED: the adapter lacks the feature. DAT_INVALID_PARAMETER: `op` is unknown.
 * DAT_NOT_IMPLEMENTED: the provider has no extensions, or the adapter's dat.conf line names one of uDAPL's
 * libraries and redat does not serve `op`. */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...);

#endif

#ifdef __cplusplus
}
#endif

#endif
