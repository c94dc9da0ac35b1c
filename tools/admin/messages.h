// Turns published records into the API's messages.
#pragma once

#include <string>
#include <vector>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/adapter_reader.h"

namespace redat::admin {

// This host's name, escaped.
std::string host_name();

// Nanoseconds of CLOCK_REALTIME.
uint64_t now();
void set_time(uint64_t time, google::protobuf::Timestamp& out);

// "192.0.2.1" or "[2001:db8::1]"; empty while unknown.
std::string host_text(const state::Address& address);
// The same, then ":QUALIFIER" if there is one.
std::string address_text(const state::Address& address);

v1::Owner owner_of(const AdapterReader& adapter);
void add_totals(const std::vector<state::Cell>& cells, v1::Totals& totals);
bool ends_connection(const state::Event& event);

// Describes one adapter's records, as of one instant.
class Describer {
 public:
  // `cells` are the adapter's, in order of id. They are needed only to describe cells.
  explicit Describer(const AdapterReader& adapter, std::vector<state::Cell> cells = {});

  const std::vector<state::Cell>& cells() const { return cells_; }
  const state::Cell* find(uint64_t object) const;

  void describe(v1::Adapter& out) const;
  void describe(const state::Cell& cell, v1::ServicePoint& out) const;
  void describe(const state::Cell& cell, v1::PendingRequest& out) const;
  void describe(const state::Cell& cell, v1::Endpoint& out) const;
  static void describe_transitions(const state::Cell& cell, v1::Endpoint& out);
  void describe(const state::Event& event, v1::ClosedConnection& out) const;
  void describe(const state::Event& event, v1::Event& out) const;
  // An event about the adapter itself. The caller sets its kind.
  void describe_adapter_event(uint64_t time, v1::Event& out) const;

 private:
  template <class Message>
  void identify(uint64_t object, Message& out) const;
  void set_age(uint64_t since, google::protobuf::Duration& out) const;

  const AdapterReader& adapter_;
  std::vector<state::Cell> cells_;
  v1::Owner owner_;
  uint64_t now_;
};

}  // namespace redat::admin
