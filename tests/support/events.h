// Waiting for events, always under a deadline.
#pragma once

#include "tests/support/check.h"

namespace redat::test {

using Completion = DAT_DTO_COMPLETION_EVENT_DATA;

std::string describe(const DAT_EVENT& event);
const Completion& completion_of(const DAT_EVENT& event);
DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& event);
// DISCONNECTED or BROKEN: the two ends of a connection that was established.
bool is_final(const DAT_EVENT& event);

DAT_EVENT next_event(DAT_EVD_HANDLE evd, Where where = {});
// `number` is a DAT_EVENT_NUMBER or a DAT_IB_EVENT_NUMBER.
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, int number, Where where = {});
Completion expect_done(DAT_EVD_HANDLE evd, uint64_t id, DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS,
                       Where where = {});
// Cookies `first` to `first + count - 1`, in order.
void expect_flushed(DAT_EVD_HANDLE evd, uint64_t first, uint64_t count = 1, Where where = {});
// As above, but some successes may come before the first failure. Returns their number.
uint64_t expect_returned(DAT_EVD_HANDLE evd, uint64_t first, uint64_t count, Where where = {});
DAT_CR_HANDLE expect_request(DAT_EVD_HANDLE evd, Where where = {});
DAT_CR_HANDLE expect_datagram_request(DAT_EVD_HANDLE evd, Where where = {});
DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where = {});

// Nothing is queued now; nothing is queued after a pause.
void expect_empty(DAT_EVD_HANDLE evd, Where where = {});
void expect_quiet(DAT_EVD_HANDLE evd, Where where = {});

DAT_RETURN try_post_software_event(DAT_EVD_HANDLE evd, uintptr_t value);
void post_software_event(DAT_EVD_HANDLE evd, uintptr_t value = 0, Where where = {});
uintptr_t software_value(const DAT_EVENT& event);

}  // namespace redat::test
