#pragma once

#include <memory>
#include <string>

#include "tools/datd/listen.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace redat::datd {

// Serves /metrics over HTTP, from construction to destruction. Each scrape reads the published state afresh.
class Metrics {
 public:
  // Throws std::runtime_error if it cannot listen.
  Metrics(const std::string& folder, const TcpAddress& address);
  ~Metrics();

  int port() const;

 private:
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace redat::datd
