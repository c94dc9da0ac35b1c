#include "state/table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <new>

#include "ia/os/error.h"
#include "ia/os/kernel.h"

namespace redat::state {
namespace {

constexpr size_t kGrowthStep = 65536;
static_assert(kJournalEvents * sizeof(Event) % kGrowthStep == 0);
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

bool make_private(std::byte* start, size_t size) noexcept {
  return mmap(start, size, kReadWrite, kPrivate | MAP_FIXED, -1, 0) != MAP_FAILED;
}

}  // namespace

Table::Table(bool shared) {
  if (shared) {
    file_ = ia::make_memory_file("make the table", "redat-state");
    if (!ia::seal_size(file_, true)) ia::fail_errno(errno, "seal the table");
    // The header, and one page at the journal's end to give the file its length. The rest waits for events.
    int error = allocate(0, kJournalOffset);
    if (error == 0) error = allocate(kCellsOffset - 1, kCellsOffset);
    if (error != 0) ia::fail_errno(error, "allocate the table");
  }
  if (!add_region(kCellsOffset)) throw std::bad_alloc();
  allocated_ = kCellsOffset;
  header().magic = kTableMagic;
  header().version = kVersion;
}

Table::~Table() {
  for (size_t i = 0; i < region_count_; ++i) munmap(regions_[i].start, regions_[i].size);
}

int Table::allocate(size_t start, size_t end) noexcept {
  if (!ia::file_size_allowed(end)) return EFBIG;
  const auto length = static_cast<off_t>(end - start);
  return TEMP_FAILURE_RETRY(fallocate(file_.get(), 0, static_cast<off_t>(start), length)) == 0 ? 0 : errno;
}

bool Table::add_region(size_t size) noexcept {
  const size_t count = region_count_;
  if (count == regions_.size()) return false;
  void* start = file_ && growth_error_ == 0
                    ? mmap(nullptr, size, kReadWrite, MAP_SHARED, file_.get(), static_cast<off_t>(mapped_))
                    : mmap(nullptr, size, kReadWrite, kPrivate, -1, 0);
  if (start == MAP_FAILED) return false;
  regions_[count] = {static_cast<std::byte*>(start), size};
  region_count_ = count + 1;
  mapped_ += size;
  return true;
}

bool Table::grow() noexcept {
  if (allocated_ == mapped_) {
    const size_t size = kGrowthStep << region_count_;
    try {
      // Room for every cell, so that give_back() never allocates.
      free_.reserve((mapped_ + size - kCellsOffset) / sizeof(Cell));
    } catch (const std::bad_alloc&) {
      return false;
    }
    if (!add_region(size)) return false;
  }
  const Extent& last = regions_[region_count_ - 1];
  const size_t left = mapped_ - allocated_;
  std::byte* fresh = last.start + last.size - left;
  if (file_ && growth_error_ == 0) {
    if (const int error = allocate(allocated_, allocated_ + kGrowthStep)) {
      if (!make_private(fresh, left)) return false;
      growth_error_ = error;
      header().incomplete = 1;
    }
  }
  allocated_ += kGrowthStep;
  for (size_t i = kGrowthStep / sizeof(Cell); i-- > 0;) free_.push_back(reinterpret_cast<Cell*>(fresh) + i);
  return true;
}

Cell* Table::take() noexcept {
  if (free_.empty() && !grow()) {
    header().incomplete = 1;
    return &spare_;
  }
  Cell* cell = free_.back();
  free_.pop_back();
  return cell;
}

void Table::give_back(Cell* cell) noexcept {
  if (cell != &spare_) free_.push_back(cell);
}

Event& Table::next_event() noexcept {
  const size_t offset = kJournalOffset + static_cast<size_t>(event_count_ % kJournalEvents) * sizeof(Event);
  if (file_ && offset + sizeof(Event) > journal_allocated_) {
    if (allocate(journal_allocated_, journal_allocated_ + kGrowthStep) != 0) return spare_event_;
    journal_allocated_ += kGrowthStep;
  }
  Event& event = *reinterpret_cast<Event*>(regions_[0].start + offset);
  event.number = event_count_;
  return event;
}

void Table::commit_event(const Event& event) noexcept {
  if (&event == &spare_event_) {
    header().incomplete = 1;
    return;
  }
  // Release: this event is whole before it is counted. Acquire: the next is not begun before that.
  __atomic_exchange_n(&header().event_count, ++event_count_, __ATOMIC_ACQ_REL);
}

void Table::abandon() noexcept {
  if (!file_) return;
  for (size_t i = 0; i < region_count_; ++i) make_private(regions_[i].start, regions_[i].size);
  file_.reset();
}

}  // namespace redat::state
