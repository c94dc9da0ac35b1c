#include "ia/verbs/objects.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "ia/os/fd.h"

namespace redat::ia::verbs {

void Release::operator()(ibv_comp_channel* channel) const noexcept {
  mark_for_fork(channel->fd, false);
  foreign(rdma().ibv_destroy_comp_channel, channel);
}

void Release::operator()(ibv_context* context) const noexcept {
  mark_for_fork(context->cmd_fd, false);
  mark_for_fork(context->async_fd, false);
  foreign(rdma().ibv_close_device, context);
}

void Release::operator()(rdma_event_channel* channel) const noexcept {
  mark_for_fork(channel->fd, false);
  foreign(rdmacm().rdma_destroy_event_channel, channel);
}

void fail_verbs(int error, const std::string& action) {
  rlimit limit{};
  const bool limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  // The kernel answers a limit of zero with EPERM.
  if (limited && (error == ENOMEM || (error == EPERM && limit.rlim_cur == 0))) {
    fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY,
         "cannot " + action + ": " + errno_text(error) +
             "; the memlock limit (RLIMIT_MEMLOCK, ulimit -l) is " + std::to_string(limit.rlim_cur / 1024) +
             " KiB, and both regions and queues count against it");
  }
  fail_errno(error, action);
}

Ending failed_call(int error, const std::string& action) {
  return {EndReason::failed, error, "cannot " + action + ": " + errno_text(error)};
}

void adopt_descriptor(int fd) {
  mark_for_fork(fd, true);
  const int flags = fcntl(fd, F_GETFL);
  if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) != 0) {
    fail_errno(errno, "make a descriptor non-blocking");
  }
}

DAT_DTO_COMPLETION_STATUS completion_status(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_SUCCESS:
      return DAT_DTO_SUCCESS;
    case IBV_WC_WR_FLUSH_ERR:
      return DAT_DTO_ERR_FLUSHED;
    case IBV_WC_LOC_LEN_ERR:
      return DAT_DTO_ERR_LOCAL_LENGTH;
    case IBV_WC_LOC_QP_OP_ERR:
      return DAT_DTO_ERR_LOCAL_EP;
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
      return DAT_DTO_ERR_LOCAL_PROTECTION;
    case IBV_WC_MW_BIND_ERR:
      return DAT_RMR_OPERATION_FAILED;
    case IBV_WC_BAD_RESP_ERR:
      return DAT_DTO_ERR_BAD_RESPONSE;
    case IBV_WC_REM_ACCESS_ERR:
      return DAT_DTO_ERR_REMOTE_ACCESS;
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
      return DAT_DTO_ERR_REMOTE_RESPONDER;
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return DAT_DTO_ERR_RECEIVER_NOT_READY;
    default:
      return DAT_DTO_ERR_TRANSPORT;
  }
}

// Soft-RoCE calls a receive that is too short a malformed one. We post none that is malformed in another way.
DAT_DTO_COMPLETION_STATUS receive_status(ibv_wc_status status) {
  return completion_status(status == IBV_WC_LOC_QP_OP_ERR ? IBV_WC_LOC_LEN_ERR : status);
}

}  // namespace redat::ia::verbs
