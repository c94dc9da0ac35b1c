#include "tools/admin/cells.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>

namespace redat::admin {

using state::Cell;
using state::Kind;

struct Cells::Index {
  struct Entry {
    uint64_t id;
    uint32_t place;
    Kind kind;
  };

  explicit Index(const AdapterReader& reader) : adapter(reader.id()), user(reader.user()) {
    reader.each_cell([&](const Cell& cell, uint32_t place) {
      entries.push_back({cell.id, place, cell.kind});
      if (cell.kind == Kind::request) children.emplace_back(cell.request.service_point, cell.id);
      if (cell.kind == Kind::paths) children.emplace_back(cell.paths.endpoint, cell.id);
    });
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.id < b.id; });
    std::sort(children.begin(), children.end());
  }

  auto first_above(uint64_t id) const {
    return std::partition_point(entries.begin(), entries.end(),
                                [&](const Entry& entry) { return entry.id <= id; });
  }

  ObjectId adapter;
  uid_t user;
  std::chrono::steady_clock::time_point begun = std::chrono::steady_clock::now();
  std::vector<Entry> entries;
  std::vector<Child> children;
};

Cells::Cells(const AdapterReader& adapter) : Cells(adapter, std::make_shared<Index>(adapter)) {}

Cells::Cells(const AdapterReader& adapter, std::shared_ptr<const Index> index)
    : adapter_(adapter), index_(std::move(index)) {}

// A listing makes a new index as it enters an adapter, and only a newer one replaces that. So whichever it
// finds later has every object that exists throughout the listing.
Cells Cells::for_paging(const AdapterReader& adapter, bool resumed) {
  constexpr size_t kRemembered = 8;
  static std::mutex mutex;
  static std::deque<std::shared_ptr<const Index>> recent;
  const auto remembered = [&] {
    return std::find_if(recent.begin(), recent.end(), [&](const auto& index) {
      return index->adapter == adapter.id() && index->user == adapter.user();
    });
  };
  if (resumed) {
    const std::lock_guard lock(mutex);
    if (const auto found = remembered(); found != recent.end()) return {adapter, *found};
  }
  Cells cells(adapter);
  const std::lock_guard lock(mutex);
  if (const auto found = remembered(); found != recent.end()) {
    if ((*found)->begun > cells.index_->begun) return cells;
    recent.erase(found);
  }
  recent.push_back(cells.index_);
  if (recent.size() > kRemembered) recent.pop_front();
  return cells;
}

std::optional<Cell> Cells::find(uint64_t id) const {
  const auto entry = index_->first_above(id - 1);
  if (entry == index_->entries.end() || entry->id != id) return std::nullopt;
  const Cell cell = adapter_.cell_at(entry->place);
  return cell.id == id && cell.kind == entry->kind ? std::optional(cell) : std::nullopt;
}

const state::EvdRecord* Cells::evd(uint64_t id) const {
  const auto [entry, added] = evds_.try_emplace(id);
  std::optional<state::EvdRecord>& record = entry->second;
  if (const auto cell = added ? find(id) : std::nullopt; cell && cell->kind == Kind::evd) record = cell->evd;
  return record ? &*record : nullptr;
}

std::span<const Cells::Child> Cells::children(uint64_t parent) const {
  const auto& all = index_->children;
  return {std::lower_bound(all.begin(), all.end(), Child(parent, 0)),
          std::upper_bound(all.begin(), all.end(), Child(parent, UINT64_MAX))};
}

void Cells::each(Kind kind, uint64_t after, const std::function<bool(const Cell&)>& visit) const {
  const auto end = index_->entries.end();
  for (auto entry = index_->first_above(after); entry != end;) {
    if (entry->kind != kind) {
      ++entry;
      continue;
    }
    // Objects that were made one after another mostly lie side by side, and are then read together.
    const uint32_t first = entry->place;
    auto last = entry;
    while (last + 1 != end && last[1].place == last->place + 1 &&
           last[1].place - first < AdapterReader::kBlockCells)
      ++last;
    const std::vector<Cell> cells = adapter_.cells_at(first, last->place - first + 1);
    for (size_t i = 0; entry <= last; ++entry, ++i) {
      if (i < cells.size() && cells[i].id == entry->id && cells[i].kind == kind && !visit(cells[i])) return;
    }
  }
}

}  // namespace redat::admin
