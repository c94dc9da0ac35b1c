#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <vector>

#include "ia/os/fd.h"
#include "state/layout.h"

namespace redat::state {

// The memory that holds the journal and the cells. Nothing that is read back from it serves as an address or
// a length, so a scribble on it cannot hurt the application. Pages are allocated before they are touched, and
// the file cannot shrink, so there is no SIGBUS.
class Table {
 public:
  // With `shared`, throws ia::Error if there is no memfd to be had. Else only std::bad_alloc.
  explicit Table(bool shared);
  ~Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  int descriptor() const noexcept { return file_.get(); }
  // The errno that sent later cells to private memory, or 0.
  int growth_error() const noexcept { return growth_error_; }
  TableHeader& header() noexcept { return *reinterpret_cast<TableHeader*>(regions_[0].start); }

  // A cell with a stable address. With no memory at all, a spare one that several objects may share.
  Cell* take() noexcept;
  void give_back(Cell* cell) noexcept;

  // The journal's next place, to fill and then commit.
  Event& next_event() noexcept;
  void commit_event(const Event& event) noexcept;
  uint64_t event_count() const noexcept { return event_count_; }
  const Event& event(uint64_t number) const noexcept {
    return reinterpret_cast<const Event*>(regions_[0].start + kJournalOffset)[number % kJournalEvents];
  }

  // Swaps every mapping for private zeros. Async-signal-safe.
  void abandon() noexcept;

 private:
  struct Extent {
    std::byte* start;
    size_t size;
  };

  int allocate(size_t start, size_t end) noexcept;
  bool add_region(size_t size) noexcept;
  bool grow() noexcept;

  Cell spare_{};
  Event spare_event_{};
  ia::Fd file_;
  int growth_error_ = 0;
  std::array<Extent, 24> regions_{};     // each twice the one before; fixed, so that abandon() can walk it
  std::atomic<size_t> region_count_{0};  // stored after the region is filled in
  size_t mapped_ = 0;                    // file offsets: the end of the last region,
  size_t allocated_ = 0;                 // and of the pages that exist
  std::vector<Cell*> free_;
  size_t journal_allocated_ = kJournalOffset;
  uint64_t event_count_ = 0;
};

}  // namespace redat::state
