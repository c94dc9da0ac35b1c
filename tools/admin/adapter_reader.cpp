#include "tools/admin/adapter_reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>

namespace redat::admin {
namespace {

using state::Cell;
using state::Event;

constexpr int kAttempts = 8;
constexpr uint32_t kMostCells = 1U << 20;

// Returns how many whole items were read.
template <class Item>
size_t read_items(int file, size_t offset, Item* items, size_t count) {
  const ssize_t size =
      TEMP_FAILURE_RETRY(pread(file, items, count * sizeof(Item), static_cast<off_t>(offset)));
  return size < 0 ? 0 : static_cast<size_t>(size) / sizeof(Item);
}

// For what has no sequence number and seldom changes: reads until two copies agree.
template <class Item>
std::vector<Item> read_settled(int file, size_t offset, size_t most) {
  std::vector<Item> items;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::vector<Item> again(most);
    again.resize(read_items(file, offset, again.data(), most));
    items.swap(again);
    const auto now = std::as_bytes(std::span(items));
    const auto before = std::as_bytes(std::span(again));
    if (std::equal(now.begin(), now.end(), before.begin(), before.end())) break;
  }
  return items;
}

size_t offset_of(uint32_t place) { return state::kCellsOffset + size_t{place} * sizeof(Cell); }

// The kernel copies bytes in no promised order, so the sequence numbers that vouch for a copy come from a
// read before it and a read after it.
template <size_t kMost>
struct CellCopy {
  size_t read(int table, uint32_t place, size_t count) {
    for (Cell* const copy : {before, cells, after}) count = read_items(table, offset_of(place), copy, count);
    return count;
  }
  bool whole(size_t i) const {
    return before[i].sequence == after[i].sequence && before[i].sequence % 2 == 0;
  }

