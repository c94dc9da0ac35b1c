// Turns published records into the API's messages.
#pragma once

#include <string>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/cells.h"

namespace redat::admin {

// The most items in one response.
inline constexpr int kLargestPage = 20000;

// This host's name, escaped.
std::string host_name();

// Nanoseconds of CLOCK_REALTIME.
uint64_t now();
void set_time(uint64_t time, google::protobuf::Timestamp& out);
// The reverse, for any Timestamp: it saturates.
uint64_t time_of(const google::protobuf::Timestamp& time);

// "192.0.2.1" or "[2001:db8::1]"; empty while unknown.
std::string host_text(const state::Address& address);
// The same, then ":QUALIFIER" if there is one.
std::string address_text(const state::Address& address);

v1::Owner owner_of(const AdapterReader& adapter);
void add_totals(const AdapterReader& adapter, v1::Totals& totals);
v1::EndpointState state_of(uint32_t state);
v1::Outcome outcome_of(const state::Event& event);
// Whether the connection broke because the peer's process ended.
bool peer_died(const state::Event& event);
bool peer_died(const v1::ClosedConnection& closed);
bool ends_connection(const state::Event& event);

// Describes one adapter's records, as of one instant.
class Describer {
 public:
  explicit Describer(const AdapterReader& adapter);

  void describe(v1::Adapter& out) const;
  void describe(const Cells& cells, const state::Cell& cell, v1::ServicePoint& out) const;
  void describe(const Cells& cells, const state::Cell& cell, v1::PendingRequest& out) const;
  void describe(const Cells& cells, const state::Cell& cell, v1::Endpoint& out) const;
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
  v1::Owner owner_;
  uint64_t now_;
};

}  // namespace redat::admin
