// Turns published records into the API's messages, and decides which of them a filter selects.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/adapter_reader.h"

namespace redat::admin {

// Nanoseconds of CLOCK_REALTIME.
uint64_t now();
void set_time(uint64_t time, google::protobuf::Timestamp& out);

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

class Selector {
 public:
  // Throws Failure if the filter's id is not one.
  explicit Selector(const v1::Filter& filter);

  // Whether the adapter, or something in it, might be selected.
  bool may_select(const ObjectId& adapter) const;
  bool may_select(const AdapterReader& adapter) const;
  // Whether the adapter itself is.
  bool selects(const AdapterReader& adapter) const;
  // These take what is in an adapter that may be selected.
  bool selects(const AdapterReader& adapter, const state::Cell& cell) const;
  bool selects(const AdapterReader& adapter, const state::Event& event) const;

 private:
  bool selects(const ObjectId& id, std::string_view transport, const state::Address& local,
               const state::Address& remote) const;
  bool matches(const state::Address& address) const;

  v1::Filter filter_;
  std::optional<ObjectId> id_;
};

// This host's name, escaped.
std::string host_name();

}  // namespace redat::admin
