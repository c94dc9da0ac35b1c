#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "tools/admin/adapter_reader.h"

namespace redat::admin {

// An adapter's cells by id. It keeps only their places, and reads each cell when it is asked for.
class Cells {
 public:
  using Child = std::pair<uint64_t, uint64_t>;  // the parent's id and its own

  explicit Cells(const AdapterReader& adapter);
  // The same for a page of a list. A page that has `resumed` in this adapter uses the places that an earlier
  // one found, if they are still remembered, so that a listing reads the table once.
  static Cells for_paging(const AdapterReader& adapter, bool resumed);

  std::optional<state::Cell> find(uint64_t id) const;
  // Read once, however many endpoints share it.
  const state::EvdRecord* evd(uint64_t id) const;
  // A service point's requests, or an endpoint's paths.
  std::span<const Child> children(uint64_t parent) const;
  // Visits those of a kind with ids above `after`, in order, while `visit` returns true.
  void each(state::Kind kind, uint64_t after, const std::function<bool(const state::Cell&)>& visit) const;

 private:
  struct Index;
  Cells(const AdapterReader& adapter, std::shared_ptr<const Index> index);

  const AdapterReader& adapter_;
  std::shared_ptr<const Index> index_;
  mutable std::map<uint64_t, std::optional<state::EvdRecord>> evds_;
};

}  // namespace redat::admin