  Cell before[kMost];
  Cell cells[kMost];
  Cell after[kMost];
};

void check_format(uint64_t magic, uint64_t expected, uint32_t version, const std::string& what) {
  if (magic != expected) throw std::runtime_error(what + " is garbled");
  if (version != state::kVersion) {
    throw std::runtime_error(what + " has format version " + std::to_string(version) +
                             ", and this tool reads " + std::to_string(state::kVersion));
  }
}

struct stat status_of(int file) {
  struct stat status {};
  fstat(file, &status);
  return status;
}

int lock_holder(int card) {
  struct flock lock {};
  lock.l_type = F_RDLCK;
  lock.l_start = state::kPidLockByte;
  lock.l_len = 1;
  return fcntl(card, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

}  // namespace

AdapterReader::AdapterReader(ObjectId id, tools::UniqueFd card) : id_(id), card_file_(std::move(card)) {
  if (read_items(card_file_.get(), 0, &card_, 1) != 1) throw std::runtime_error("the file is truncated");
  check_format(card_.magic, state::kCardMagic, card_.version, "the file");
  user_ = status_of(card_file_.get()).st_uid;
  pid_ = lock_holder(card_file_.get());
  if (pid_ <= 0) pid_ = card_.pid;
}

std::string AdapterReader::api_version() const {
  return std::to_string(card_.api.major) + '.' + std::to_string(card_.api.minor);
}

void AdapterReader::open_table() {
  const std::string link = "/proc/" + std::to_string(pid_) + "/fd/" + std::to_string(card_.table_descriptor);
  const std::string doing = "cannot open its table, " + link;
  // O_PATH first: really opening whatever else a wrong card names, such as a device, could have effects.
  const tools::UniqueFd found(tools::check_errno(open(link.c_str(), O_PATH | O_CLOEXEC), doing.c_str()));
  const std::string own = "/proc/self/fd/" + std::to_string(found.get());
  const auto is_the_table = [&](const struct stat& status) {
    return S_ISREG(status.st_mode) && status.st_ino == card_.table_inode && may_trust(status.st_uid, user_);
  };
  // The name first, since even fstat can hang on a file system that a user serves.
  const std::string name = std::filesystem::read_symlink(own);
  if (!(name.starts_with("/memfd:") || name.starts_with("/dev/shm/redat-state-")) ||
      !is_the_table(status_of(found.get()))) {
    throw std::runtime_error(doing + ": it is another file");
  }
  use_table(tools::UniqueFd(tools::check_errno(open(own.c_str(), O_RDONLY | O_CLOEXEC), doing.c_str())));
}

void AdapterReader::use_table(tools::UniqueFd table) {
  state::TableHeader header{};
  if (read_items(table.get(), 0, &header, 1) != 1) throw std::runtime_error("its table is truncated");
  check_format(header.magic, state::kTableMagic, header.version, "its table");
  table_ = std::move(table);
}

state::TableHeader AdapterReader::header() const {
  const auto headers = read_settled<state::TableHeader>(table_.get(), 0, 1);
  return headers.empty() ? state::TableHeader{} : headers.front();
}

void AdapterReader::each_cell(const std::function<void(const Cell&, uint32_t)>& visit) const {
  for (uint32_t place = 0; place < kMostCells;) {
    const std::vector<Cell> block = cells_at(place, kBlockCells);
    if (block.empty()) break;
    for (const Cell& cell : block) {
      if (cell.kind != state::Kind::unused && cell.id != 0) visit(cell, place);
      ++place;
    }
  }
}

// A process that is stopped in the middle of a change never finishes it. Its cell is shown as it stands.
Cell AdapterReader::cell_at(uint32_t place) const {
  CellCopy<1> copy;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (copy.read(table_.get(), place, 1) == 0) return {};
    if (copy.whole(0)) break;
  }
  return copy.cells[0];
}

std::vector<Cell> AdapterReader::cells_at(uint32_t first, size_t count) const {
  const auto copy = std::make_unique_for_overwrite<CellCopy<kBlockCells>>();
  const size_t found = copy->read(table_.get(), first, std::min(count, kBlockCells));
  std::vector<Cell> cells(copy->cells, copy->cells + found);
  for (uint32_t i = 0; i < found; ++i) {
    if (!copy->whole(i)) cells[i] = cell_at(first + i);
  }
  return cells;
}

bool AdapterReader::too_large() const {
  return static_cast<size_t>(status_of(table_.get()).st_size) > offset_of(kMostCells);
}

AdapterReader::Journal AdapterReader::journal(uint64_t first) const {
  constexpr uint64_t kSize = state::kJournalEvents;
  // The place after the newest event may be half written, so one event fewer than the ring holds is safe.
  const auto oldest_safe = [](uint64_t count) { return count < kSize ? 0 : count - kSize + 1; };
  Journal journal;
  // One read settles whether there is anything new, which is all that an idle watcher asks.
  if (read_items(table_.get(), offsetof(state::TableHeader, event_count), &journal.next, 1) == 1 &&
      journal.next == first) {
    return journal;
  }
  journal.next = header().event_count;
  if (journal.next <= first) return journal;

  const uint64_t start = std::max(first, oldest_safe(journal.next));
  std::vector<Event>& events = journal.events;
  events.resize(journal.next - start);
  const size_t to_end = std::min<size_t>(events.size(), kSize - start % kSize);
  read_items(table_.get(), state::kJournalOffset + start % kSize * sizeof(Event), events.data(), to_end);
  read_items(table_.get(), state::kJournalOffset, events.data() + to_end, events.size() - to_end);

  const uint64_t still_safe = std::max(start, oldest_safe(header().event_count));
  events.erase(events.begin(), events.begin() + static_cast<ptrdiff_t>(
                                                    std::min<uint64_t>(still_safe - start, events.size())));
  journal.missed = journal.next - first - events.size();
  return journal;
}

std::vector<Event> AdapterReader::failures() const {
  auto events = read_settled<Event>(card_file_.get(), sizeof(state::Card), state::kCardFailures);
  std::sort(events.begin(), events.end(), [](const Event& a, const Event& b) { return a.number < b.number; });
  return events;
}

}  // namespace redat::admin
