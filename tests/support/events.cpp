#include "tests/support/events.h"

#include <cstdio>
#include <cstring>
#include <thread>

namespace redat::test {
namespace {

bool is_completion(const DAT_EVENT& event) {
  const int number = event.event_number;
  return number == DAT_DTO_COMPLETION_EVENT || number == DAT_IB_DTO_EVENT;
}

std::string event_name(int number) {
#define NAME(event) \
  case event:       \
    return #event
  switch (number) {
    NAME(DAT_DTO_COMPLETION_EVENT);
    NAME(DAT_RMR_BIND_COMPLETION_EVENT);
    NAME(DAT_CONNECTION_REQUEST_EVENT);
    NAME(DAT_CONNECTION_EVENT_ESTABLISHED);
    NAME(DAT_CONNECTION_EVENT_PEER_REJECTED);
    NAME(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    NAME(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    NAME(DAT_CONNECTION_EVENT_DISCONNECTED);
    NAME(DAT_CONNECTION_EVENT_BROKEN);
    NAME(DAT_CONNECTION_EVENT_TIMED_OUT);
    NAME(DAT_CONNECTION_EVENT_UNREACHABLE);
    NAME(DAT_IB_DTO_EVENT);
    default:
      char text[32];
      std::snprintf(text, sizeof text, "event %#x", number);
      return text;
  }
#undef NAME
}

Completion next_completion(DAT_EVD_HANDLE evd, uint64_t id, Where where) {
  const DAT_EVENT event = next_event(evd, where);
  if (!is_completion(event) || completion_of(event).user_cookie.as_64 != id) {
    fail("expected cookie " + std::to_string(id) + ", got " + describe(event), where);
  }
  return completion_of(event);
}

}  // namespace

std::string describe(const DAT_EVENT& event) {
  std::string text = event_name(event.event_number);
  if (is_completion(event)) {
    text += " with cookie " + std::to_string(completion_of(event).user_cookie.as_64) + " and status " +
            std::to_string(completion_of(event).status);
  }
  return text;
}

const Completion& completion_of(const DAT_EVENT& event) { return event.event_data.dto_completion_event_data; }

DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& event) {
  DAT_IB_EXTENSION_EVENT_DATA data;
  static_assert(sizeof data <= sizeof event.event_extension_data);
  std::memcpy(&data, event.event_extension_data, sizeof data);
  return data;
}

bool is_final(const DAT_EVENT& event) {
  return event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED ||
         event.event_number == DAT_CONNECTION_EVENT_BROKEN;
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  require_success(dat_evd_wait(evd, microseconds(kPatience), 1, &event, &more), "dat_evd_wait", where);
  require(event.evd_handle == evd, "the event names its EVD", where);
  return event;
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, int number, Where where) {
  const DAT_EVENT event = next_event(evd, where);
  if (static_cast<int>(event.event_number) != number) {
    fail("expected " + event_name(number) + ", got " + describe(event), where);
  }
  return event;
}

Completion expect_done(DAT_EVD_HANDLE evd, uint64_t id, DAT_DTO_COMPLETION_STATUS status, Where where) {
  const Completion done = next_completion(evd, id, where);
  if (done.status != status) {
    fail("cookie " + std::to_string(id) + " has status " + std::to_string(done.status) + ", expected " +
             std::to_string(status),
         where);
  }
  return done;
}

void expect_flushed(DAT_EVD_HANDLE evd, uint64_t first, uint64_t count, Where where) {
  for (uint64_t id = first; id < first + count; ++id) expect_done(evd, id, DAT_DTO_ERR_FLUSHED, where);
}

uint64_t expect_returned(DAT_EVD_HANDLE evd, uint64_t first, uint64_t count, Where where) {
  for (uint64_t i = 0; i < count; ++i) {
    if (next_completion(evd, first + i, where).status != DAT_DTO_SUCCESS) {
      expect_flushed(evd, first + i + 1, count - i - 1, where);
      return i;
    }
  }
  return count;
}

DAT_CR_HANDLE expect_request(DAT_EVD_HANDLE evd, Where where) {
  return expect_event(evd, DAT_CONNECTION_REQUEST_EVENT, where).event_data.cr_arrival_event_data.cr_handle;
}

DAT_CR_HANDLE expect_datagram_request(DAT_EVD_HANDLE evd, Where where) {
  return expect_event(evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT, where)
      .event_data.cr_arrival_event_data.cr_handle;
}

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where) {
  DAT_CR_PARAM param{};
  require_success(dat_cr_query(request, DAT_CR_FIELD_ALL, &param), "dat_cr_query", where);
  require(param.private_data != nullptr, "the private data can be read, even if there is none", where);
  return param;
}

void expect_empty(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVENT event{};
  const DAT_RETURN result = dat_evd_dequeue(evd, &event);
  if (result == DAT_SUCCESS) fail("unexpected " + describe(event), where);
  if (result != DAT_QUEUE_EMPTY) fail("expected a bare DAT_QUEUE_EMPTY, got " + describe(result), where);
}

void expect_quiet(DAT_EVD_HANDLE evd, Where where) {
  expect_empty(evd, where);
  std::this_thread::sleep_for(kQuiet);
  expect_empty(evd, where);
}

DAT_RETURN try_post_software_event(DAT_EVD_HANDLE evd, uintptr_t value) {
  DAT_EVENT event{};
  event.event_number = DAT_SOFTWARE_EVENT;
  event.event_data.software_event_data.pointer = reinterpret_cast<void*>(value);
  return dat_evd_post_se(evd, &event);
}

void post_software_event(DAT_EVD_HANDLE evd, uintptr_t value, Where where) {
  require_success(try_post_software_event(evd, value), "dat_evd_post_se", where);
}

uintptr_t software_value(const DAT_EVENT& event) {
  REQUIRE(event.event_number == DAT_SOFTWARE_EVENT);
  return reinterpret_cast<uintptr_t>(event.event_data.software_event_data.pointer);
}

}  // namespace redat::test
