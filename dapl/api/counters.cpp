#include "dapl/api/counters.h"

#include <algorithm>
#include <span>

#include "dapl/objects/endpoint.h"
#include "dapl/runtime/call.h"

namespace redat::dapl {
namespace {

struct Name {
  int id;
  const char* text;
};

#define NAMED(id) \
  { id, #id }
constexpr Name kIaNames[] = {
    NAMED(DCNT_IA_PZ_CREATE),
    NAMED(DCNT_IA_PZ_FREE),
    NAMED(DCNT_IA_LMR_CREATE),
    NAMED(DCNT_IA_LMR_FREE),
    NAMED(DCNT_IA_RMR_CREATE),
    NAMED(DCNT_IA_RMR_FREE),
    NAMED(DCNT_IA_PSP_CREATE),
    NAMED(DCNT_IA_PSP_CREATE_ANY),
    NAMED(DCNT_IA_PSP_FREE),
    NAMED(DCNT_IA_RSP_CREATE),
    NAMED(DCNT_IA_RSP_FREE),
    NAMED(DCNT_IA_EVD_CREATE),
    NAMED(DCNT_IA_EVD_FREE),
    NAMED(DCNT_IA_EP_CREATE),
    NAMED(DCNT_IA_EP_FREE),
    NAMED(DCNT_IA_SRQ_CREATE),
    NAMED(DCNT_IA_SRQ_FREE),
    NAMED(DCNT_IA_SP_CR),
    NAMED(DCNT_IA_SP_CR_ACCEPTED),
    NAMED(DCNT_IA_SP_CR_REJECTED),
    NAMED(DCNT_IA_ASYNC_ERROR),
    NAMED(DCNT_IA_CM_LISTEN),
    NAMED(DCNT_IA_CM_REQ_TX),
    NAMED(DCNT_IA_CM_REQ_RX),
    NAMED(DCNT_IA_CM_REP_TX),
    NAMED(DCNT_IA_CM_USER_REJ_TX),
    NAMED(DCNT_IA_CM_USER_REJ_RX),
    NAMED(DCNT_IA_CM_AH_REQ_TX),
    NAMED(DCNT_IA_CM_AH_REQ_RX),
    NAMED(DCNT_IA_CM_AH_RESOLVED),
    NAMED(DCNT_IA_CM_ERR),
    NAMED(DCNT_IA_CM_ERR_REQ_FULLQ),
    NAMED(DCNT_IA_CM_ERR_REFUSED),
    NAMED(DCNT_IA_CM_ERR_TIMEOUT),
    NAMED(DCNT_IA_DIAG_ERR_RQ_UDSDPRD),
};
constexpr Name kEndpointNames[] = {
    NAMED(DCNT_EP_CONNECT),        NAMED(DCNT_EP_DISCONNECT),
    NAMED(DCNT_EP_POST_SEND),      NAMED(DCNT_EP_POST_SEND_DATA),
    NAMED(DCNT_EP_POST_SEND_UD),   NAMED(DCNT_EP_POST_SEND_UD_DATA),
    NAMED(DCNT_EP_POST_RECV),      NAMED(DCNT_EP_POST_RECV_DATA),
    NAMED(DCNT_EP_POST_WRITE),     NAMED(DCNT_EP_POST_WRITE_DATA),
    NAMED(DCNT_EP_POST_WRITE_IMM), NAMED(DCNT_EP_POST_WRITE_IMM_DATA),
    NAMED(DCNT_EP_POST_READ),      NAMED(DCNT_EP_POST_READ_DATA),
    NAMED(DCNT_EP_POST_CMP_SWAP),  NAMED(DCNT_EP_POST_FETCH_ADD),
    NAMED(DCNT_EP_RECV),           NAMED(DCNT_EP_RECV_DATA),
    NAMED(DCNT_EP_RECV_UD),        NAMED(DCNT_EP_RECV_UD_DATA),
    NAMED(DCNT_EP_RECV_RDMA_IMM),  NAMED(DCNT_EP_RECV_RDMA_IMM_DATA),
};
constexpr Name kEvdNames[] = {
    NAMED(DCNT_EVD_WAIT),         NAMED(DCNT_EVD_WAIT_BLOCKED),       NAMED(DCNT_EVD_WAIT_NOTIFY),
    NAMED(DCNT_EVD_DEQUEUE),      NAMED(DCNT_EVD_DEQUEUE_FOUND),      NAMED(DCNT_EVD_DEQUEUE_NOT_FOUND),
    NAMED(DCNT_EVD_DEQUEUE_POLL), NAMED(DCNT_EVD_DEQUEUE_POLL_FOUND), NAMED(DCNT_EVD_CONN_CALLBACK),
};
#undef NAMED

struct Selection {
  std::span<std::uint64_t> all;
  std::span<const Name> names;
  std::span<std::uint64_t> chosen{};
};

Selection all_of(Object& object) {
  switch (object.type()) {
    case Ia::kType:
      return {object.ia().counters, kIaNames};
    case Endpoint::kType:
      return {std::span(static_cast<Endpoint&>(object).counters).first(DCNT_EP_ALL_COUNTERS), kEndpointNames};
    case Evd::kType:
      return {static_cast<Evd&>(object).settled_counters(), kEvdNames};
    default:
      invalid_handle(DAT_INVALID_HANDLE1);
  }
}

Selection select(Object& object, int id) {
  Selection selection = all_of(object);
  const auto index = static_cast<std::size_t>(id);
  check_argument(index <= selection.all.size(), 3, "unknown counter");
  selection.chosen = index == selection.all.size() ? selection.all : selection.all.subspan(index, 1);
  return selection;
}

}  // namespace

void query_counters(Object& object, int id, std::uint64_t* values, bool reset) {
  const auto chosen = select(object, id).chosen;
  std::copy(chosen.begin(), chosen.end(), &required(values, 4));
  if (reset) std::fill(chosen.begin(), chosen.end(), 0);
}

std::string format_counters(Object& object, int id, bool reset) {
  std::string lines;
  const Selection selection = select(object, id);
  for (const Name& name : selection.names) {
    if (selection.chosen.size() == 1 && name.id != id) continue;
    lines += name.text + (" = " + std::to_string(selection.all[static_cast<std::size_t>(name.id)])) + '\n';
  }
  if (reset) std::fill(selection.chosen.begin(), selection.chosen.end(), 0);
  return lines;
}

}  // namespace redat::dapl
