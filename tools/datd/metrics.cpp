#include "tools/datd/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <map>
#include <mutex>
#include <set>

#include "conf/dat_conf.h"
#include "tools/admin/folder.h"
#include "tools/admin/messages.h"
#include "tools/admin/waits.h"
#include "tools/common/escape.h"
#include "tools/datd/tally.h"

namespace redat::datd {
namespace {

namespace v1 = admin::v1;
using Labels = std::vector<prometheus::ClientMetric::Label>;

struct Metric {
  const char* name;
  const char* help;
  prometheus::MetricType type = prometheus::MetricType::Gauge;
};

constexpr auto kCounter = prometheus::MetricType::Counter;
constexpr Metric kAllFailures{"redat_connection_failures_total", "Failed connections and attempts, by cause.",
                              kCounter};
constexpr Metric kJobFailures{"redat_job_connection_failures_total",
                              "Failed connections and attempts, by job.", kCounter};

// Each is summed by transport, and again by job.
struct TrafficMetric {
  uint64_t Tally::Traffic::*sum;
  Metric by_transport;
  Metric by_job;
};
constexpr TrafficMetric kTraffic[] = {
    {&Tally::Traffic::sent,
     {"redat_transmit_bytes_total", "Bytes sent, by transport.", kCounter},
     {"redat_job_transmit_bytes_total", "Bytes sent, by job.", kCounter}},
    {&Tally::Traffic::received,
     {"redat_receive_bytes_total", "Bytes received, by transport.", kCounter},
     {"redat_job_receive_bytes_total", "Bytes received, by job.", kCounter}},
    {&Tally::Traffic::retransmissions,
     {"redat_retransmissions_total", "Packets sent again, by transport.", kCounter},
     {"redat_job_retransmissions_total", "Packets that TCP sent again, by job.", kCounter}},
    {&Tally::Traffic::missed_receives,
     {"redat_missed_receives_total", "Messages that found no receive, by transport.", kCounter},
     {"redat_job_missed_receives_total", "Messages that found no receive on shm and TCP, by job.", kCounter}},
};

constexpr Metric kProcesses{"redat_processes", "Processes with an open adapter."};
constexpr Metric kStopped{"redat_stopped_processes", "Those that a signal or a debugger has stopped."};
constexpr Metric kStalled{"redat_stalled_endpoints",
                          "Endpoints and requests that have waited 2 s, by what for."};

constexpr size_t kMostAdapters = 1024;
constexpr Metric kOmitted{"redat_omitted_adapters", "Adapters past the first 1,024, which have no series."};

// Those of each adapter are gauges: a sum over the endpoints that exist falls when one is freed.
constexpr Metric kEndpoints{"redat_endpoints", "Endpoints, by state."};
constexpr Metric kServicePoints{"redat_service_points", "Service points."};
constexpr Metric kPending{"redat_pending_requests", "Connection requests that await an answer."};
constexpr Metric kSent{"redat_sent_bytes", "Bytes sent by the endpoints that exist."};
constexpr Metric kReceived{"redat_received_bytes", "Bytes received by the endpoints that exist."};
constexpr Metric kOutstanding{"redat_outstanding_requests",
                              "Sends, RDMA and atomics posted and not completed."};
constexpr Metric kErrors{"redat_completion_errors", "Error completions of the endpoints that exist."};
constexpr Metric kFullest{"redat_evd_fill_ratio", "How full the fullest EVD is, from 0 to 1."};
constexpr Metric kFailures{"redat_recent_failures",
                           "Failed connections among an adapter's last 128, by outcome."};
constexpr Metric kWarnings{"redat_state_warnings", "Problems met in reading the published state."};

class Scrape {
 public:
  void add(const Metric& metric, Labels labels, double value) {
    prometheus::MetricFamily& family = families_[metric.name];
    family.name = metric.name;
    family.help = metric.help;
    family.type = metric.type;
    family.metric.emplace_back().label = std::move(labels);
    family.metric.back().gauge.value = family.metric.back().counter.value = value;
  }

