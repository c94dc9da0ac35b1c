// The commands that use the admin API. Each prints its answer, and throws admin::Failure or sets the
// session's status if it fails.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "tools/datctl/session.h"

namespace redat::datctl {

struct Selection {
  int pid = 0;
  std::string program;
  std::string adapter;
  std::string transport;
  std::string address;
  std::string id;
  std::string job;
  std::optional<uint32_t> rank;
  bool stalled = false;
  double threshold = 2;              // the seconds that make a wait a stall
  std::string state;                 // endpoints
  bool wide = false;                 // endpoints
  bool failed_only = false;          // closed connections
  std::optional<std::string> since;  // closed connections
};

struct TopOptions {
  double interval = 1;
  size_t count = 0;  // 0 means until interrupted
  size_t rows = 0;   // 0 means what fits a terminal, or else 20
};

void list_processes(Session& session, const Selection& selection);
void list_adapters(Session& session, const Selection& selection);
void list_listeners(Session& session, const Selection& selection);
void list_requests(Session& session, const Selection& selection);
void list_endpoints(Session& session, const Selection& selection);
void list_closed(Session& session, const Selection& selection);
void why(Session& session, const Selection& selection);
void show(Session& session, const std::string& id);
// Ends after `count` events, unless that is 0.
void watch(Session& session, const Selection& selection, size_t count);
void top(Session& session, const Selection& selection, const TopOptions& options);

void disconnect(Session& session, const std::string& id);
void reject(Session& session, const std::string& id);
// `process` is an id or a pid.
void set_log_level(Session& session, const std::string& process, const std::string& level);

}  // namespace redat::datctl
