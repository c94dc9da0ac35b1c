#pragma once

#include <memory>
#include <string>

#include "tools/admin/folder.h"
#include "tools/datd/listen.h"

namespace prometheus {
class Exposer;
}  // namespace prometheus

namespace redat::datd {

// Serves /metrics over HTTP, from construction to destruction. Each scrape reads the published state afresh.
class Metrics {
 public:
  // Throws std::runtime_error if it cannot listen.
  Metrics(const admin::Scope& scope, const TcpAddress& address, bool each_adapter);
  ~Metrics();

  int port() const;
  // Brings the counters up to date between scrapes.
  void update();

 private:
  class Collector;
  std::shared_ptr<Collector> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace redat::datd