  template <class Count>
  void add_each(const Metric& metric, const Labels& labels, const char* label,
                const std::map<std::string, Count>& counts) {
    for (const auto& [value, count] : counts) {
      Labels all = labels;
      all.push_back({label, value});
      add(metric, std::move(all), static_cast<double>(count));
    }
  }

  std::vector<prometheus::MetricFamily> take() {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (auto& entry : families_) families.push_back(std::move(entry.second));
    return families;
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

// "WAIT_ACCEPT" gives "accept".
std::string label_of(v1::Wait wait) {
  return conf::lower_case(v1::Wait_Name(wait).substr(std::size("WAIT")));
}

void measure_objects(const admin::AdapterReader& adapter, const Labels& labels, Scrape& scrape) {
  std::map<v1::EndpointState, int> states{{v1::ENDPOINT_STATE_CONNECTED, 0}};
  double service_points = 0, pending = 0, sent = 0, received = 0, outstanding = 0, errors = 0, fullest = 0;
  adapter.each_cell([&](const state::Cell& cell, uint32_t /*place*/) {
    if (cell.kind == state::Kind::service_point) ++service_points;
    if (cell.kind == state::Kind::request) ++pending;
    if (cell.kind == state::Kind::evd && cell.evd.length.get() != 0) {
      fullest = std::max(
          fullest, static_cast<double>(cell.evd.fill.get()) / static_cast<double>(cell.evd.length.get()));
    }
    if (cell.kind != state::Kind::endpoint) return;
    const state::EndpointCounters& counters = cell.endpoint.counters;
    ++states[admin::state_of(cell.endpoint.state)];
    sent += static_cast<double>(counters.bytes_sent.get());
    received += static_cast<double>(counters.bytes_received.get());
    const uint64_t posted = counters.requests_posted.get();
    outstanding += static_cast<double>(posted - std::min(posted, counters.requests_completed.get()));
    errors += static_cast<double>(counters.errors.get());
  });
  std::map<std::string, int> named;
  for (const auto& [state, count] : states)
    named[v1::EndpointState_Name(state).substr(std::size("ENDPOINT_STATE"))] = count;
  scrape.add_each(kEndpoints, labels, "state", named);
  scrape.add(kServicePoints, labels, service_points);
  scrape.add(kPending, labels, pending);
  scrape.add(kSent, labels, sent);
  scrape.add(kReceived, labels, received);
  scrape.add(kOutstanding, labels, outstanding);
  scrape.add(kErrors, labels, errors);
  scrape.add(kFullest, labels, fullest);
}

// A closed adapter's card may stay for months, but its failures are recent for ten minutes.
bool has_recent_failures(const admin::AdapterReader& adapter) {
  constexpr uint64_t kRecent = 600'000'000'000;
  const std::vector<state::Event> failures = adapter.failures();
  return !failures.empty() && admin::elapsed(failures.back().time, admin::now()) <= kRecent;
}

// One series an adapter, never one an endpoint: a job may have 100,000 of those.
void measure(const admin::AdapterReader& adapter, const JobLabels& job, Scrape& scrape) {
  const v1::Owner owner = admin::owner_of(adapter);
  const Labels labels{
      {"id", adapter.id().text()},  {"job", job.job},
      {"user", job.user},           {"program", owner.program()},
      {"adapter", owner.adapter()}, {"transport", tools::escape(adapter.card().transport.view())}};
  if (adapter.has_table()) measure_objects(adapter, labels, scrape);
  std::map<std::string, int> outcomes;
  for (const state::Event& event : adapter.failures()) {
    ++outcomes[v1::Outcome_Name(admin::outcome_of(event)).substr(std::size("OUTCOME"))];
  }
  scrape.add_each(kFailures, labels, "outcome", outcomes);
}

void write_counters(const Tally& tally, bool each_job, Scrape& scrape) {
  scrape.add_each(kAllFailures, {}, "cause", tally.failures);
  for (const auto& [transport, traffic] : tally.transports) {
    for (const TrafficMetric& metric : kTraffic)
      scrape.add(metric.by_transport, {{"transport", transport}}, static_cast<double>(traffic.*metric.sum));
  }
  if (!each_job) return;
  for (const auto& [of, job] : tally.jobs) {
    const Labels labels{{"job", of.job}, {"user", of.user}};
    scrape.add(kJobFailures, labels, static_cast<double>(job.failures));
    for (const TrafficMetric& metric : kTraffic)
      scrape.add(metric.by_job, labels, static_cast<double>(job.traffic.*metric.sum));
  }
}

// The gauges of the whole host.
class Health {
 public:
  Health() {
    for (int wait = v1::WAIT_ACCEPT; wait < v1::WAIT_MESSAGE; ++wait)
      stalled_[label_of(static_cast<v1::Wait>(wait))] = 0;
  }

  void add(const admin::AdapterReader& adapter) {
    if (!adapter.live()) return;
    processes_.insert(adapter.id().process());
    if (admin::is_stopped(adapter.pid())) stopped_.insert(adapter.id().process());
    const admin::Cells cells(adapter);
    const uint64_t now = admin::now();
    for (const state::Kind kind : {state::Kind::endpoint, state::Kind::request}) {
      cells.each(kind, 0, [&](const state::Cell& cell) {
        const v1::Wait wait = admin::stall_of(cells, cell, now, admin::kDefaultThreshold);
        if (wait != v1::WAIT_UNSPECIFIED) ++stalled_[label_of(wait)];
        return true;
      });
    }
  }

  void write(Scrape& scrape) const {
    scrape.add(kProcesses, {}, static_cast<double>(processes_.size()));
    scrape.add(kStopped, {}, static_cast<double>(stopped_.size()));
    scrape.add_each(kStalled, {}, "wait", stalled_);
  }

 private:
  std::set<admin::ObjectId> processes_;
  std::set<admin::ObjectId> stopped_;
  std::map<std::string, int> stalled_;
};

}  // namespace

class Metrics::Collector : public prometheus::Collectable {
 public:
  Collector(admin::Scope scope, bool each_adapter)
      : scope_(std::move(scope)), each_adapter_(each_adapter), tally_(admin::Folder(scope_)) {}

