// The calls that take or give an event.
#include <netinet/in.h>

#include <dat2/dat_ib_extensions.h>

#include <cstring>

#include "dat12/dispatch.h"

namespace redat::dat12 {
namespace {

// But for a transfer's length, a 1.2 event is the start of a 2.0 event.
static_assert(offsetof(v12::DAT_EVENT, event_data) == offsetof(DAT_EVENT, event_data));

[[gnu::always_inline]] inline void convert_event(const DAT_EVENT& from, v12::DAT_EVENT& to) {
  DAT_UINT32 number = 0;
  std::memcpy(&number, &from.event_number, sizeof number);
  std::memcpy(&to, &from, sizeof to);
  // A 2.0 peer's write with immediate data uses up a receive, which must complete.
  if (number != DAT_DTO_COMPLETION_EVENT && number != DAT_IB_DTO_EVENT) return;
  to.event_number = DAT_DTO_COMPLETION_EVENT;
  to.event_data.dto_completion_event_data.transfered_length =
      from.event_data.dto_completion_event_data.transfered_length;
}

// `take` fills a 2.0 event, or refuses a null one.
template <class Take>
[[gnu::always_inline]] inline DAT_RETURN with_event(v12::DAT_EVENT* event, const Take& take) {
  if (event == nullptr) [[unlikely]]
    return take(nullptr);
  DAT_EVENT taken;
  const DAT_RETURN code = take(&taken);
  if (code == DAT_SUCCESS) convert_event(taken, *event);
  return code;
}

}  // namespace

REDAT_CALL_1_2(evd_dequeue, DAT_EVD_HANDLE evd, v12::DAT_EVENT* event) {
  const auto translate = [&](auto dequeue) {
    return with_event(event, [&](DAT_EVENT* taken) { return dequeue(evd, taken); });
  };
  return translated<&DAT_PROVIDER::evd_dequeue_func, DAT_INVALID_HANDLE1>(translate, evd, event);
}

REDAT_CALL_1_2(evd_wait, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, v12::DAT_EVENT* event,
               DAT_COUNT* remaining) {
  const auto translate = [&](auto wait) {
    return with_event(event,
                      [&](DAT_EVENT* taken) { return wait(evd, timeout, threshold, taken, remaining); });
  };
  return translated<&DAT_PROVIDER::evd_wait_func, DAT_INVALID_HANDLE1>(translate, evd, timeout, threshold,
                                                                       event, remaining);
}

REDAT_CALL_1_2(evd_post_se, DAT_EVD_HANDLE evd, const v12::DAT_EVENT* event) {
  const auto translate = [&](auto post) {
    if (event == nullptr) return post(evd, nullptr);
    DAT_EVENT longer{};
    std::memcpy(&longer, event, sizeof *event);
    return post(evd, &longer);
  };
  return translated<&DAT_PROVIDER::evd_post_se_func, DAT_INVALID_HANDLE1>(translate, evd, event);
}

REDAT_CALL_1_2(cno_query, DAT_CNO_HANDLE cno, DAT_UINT32 mask, v12::DAT_CNO_PARAM* param) {
  const auto convert = [](const DAT_CNO_PARAM& from) {
    return v12::DAT_CNO_PARAM{from.ia_handle, from.proxy_type == DAT_PROXY_TYPE_AGENT
                                                  ? from.proxy.agent
                                                  : DAT_OS_WAIT_PROXY_AGENT_NULL};
  };
  return translated_query<&DAT_PROVIDER::cno_query_func, DAT_INVALID_HANDLE_CNO, DAT_CNO_PARAM>(
      cno, mask, make_room(mask, DAT_CNO_FIELD_ALL, 1), param, convert);
}

}  // namespace redat::dat12
