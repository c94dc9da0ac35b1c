// What differs between RDMA drivers, and that neither an attribute nor a trial tells. drivers.cpp has the
// table.
#pragma once

#include <infiniband/verbs.h>

namespace redat::ia::verbs {

// The defaults are for a driver that nobody has read.
struct Driver {
  const char* name = "unknown";
  // How many of the units that max_qp_wr counts a send entry takes, at the least.
  int units_per_send = 1;
  // A post never makes a system call, and so is no cancellation point.
  bool posts_in_user_space = false;
  // An empty receive must have one segment, of no bytes. Elsewhere that length may mean 2 GiB.
  bool needs_a_segment = false;
  // Either side of an empty read may use an earlier request's segment. An empty write stands in for it.
  bool garbles_empty_reads = false;
  // Of an inline request it sends only the first segment.
  bool inlines_one_segment = false;
  // It refuses an atomic whose local buffer is not aligned to 8 bytes.
  bool needs_aligned_results = false;
  // IBV_SEND_FENCE does not work for every operation.
  bool unreliable_fence = false;
  // It never raises IBV_EVENT_QP_LAST_WQE_REACHED.
  bool omits_last_receive = false;

  // iWARP: the passive side need not wait for a first message.
  bool passive_may_send_first = false;
  // iWARP: rdma_connect returns only once TCP has connected.
  bool connects_synchronously = false;

  // When it repeats a request, it also repeats a bind behind it, which then fails.
  bool repeats_binds = false;
  // It checks a peer's access against the bounds of the region, and not those of the window.
  bool ignores_window_bounds = false;
  // It takes the largest ACK retry count to mean for ever.
  bool retries_for_ever = false;
  // It reports a failed receive before it answers the sender, and drops the answer if it is stopped in
  // between.
  bool answers_failure_late = false;
};

const Driver& driver_of(const ibv_device_attr& device);

// `release` is such as "5.12".
bool kernel_is_at_least(const char* release);

}  // namespace redat::ia::verbs
