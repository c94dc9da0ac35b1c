#pragma once

#include <functional>
#include <string>
#include <vector>

#include "state/folder.h"
#include "state/layout.h"
#include "tools/admin/object_id.h"
#include "tools/common/unique_fd.h"

namespace redat::admin {

// Only root can open another user's file, so only root can be misled into it.
inline bool may_trust(uid_t file_owner, uid_t folder_owner) {
  return geteuid() != 0 || file_owner == folder_owner;
}

// Copies what one adapter publishes. It takes no lock and maps nothing, so neither side can hold up or crash
// the other, and it trusts none of the bytes.
class AdapterReader {
 public:
  // As many as are worth reading at once.
  static constexpr size_t kBlockCells = 128;

  struct Journal {
    std::vector<state::Event> events;
    uint64_t missed = 0;  // overwritten before they could be read
    uint64_t next = 0;    // where the next read starts
  };

  // Throws std::runtime_error for a card that is short, garbled or of another version.
  AdapterReader(ObjectId id, tools::UniqueFd card);

  // Opens the table that the card names. Throws std::runtime_error.
  void open_table();
  // Takes the table. Throws std::runtime_error if it is not one. It stays readable after its process has
  // ended.
  void use_table(tools::UniqueFd table);

  const ObjectId& id() const { return id_; }
  const state::Card& card() const { return card_; }
  std::string api_version() const;
  int pid() const { return pid_; }
  uid_t user() const { return user_; }
  bool live() const { return state::card_is_live(card_file_.get()); }
  bool has_table() const { return static_cast<bool>(table_); }

  // With no table, these give nothing.
  state::TableHeader header() const;
  // Visits the cells in use, each with its place in the table.
  void each_cell(const std::function<void(const state::Cell&, uint32_t)>& visit) const;
  state::Cell cell_at(uint32_t place) const;
  // The same for neighbours, in as few reads as one takes. It stops at the table's end.
  std::vector<state::Cell> cells_at(uint32_t first, size_t count) const;
  bool too_large() const;
  // The events from number `first` on.
  Journal journal(uint64_t first) const;

  // The failures on the card, in order.
  std::vector<state::Event> failures() const;

 private:
  ObjectId id_;
  tools::UniqueFd card_file_;
  tools::UniqueFd table_;
  state::Card card_{};
  int pid_ = 0;
  uid_t user_ = 0;
};

}  // namespace redat::admin
