/* The calls that deliver events: EVDs queue them, and a CNO is one wait for several EVDs. Programs include
 * <dat2/udat.h> or <dat/udat.h>. The top of dat.h has the rules and errors that all calls share. */
#ifndef _DAT_EVENT_CALLS_H_
#define _DAT_EVENT_CALLS_H_

#include <dat2/dat_error.h>
#include <dat2/dat_masks.h>
#include <dat2/dat_structures.h>
#include <dat2/dat_types.h>
#include <dat2/udat_config.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Event dispatchers ---- */

/* Creates an event queue. `streams` is any non-empty set of DAT_EVD_*_FLAG, and says which kinds of event
 * it may be given. `cno` is a CNO for its events to trigger, or DAT_HANDLE_NULL.
 * min_length, at least 1, limits unread connection requests, software events and a wait's threshold. For
 * other events the queue grows. Only beyond max_evd_qlen, or without memory, is one lost, and the
 * asynchronous EVD then gets DAT_ASYNC_ERROR_EVD_OVERFLOW.
 * DAT_INSUFFICIENT_RESOURCES: min_length is above max_evd_qlen. */
DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS streams,
                          DAT_EVD_HANDLE* evd);

/* Takes the oldest event without blocking. If there is none it polls the connections once, so calling it
 * in a loop gives the lowest latency.
 * DAT_QUEUE_EMPTY: there is no event. This code comes without DAT_CLASS_ERROR, so it can be compared
 * directly. DAT_INVALID_STATE: another thread is in dat_evd_wait() on this EVD. */
DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event);

/* Blocks until `threshold` events are queued, and then takes only the oldest. *remaining gets the number
 * still queued, also after a timeout. The threshold is from 1 to the EVD's length, and a timeout of 0 only
 * polls. While a thread waits, the EVD does not trigger its CNO. The sleep is a cancellation point.
 * - DAT_TIMEOUT_EXPIRED, or DAT_INTERRUPTED_CALL after a signal handler: no event was taken.
 * - DAT_ABORT: the EVD was freed, or its adapter closed, during the wait.
 * - DAT_INVALID_STATE: another thread is waiting; the EVD is unwaitable; or the threshold is above 1, and
 *   an endpoint of this EVD was created for unsignalled or solicited completions. */
DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                        DAT_COUNT* remaining);

/* Queues an event of the program's own, for example to wake a waiting thread. event->event_number must be
 * DAT_SOFTWARE_EVENT, and only the pointer in its software_event_data is copied.
 * DAT_QUEUE_FULL: the EVD already holds its length in events. DAT_INVALID_PARAMETER: the event has another
 * number, or the EVD lacks DAT_EVD_SOFTWARE_FLAG. */
DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event);

/* Changes the EVD's length, up or down, and keeps its events. The EVD may be in use.
 * DAT_INVALID_STATE: more than min_length events are queued. DAT_INSUFFICIENT_RESOURCES: min_length is
 * above max_evd_qlen. */
DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_length);

/* Makes the current dat_evd_wait(), if any, and all later ones return DAT_INVALID_STATE. It is the way to
 * release a waiting thread at shutdown. Events still queue, and dat_evd_dequeue() still works. */
DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd);

/* Allows dat_evd_wait() again, as on a new EVD. A wait that dat_evd_set_unwaitable() has ended still
 * fails. */
DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd);

/* Attaches the EVD to `cno` in place of its current CNO. DAT_HANDLE_NULL only detaches it. Events that are
 * already queued do not trigger the new CNO, so drain the EVD afterwards. */
DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno);

/* Stops the EVD from triggering its CNO. Events still queue, and waits and dequeues on the EVD itself work
 * as before. */
DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd);

/* Lets the EVD trigger its CNO again, as a new EVD does. Events that came while it was disabled trigger
 * nothing, so drain the EVD afterwards. */
DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd);

/* Reports the EVD's length, streams and CNO, and whether it is enabled and waitable. The length is the one
 * that the program last asked for, even if the queue has grown since. */
DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* param);

/* Frees the EVD, with any events that it holds. A thread that waits on it gets DAT_ABORT.
 * DAT_INVALID_STATE: an endpoint or a service point uses it, or it is an open adapter's asynchronous EVD. */
DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd);

/* ---- Consumer notification objects ---- */

/* An event triggers its EVD's CNO, unless the EVD is disabled, a thread waits on that EVD, or the event is
 * an unsignalled or unsolicited completion. Triggers merge until one is taken, and events that are already
 * queued cause no new one. So after each trigger, drain all of the CNO's EVDs. */

/* Creates a CNO, to which dat_evd_create() and dat_evd_modify_cno() attach EVDs. `agent` is a callback, or
 * DAT_OS_WAIT_PROXY_AGENT_NULL. It runs once, at the next trigger, on a thread of the library's, and gets
 * its instance_data and the EVD. It may make any DAT call but dat_ia_close(). */
DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno);

/* Blocks until the CNO is triggered, and takes the trigger but no event. *evd gets the EVD that triggered
 * it last. If the CNO loses its last EVD or the adapter closes, the call returns DAT_SUCCESS with *evd set
 * to DAT_HANDLE_NULL. Several threads may wait, and a trigger wakes one.
 * DAT_QUEUE_EMPTY, not DAT_TIMEOUT_EXPIRED: the timeout passed. DAT_INTERRUPTED_CALL: a signal handler
 * ran. */
DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd);

/* Sets the agent for the next trigger, or removes it with DAT_OS_WAIT_PROXY_AGENT_NULL. An agent runs only
 * once, so one that wants to run again sets itself anew, and then drains the EVDs. After the call has
 * returned, a different agent that it replaced no longer starts, but may still be running. */
DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent);

/* Reports the CNO's adapter, and its agent or descriptor. An agent that has been triggered is no longer
 * reported. */
DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* param);

/* Frees the CNO, and closes its descriptor. Its agent no longer starts, but the call does not wait for one
 * that is running.
 * DAT_INVALID_STATE: an EVD is still attached, or a thread is in dat_cno_wait(). */
DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno);

#if DAT_VERSION_MAJOR >= 2

/* Creates a CNO for an event loop: *fd is readable while the CNO is triggered. When it is, call
 * dat_cno_trigger(), and then drain the EVDs. The CNO owns the descriptor, so neither read nor close it. */
DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD* fd, DAT_CNO_HANDLE* cno);

/* Takes the CNO's trigger without blocking, and clears its descriptor. Despite its name, it triggers
 * nothing. *evd gets the EVD that triggered the CNO last.
 * DAT_QUEUE_EMPTY, without DAT_CLASS_ERROR: there is no trigger, and *evd is DAT_HANDLE_NULL. */
DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE* evd);

#endif

#ifdef __cplusplus
}
#endif

#endif
