// `datctl watch`: one line an event.
#include <atomic>
#include <cstdio>
#include <thread>

#include "tools/datctl/api.h"
#include "tools/datctl/terminal.h"

namespace redat::datctl {
namespace {

std::string happening(const v1::Event& event) {
  switch (event.kind_case()) {
    case v1::Event::kTransition:
      return state_text(event.transition().from_state()) + " -> " +
             state_text(event.transition().to_state()) + " (" + event.transition().cause() + ')';
    case v1::Event::kRequested:
      return "request arrived";
    case v1::Event::kClosed:
      return (event.closed().failed() ? "failed " : "closed ") + outcome_text(event.closed().outcome()) +
             ", " + reason_text(event.closed());
    case v1::Event::kAdapterOpened:
      return "adapter " + event.owner().adapter() + " opened";
    case v1::Event::kAdapterClosed:
      if (const uint32_t left = event.adapter_closed().connected_endpoints()) {
        return "adapter " + event.owner().adapter() + " gone, with " + std::to_string(left) +
               " still connected";
      }
      return "adapter " + event.owner().adapter() + " closed";
    case v1::Event::kMissed:
      return event.missed().count() == 0 ? "MISSED this adapter's events: it was gone before it could be read"
                                         : "MISSED " + std::to_string(event.missed().count()) + " events";
    default:
      return "an event of a kind that this datctl does not know";
  }
}

// A stream cannot know its widest cell, so columns have widths that suit most.
std::string event_line(const v1::Event& event, bool with_host) {
  std::string line = time_text(event.time()) + "  ";
  const auto add = [&](const std::string& cell, size_t width) {
    const std::string text = cell.empty() ? "-" : printable(cell);
    line.append(text).append(width - std::min(width, text.size()) + 2, ' ');
  };
  constexpr size_t kRoomForAll = 150;
  if (screen().columns < kRoomForAll) {
    if (with_host) add(event.owner().host(), 0);
    add(event.id(), 0);
    add(event.owner().program(), 0);
    if (!event.remote_address().empty()) add(event.remote_address(), 0);
    return wrapped(line.substr(0, line.size() - 2), 0) + wrapped(printable(happening(event)), 4);
  }
  if (with_host) add(event.owner().host(), 12);
  add(event.id(), 22);
  add(event.owner().program(), 10);
  add(event.transport(), 5);
  add(event.local_address(), 18);
  add(event.remote_address(), 18);
  return line.append(printable(happening(event))).append("\n");
}

}  // namespace

void watch(Session& session, const Selection& selection, size_t count) {
  v1::WatchEventsRequest request;
  *request.mutable_filter() = to_filter(selection);
  std::atomic<bool> any_begun{false};
  std::atomic<size_t> tried{0};
  std::mutex mutex;  // guards the output and what follows
  size_t left = count == 0 ? SIZE_MAX : count;
  std::exception_ptr output_error;
  const auto print_events = [&](const v1::WatchEventsResponse& response) {
    const std::lock_guard lock(mutex);
    try {
      std::string lines;
      for (int i = 0; i < response.events_size() && left > 0; ++i, --left) {
        const v1::Event& event = response.events(i);
        lines += session.json() ? json_line(event) : event_line(event, session.clients().size() > 1);
      }
      print(lines);
    } catch (const std::runtime_error&) {
      output_error = std::current_exception();
      left = 0;
    }
    if (left > 0) return;
    for (const auto& client : session.clients()) client->cancel_watch();
  };
  const auto follow = [&](const Client& client, bool& begun) {
    client.watch(request, [&](const v1::WatchEventsResponse& response) {
      if (!std::exchange(begun, true)) {
        any_begun = true;
        std::fprintf(stderr, "datctl: watching %s\n",
                     client.address().empty() ? "this host" : printable(client.address()).c_str());
      }
      for (const std::string& warning : response.warnings()) session.warn(client, warning);
      print_events(response);
    });
  };
  // Once any server has answered, one that is away is waited for.
  session.each([&](const Client& client, size_t /*index*/) {
    for (bool first = true;; first = false) {
      bool begun = false;
      try {
        return follow(client, begun);
      } catch (const admin::Failure& failure) {
        if (first) ++tried;
        if (exit_code(failure.code()) != kNoAnswer || !client.can_reconnect() ||
            (!any_begun && tried == session.clients().size()))
          throw;
        if (first || begun) {
          std::fprintf(stderr, "datctl: warning: %s: %s; its events are missed until it is back\n",
                       printable(client.address()).c_str(), printable(failure.what()).c_str());
        }
      }
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  });
  if (output_error) std::rethrow_exception(output_error);
}

}  // namespace redat::datctl
