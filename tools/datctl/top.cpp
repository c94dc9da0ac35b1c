// `datctl top`: rates, from two samples of the counters.
#include <google/protobuf/struct.pb.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "tools/datctl/api.h"
#include "tools/datctl/terminal.h"

namespace redat::datctl {
namespace {

using std::to_string;

struct Counts {
  uint64_t sent = 0, received = 0, requests = 0, receives = 0;
};

struct Rates {
  std::unique_ptr<v1::Endpoint> endpoint;
  double sent, received, requests, receives;
};

// The busiest endpoints, and the sums over all.
struct Busiest {
  std::vector<Rates> rates;
  size_t endpoints = 0;
  double sent = 0;
  double received = 0;

  void keep(size_t rows) {
    std::stable_sort(rates.begin(), rates.end(), [](const Rates& a, const Rates& b) {
      return std::pair(a.sent + a.received, a.requests + a.receives) >
             std::pair(b.sent + b.received, b.requests + b.receives);
    });
    if (rates.size() > rows) rates.resize(rows);
  }

  void add(Busiest other) {
    std::ranges::move(other.rates, std::back_inserter(rates));
    endpoints += other.endpoints;
    sent += other.sent;
    received += other.received;
  }
};

// One server's counters by id. Of the endpoints themselves, it keeps only those that may be shown.
class Sampler {
 public:
  // `seconds` have passed since the last sample.
  Busiest sample(Session& session, const Client& client, const v1::ListEndpointsRequest& request,
                 double seconds, size_t rows) {
    // After a missed sample, whole lifetimes of traffic would pass for one interval's.
    const bool comparable = std::exchange(answered_, false);
    auto before = std::exchange(counts_, {});
    const auto rate = [&](uint64_t from, uint64_t to) {
      return static_cast<double>(to - std::min(from, to)) / seconds;
    };
    Busiest busiest;
    each_page<v1::ListEndpointsResponse>(session, client, request, [&](v1::ListEndpointsResponse& page) {
      for (v1::Endpoint& endpoint : *page.mutable_endpoints()) {
        const Counts now{endpoint.bytes_sent(), endpoint.bytes_received(), endpoint.requests_completed(),
                         endpoint.receives_completed()};
        counts_.insert(before.extract(endpoint.id()));
        const Counts then = std::exchange(counts_[endpoint.id()], now);
        if (!comparable) continue;
        const Rates& added = busiest.rates.emplace_back(
            Rates{std::make_unique<v1::Endpoint>(std::move(endpoint)), rate(then.sent, now.sent),
                  rate(then.received, now.received), rate(then.requests, now.requests),
                  rate(then.receives, now.receives)});
        ++busiest.endpoints;
        busiest.sent += added.sent;
        busiest.received += added.received;
      }
      if (busiest.rates.size() / 2 > rows) busiest.keep(rows);
    });
    answered_ = true;
    return busiest;
  }

 private:
  std::unordered_map<std::string, Counts> counts_;
  bool answered_ = false;
};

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

void print_rates(const Session& session, const Busiest& busiest) {
  const bool on_terminal = isatty(STDOUT_FILENO) != 0;
  print((on_terminal ? "\x1b[H\x1b[2J" : "") +
        wrapped("endpoints: " + to_string(busiest.endpoints) + "  sent: " + bytes_text(busiest.sent) +
                    "B/s  received: " + bytes_text(busiest.received) + "B/s",
                0));
  ObjectTable table(session,
                    {"TRANSPORT", "STATE", "REMOTE", ">SENT/S", ">RECEIVED/S", ">REQUESTS/S", ">RECEIVES/S"});
  for (const Rates& one : busiest.rates) {
    const v1::Endpoint& endpoint = *one.endpoint;
    table.add(
        endpoint.id(), endpoint.owner(),
        {endpoint.transport(), state_text(endpoint.state()), endpoint.remote_address(), bytes_text(one.sent),
         bytes_text(one.received), count_text(one.requests), count_text(one.receives)});
  }
  table.print({"JOB", "STATE", "TRANSPORT", "RECEIVES/S", "REQUESTS/S", "PROGRAM", "RANK", "REMOTE", "HOST"});
  if (!on_terminal) print("\n");
}

size_t rows_to_show(const TopOptions& options) {
  constexpr size_t kUsualRows = 20;
  constexpr size_t kOtherLines = 5;  // the summary, the headings, two for hidden columns, and the cursor's
  const size_t height = screen().rows;
  if (height == Screen().rows) return options.rows == 0 ? kUsualRows : options.rows;
  const size_t room = height - std::min(height - 1, kOtherLines);
  return options.rows == 0 ? room : std::min(options.rows, room);
}

}  // namespace

void top(Session& session, const Selection& selection, const TopOptions& options) {
  using Clock = std::chrono::steady_clock;
  v1::ListEndpointsRequest request;
  *request.mutable_filter() = to_filter(selection);
  std::vector<Sampler> samplers(session.clients().size());
  const auto sample = [&](double seconds) {
    const size_t rows = rows_to_show(options);
    std::vector<Busiest> parts(samplers.size());
    session.each([&](const Client& client, size_t i) {
      parts[i] = samplers[i].sample(session, client, request, seconds, rows);
    });
    Busiest all;
    for (Busiest& part : parts) all.add(std::move(part));
    all.keep(rows);
    return all;
  };
  Keyboard keyboard;
  auto sampled = Clock::now();
  sample(options.interval);
  for (size_t frame = 0; !session.all_failed() && (options.count == 0 || frame < options.count); ++frame) {
    if (!keyboard.wait_until(sampled + std::chrono::duration_cast<Clock::duration>(
                                           std::chrono::duration<double>(options.interval))))
      return;
    const auto previous = std::exchange(sampled, Clock::now());
    const double seconds = std::chrono::duration<double>(sampled - previous).count();
    const Busiest busiest = sample(seconds);
    if (session.all_failed()) return;
    session.json() ? print(rates_json(busiest.rates, seconds)) : print_rates(session, busiest);
  }
}

}  // namespace redat::datctl
