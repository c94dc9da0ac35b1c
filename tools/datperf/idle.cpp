#include "tools/datperf/idle.h"

namespace redat::datperf {
namespace {

constexpr size_t kMessage = 8;
constexpr uint64_t kSendCookie = UINT64_MAX;  // A receive's cookie is its endpoint's index.

}  // namespace

IdleConnections::IdleConnections(const Session& session, const tools::Evd& evd, size_t count, size_t depth,
                                 size_t receives)
    : session_(session),
      evd_(evd),
      memory_(heap_memory(2 * kMessage)),
      region_(session.adapter(), memory_.get(), 2 * kMessage),
      out_(region_.local(0, kMessage)),
      in_(region_.local(kMessage, kMessage)) {
  endpoints_.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    endpoints_.push_back(session.make_endpoint(evd, {.receives = depth, .requests = depth}));
    for (size_t posted = 0; posted < receives; ++posted) endpoints_.back().post_recv(in_, index);
  }
  session.establish(endpoints_);
}

void IdleConnections::use_once() {
  size_t begun = 0;
  size_t received = 0;
  for (size_t events = 0; events < 2 * endpoints_.size(); ++events) {
    while (session_.is_client() && begun < endpoints_.size() &&
           begun - received < session_.plan().in_flight) {
      endpoints_[begun++].post_send(out_, kSendCookie);
    }
    DAT_EVENT event;
    session_.next(evd_, event, true);
    const DAT_DTO_COMPLETION_EVENT_DATA& completion = event.event_data.dto_completion_event_data;
    if (completion.status != DAT_DTO_SUCCESS) throw_transfer_error(event);
    const uint64_t cookie = completion.user_cookie.as_64;
    if (cookie == kSendCookie) continue;
    ++received;
    endpoints_.at(cookie).post_recv(in_, cookie);
    if (!session_.is_client()) endpoints_[cookie].post_send(out_, kSendCookie);
  }
  session_.meet({"used"});
}

}  // namespace redat::datperf
