#include "tools/datd/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <map>

#include "tools/admin/folder.h"
#include "tools/admin/messages.h"

namespace redat::datd {
namespace {

namespace v1 = admin::v1;
using Labels = std::vector<prometheus::ClientMetric::Label>;

struct Gauge {
  const char* name;
  const char* help;
};

// Gauges all: a sum over the endpoints that exist falls when one is freed.
constexpr Gauge kEndpoints{"redat_endpoints", "Endpoints, by state."};
constexpr Gauge kServicePoints{"redat_service_points", "Service points."};
constexpr Gauge kPending{"redat_pending_requests", "Connection requests that await an answer."};
constexpr Gauge kSent{"redat_sent_bytes", "Bytes sent by the endpoints that exist."};
constexpr Gauge kReceived{"redat_received_bytes", "Bytes received by the endpoints that exist."};
constexpr Gauge kOutstanding{"redat_outstanding_requests",
                             "Sends, RDMA and atomics posted and not completed."};
constexpr Gauge kErrors{"redat_completion_errors", "Error completions of the endpoints that exist."};
constexpr Gauge kFullest{"redat_evd_fill_ratio", "How full the fullest EVD is, from 0 to 1."};
constexpr Gauge kFailures{"redat_recent_failures",
                          "Failed connections among an adapter's last 128, by outcome."};
constexpr Gauge kWarnings{"redat_state_warnings", "Problems met in reading the published state."};

class Scrape {
 public:
  void add(const Gauge& gauge, Labels labels, double value) {
    prometheus::MetricFamily& family = families_[gauge.name];
    family.name = gauge.name;
    family.help = gauge.help;
    family.type = prometheus::MetricType::Gauge;
    family.metric.emplace_back().label = std::move(labels);
    family.metric.back().gauge.value = value;
  }

  void add_each(const Gauge& gauge, const Labels& labels, const char* label,
                const std::map<std::string, int>& counts) {
    for (const auto& [value, count] : counts) {
      Labels all = labels;
      all.push_back({label, value});
      add(gauge, std::move(all), count);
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

void measure_objects(const admin::Describer& describer, const Labels& labels, Scrape& scrape) {
  std::map<std::string, int> states{{"CONNECTED", 0}};
  double sent = 0, received = 0, outstanding = 0, errors = 0, fullest = 0;
  for (const state::Cell& cell : describer.cells()) {
    if (cell.kind == state::Kind::evd && cell.evd.length.get() != 0) {
      fullest = std::max(
          fullest, static_cast<double>(cell.evd.fill.get()) / static_cast<double>(cell.evd.length.get()));
    }
    if (cell.kind != state::Kind::endpoint) continue;
    v1::Endpoint endpoint;
    describer.describe(cell, endpoint);
    ++states[v1::EndpointState_Name(endpoint.state()).substr(std::size("ENDPOINT_STATE"))];
    sent += static_cast<double>(endpoint.bytes_sent());
    received += static_cast<double>(endpoint.bytes_received());
    outstanding += static_cast<double>(endpoint.requests_posted() -
                                       std::min(endpoint.requests_posted(), endpoint.requests_completed()));
    errors += static_cast<double>(endpoint.errors());
  }
  v1::Totals totals;
  admin::add_totals(describer.cells(), totals);
  scrape.add_each(kEndpoints, labels, "state", states);
  scrape.add(kServicePoints, labels, totals.service_points());
  scrape.add(kPending, labels, totals.pending_requests());
  scrape.add(kSent, labels, sent);
  scrape.add(kReceived, labels, received);
  scrape.add(kOutstanding, labels, outstanding);
  scrape.add(kErrors, labels, errors);
  scrape.add(kFullest, labels, fullest);
}

// One series an adapter, never one an endpoint: a job may have 100,000 of those.
void measure(const admin::AdapterReader& adapter, Scrape& scrape) {
  const admin::Describer describer(adapter, adapter.cells());
  v1::Adapter described;
  describer.describe(described);
  const Labels labels{{"id", described.id()},
                      {"program", described.owner().program()},
                      {"adapter", described.owner().adapter()},
                      {"transport", described.transport()}};
  if (adapter.has_table()) measure_objects(describer, labels, scrape);
  std::map<std::string, int> outcomes;
  for (const state::Event& event : adapter.failures()) {
    v1::ClosedConnection closed;
    describer.describe(event, closed);
    ++outcomes[v1::Outcome_Name(closed.outcome()).substr(std::size("OUTCOME"))];
  }
  scrape.add_each(kFailures, labels, "outcome", outcomes);
}

class Collector : public prometheus::Collectable {
 public:
  explicit Collector(std::string folder) : folder_(std::move(folder)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    Scrape scrape;
    admin::Warnings warnings;
    try {
      const admin::Folder folder(folder_);
      for (const admin::ObjectId& id : folder.list(warnings)) {
        if (const auto adapter = folder.open(id, warnings)) measure(*adapter, scrape);
      }
    } catch (const std::exception& error) {
      warnings.emplace_back(error.what());
    }
    scrape.add(kWarnings, {}, static_cast<double>(warnings.size()));
    return scrape.take();
  }

 private:
  std::string folder_;
};

}  // namespace

Metrics::Metrics(const std::string& folder, const TcpAddress& address)
    : collector_(std::make_shared<Collector>(folder)) {
  const std::string host = address.host == "localhost" ? "127.0.0.1" : address.host;
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(host + ':' + std::to_string(address.port));
  } catch (const std::exception&) {
    throw std::runtime_error("cannot serve metrics on " + address.text(address.port) +
                             "; is the port in use?");
  }
  exposer_->RegisterCollectable(collector_);
}

Metrics::~Metrics() = default;

int Metrics::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace redat::datd
