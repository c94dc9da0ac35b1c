#pragma once

#include <optional>
#include <string_view>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/adapter_reader.h"

namespace redat::admin {

// Whether a published job is the one asked for, or one of its steps. All are, if none is asked for.
bool is_in_job(std::string_view job, const std::string& asked);

// Decides which published records a filter selects.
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
  // For a failure from the history, whose adapter may be long gone.
  bool selects(const v1::ClosedConnection& closed) const;

 private:
  bool selects(const ObjectId& id, std::string_view transport, const state::Address& local,
               const state::Address& remote) const;
  bool matches(const std::string& whole) const;

  v1::Filter filter_;
  std::optional<ObjectId> id_;
};

}  // namespace redat::admin