  void update() {
    const std::lock_guard lock(mutex_);
    tally_.update(admin::Folder(scope_));
  }

  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::lock_guard lock(mutex_);
    Scrape scrape;
    Health health;
    admin::Warnings warnings;
    size_t adapters = 0;
    try {
      const admin::Folder folder(scope_);
      tally_.update(folder);
      for (const admin::ObjectId& id : folder.list(warnings)) {
        const auto adapter = folder.open(id, warnings);
        if (adapter) health.add(*adapter);
        const bool is_wanted = adapter && each_adapter_ && (adapter->live() || has_recent_failures(*adapter));
        if (is_wanted && ++adapters <= kMostAdapters) measure(*adapter, tally_.labels_of(*adapter), scrape);
      }
    } catch (const std::exception& error) {
      warnings.emplace_back(error.what());
    }
    health.write(scrape);
    write_counters(tally_, each_adapter_, scrape);
    scrape.add(kOmitted, {}, static_cast<double>(adapters - std::min(adapters, kMostAdapters)));
    scrape.add(kWarnings, {}, static_cast<double>(warnings.size()));
    return scrape.take();
  }

 private:
  admin::Scope scope_;
  bool each_adapter_;
  mutable std::mutex mutex_;
  mutable Tally tally_;
};

Metrics::Metrics(const admin::Scope& scope, const TcpAddress& address, bool each_adapter)
    : collector_(std::make_shared<Collector>(scope, each_adapter)) {
  const std::string host = address.host == "localhost" ? "127.0.0.1" : address.host;
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(host + ':' + std::to_string(address.port));
  } catch (const std::exception&) {
    throw std::runtime_error("cannot serve metrics on " + address.text(address.port) +
                             " (see --metrics); is the address this host's, and the port free?");
  }
  exposer_->RegisterCollectable(collector_);
}

Metrics::~Metrics() = default;

void Metrics::update() { collector_->update(); }

int Metrics::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace redat::datd
