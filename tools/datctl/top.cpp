// `datctl top`: rates, from two samples of the counters.
#include <google/protobuf/struct.pb.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "tools/datctl/api.h"
#include "tools/datctl/terminal.h"

namespace redat::datctl {
namespace {

using std::to_string;
// By server.
using Sample = std::vector<std::optional<v1::ListEndpointsResponse>>;

struct Rates {
  const v1::Endpoint* endpoint;
  double sent, received, requests, receives;
};

Sample take_sample(Session& session, const v1::Filter& filter) {
  return fetch_each<v1::ListEndpointsResponse>(session, filter, v1::ListEndpointsRequest());
}

void add_rates(const v1::ListEndpointsResponse& before, const v1::ListEndpointsResponse& after,
               double seconds, std::vector<Rates>& rates) {
  std::map<std::string_view, const v1::Endpoint*> earlier;
  for (const v1::Endpoint& endpoint : before.endpoints()) earlier[endpoint.id()] = &endpoint;
  const auto rate = [&](uint64_t from, uint64_t to) {
    return static_cast<double>(to - std::min(from, to)) / seconds;
  };
  for (const v1::Endpoint& now : after.endpoints()) {
    const auto found = earlier.find(now.id());
    const v1::Endpoint& then = found == earlier.end() ? v1::Endpoint::default_instance() : *found->second;
    rates.push_back({&now, rate(then.bytes_sent(), now.bytes_sent()),
                     rate(then.bytes_received(), now.bytes_received()),
                     rate(then.requests_completed(), now.requests_completed()),
                     rate(then.receives_completed(), now.receives_completed())});
  }
}

std::vector<Rates> busiest_first(const Sample& before, const Sample& after, double seconds) {
  std::vector<Rates> rates;
  for (size_t server = 0; server < after.size(); ++server) {
    const auto& then = before[server];
    const auto& now = after[server];
    // After a missed sample, whole lifetimes of traffic would pass for one interval's.
    if (then && now) add_rates(*then, *now, seconds, rates);
  }
  std::stable_sort(rates.begin(), rates.end(), [](const Rates& a, const Rates& b) {
    return std::pair(a.sent + a.received, a.requests + a.receives) >
           std::pair(b.sent + b.received, b.requests + b.receives);
  });
  return rates;
}

std::string rates_json(const std::vector<Rates>& rates, double seconds) {
  google::protobuf::Struct frame;
  (*frame.mutable_fields())["interval_seconds"].set_number_value(seconds);
  google::protobuf::ListValue& list = *(*frame.mutable_fields())["endpoints"].mutable_list_value();
  for (const Rates& one : rates) {
    auto& fields = *list.add_values()->mutable_struct_value()->mutable_fields();
    fields["id"].set_string_value(one.endpoint->id());
    fields["host"].set_string_value(one.endpoint->owner().host());
    fields["program"].set_string_value(one.endpoint->owner().program());
    fields["bytes_sent_per_second"].set_number_value(one.sent);
    fields["bytes_received_per_second"].set_number_value(one.received);
    fields["requests_per_second"].set_number_value(one.requests);
    fields["receives_per_second"].set_number_value(one.receives);
  }
  return json_line(frame);
}

std::string rates_summary(const std::vector<Rates>& rates) {
  double sent = 0;
  double received = 0;
  for (const Rates& one : rates) {
    sent += one.sent;
    received += one.received;
  }
  return "endpoints: " + to_string(rates.size()) + "  sent: " + bytes_text(sent) +
         "B/s  received: " + bytes_text(received) + "B/s\n";
}

std::string rates_table(const Session& session, const std::vector<Rates>& rates) {
  ObjectTable table(session,
                    {"TRANSPORT", "STATE", "REMOTE", ">SENT/S", ">RECEIVED/S", ">REQUESTS/S", ">RECEIVES/S"});
  for (const Rates& one : rates) {
    const v1::Endpoint& endpoint = *one.endpoint;
    table.add(
        endpoint.id(), endpoint.owner(),
        {endpoint.transport(), state_text(endpoint.state()), endpoint.remote_address(), bytes_text(one.sent),
         bytes_text(one.received), count_text(one.requests), count_text(one.receives)});
  }
  return std::move(table).text({"JOB", "STATE", "TRANSPORT", "RECEIVES/S", "REQUESTS/S", "PROGRAM", "RANK"});
}

size_t rows_to_show(const TopOptions& options) {
  constexpr size_t kUsualRows = 20;
  constexpr size_t kOtherLines = 5;  // the summary, the headings, two for hidden columns, and the cursor's
  const size_t height = screen().rows;
  if (height == Screen().rows) return options.rows == 0 ? kUsualRows : options.rows;
  const size_t room = height - std::min(height - 1, kOtherLines);
  return options.rows == 0 ? room : std::min(options.rows, room);
}

std::string as_frame(const std::string& lines) {
  return isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" + clipped(lines) : lines + '\n';
}

}  // namespace

void top(Session& session, const Selection& selection, const TopOptions& options) {
  using Clock = std::chrono::steady_clock;
  const v1::Filter filter = to_filter(selection);
  Keyboard keyboard;
  auto sampled = Clock::now();
  Sample before = take_sample(session, filter);
  for (size_t frame = 0; !session.all_failed() && (options.count == 0 || frame < options.count); ++frame) {
    if (!keyboard.wait_until(sampled + std::chrono::duration_cast<Clock::duration>(
                                           std::chrono::duration<double>(options.interval))))
      return;
    const auto previous = std::exchange(sampled, Clock::now());
    const double seconds = std::chrono::duration<double>(sampled - previous).count();
    Sample after = take_sample(session, filter);
    if (session.all_failed()) return;
    std::vector<Rates> rates = busiest_first(before, after, seconds);
    const std::string summary = rates_summary(rates);
    rates.resize(std::min(rates.size(), rows_to_show(options)));
    print(session.json() ? rates_json(rates, seconds) : as_frame(summary + rates_table(session, rates)));
    before = std::move(after);
  }
}

}  // namespace redat::datctl
