// Owners for the objects of libibverbs and librdmacm, and the one place where their errors are converted.
// Every call of theirs that may allocate goes through foreign(), and none of those is on the data path.
#pragma once

#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "ia/link.h"
#include "ia/os/error.h"
#include "ia/progress/lock.h"
#include "ia/verbs/rdma_core.h"

namespace redat::ia::verbs {

// Errors are tolerated: once a device has gone, every one of these may fail.
struct Release {
  void operator()(ibv_ah* handle) const noexcept { foreign(rdma().ibv_destroy_ah, handle); }
  void operator()(ibv_cq* queue) const noexcept { foreign(rdma().ibv_destroy_cq, queue); }
  void operator()(ibv_mr* region) const noexcept { foreign(rdma().ibv_dereg_mr, region); }
  void operator()(ibv_mw* window) const noexcept { foreign(ibv_dealloc_mw, window); }
  void operator()(ibv_pd* domain) const noexcept { foreign(rdma().ibv_dealloc_pd, domain); }
  void operator()(ibv_qp* pair) const noexcept { foreign(rdma().ibv_destroy_qp, pair); }
  void operator()(ibv_srq* queue) const noexcept { foreign(rdma().ibv_destroy_srq, queue); }
  void operator()(rdma_cm_id* id) const noexcept { foreign(rdmacm().rdma_destroy_id, id); }
  // These also take back the fork marks of their descriptors.
  void operator()(ibv_comp_channel* channel) const noexcept;
  void operator()(ibv_context* context) const noexcept;
  void operator()(rdma_event_channel* channel) const noexcept;
};

template <typename Object>
using Owned = std::unique_ptr<Object, Release>;

// The objects that another one was made from, each before those that it was made from in turn.
using Parents = std::vector<std::shared_ptr<void>>;

// The errno value of a call that should return one. Some drivers negate it, or pass on a system call's -1.
inline int error_from(int result) {
  return result >= 0 ? result : result == -1 && errno != 0 ? errno : -result;
}

// As fail_errno, but names the memlock limit where that may be the cause.
[[noreturn]] void fail_verbs(int error, const std::string& action);

// The ending for a call that failed with an errno value. `action` reads as "cannot <action>".
Ending failed_call(int error, const std::string& action);

// Takes the result of a call that makes an object, or throws "cannot <action>" from errno.
template <typename Object>
Owned<Object> own(Object* object, const char* action) {
  if (object == nullptr) {
    const int error = errno;
    fail_verbs(error, action);
  }
  return Owned<Object>(object);
}

// Makes a library's event descriptor non-blocking, and has a forked child close it.
void adopt_descriptor(int fd);

DAT_DTO_COMPLETION_STATUS completion_status(ibv_wc_status status);
DAT_DTO_COMPLETION_STATUS receive_status(ibv_wc_status status);

}  // namespace redat::ia::verbs
