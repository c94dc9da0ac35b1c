#include "ia/os/pages.h"

#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <string_view>

#include "ia/os/kernel.h"
#include "ia/os/proc.h"

namespace redat::ia {
namespace {

using Access = Pages::Access;

// The process's own entry is empty once its first thread has exited.
std::string maps_path() { return thread_proc_path("maps"); }

struct Area {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  bool readable = false;
  bool writable = false;
  bool of_file = false;
};

// The kernel's procmap_query, from Linux 6.11, which older headers lack.
struct Query {
  static constexpr unsigned long kRequest = _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104);
  static constexpr std::uint64_t kReadable = 1, kWritable = 2;

  std::uint64_t size = sizeof(Query);
  std::uint64_t flags = 0;
  std::uint64_t address = 0;
  std::uint64_t start = 0, end = 0, rights = 0, page_size = 0, offset = 0, inode = 0;
  std::array<std::uint64_t, 4> unused{};
};
static_assert(sizeof(Query) == _IOC_SIZE(Query::kRequest));

// Empty if there is no answer.
std::optional<Area> query(const Fd& maps, std::uint64_t address) {
  Query found{.address = address};
  if (ioctl(maps.get(), Query::kRequest, &found) != 0) return {};
  Area area;
  area.start = found.start;
  area.end = found.end;
  area.readable = (found.rights & Query::kReadable) != 0;
  area.writable = (found.rights & Query::kWritable) != 0;
  area.of_file = found.inode != 0;
  return area;
}

// Also skips the separator that follows.
std::uint64_t take_number(std::string_view& text, int base) {
  std::uint64_t value = 0;
  const char* const end = std::from_chars(text.begin(), text.end(), value, base).ptr;
  text.remove_prefix(std::min(text.size(), static_cast<std::size_t>(end - text.begin()) + 1));
  return value;
}

// Finds the area that holds the address, and drops the lines up to it from the list.
std::optional<Area> take_area(std::string_view& list, std::uint64_t address) {
  while (!list.empty()) {
    std::string_view line = list.substr(0, list.find('\n'));
    list.remove_prefix(std::min(list.size(), line.size() + 1));
    Area area;
    area.start = take_number(line, 16);
    area.end = take_number(line, 16);
    if (area.end <= address) continue;
    if (area.start > address || line.size() < 5) break;
    area.readable = line[0] == 'r';
    area.writable = line[1] == 'w';
    line.remove_prefix(5);
    for (int skipped = 0; skipped < 3; ++skipped) take_number(line, 16);  // the offset and the device
    area.of_file = take_number(line, 10) != 0;
    return area;
  }
  return {};
}

// The futex calls serve as probes: every kernel and sandbox has them, and a fault there is only an error.
bool no_fault(long result) { return result >= 0 || errno != EFAULT; }

// syscall() takes one register for each argument, so a 64-bit one would shift the rest in a 32-bit build.
std::uintptr_t argument(std::uint64_t value) { return static_cast<std::uintptr_t>(value); }

bool word_is_readable(std::uint64_t word) {
  std::uint32_t unused = 0;
  return no_fault(syscall(SYS_futex, argument(word), FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused, 0));
}

// An atomic OR with 0, so a concurrent store is not lost.
bool word_is_writable(std::uint64_t word) {
  constexpr int kChangeNothing = FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0x7a5);
  std::uint32_t unused = 0;
  return no_fault(syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0L, argument(word), kChangeNothing));
}

bool on_each_page(std::uint64_t address, std::uint64_t length, bool (*probe)(std::uint64_t word)) {
  const auto page = static_cast<std::uint64_t>(getpagesize());
  for (std::uint64_t at = address; at - address < length; at += page - at % page) {
    if (!probe(at - at % sizeof(std::uint32_t))) return false;
  }
  return true;
}

// Whether one mapping holds all but the last of these pages. mremap(2) checks that before it finds the last
// page in the way of growing.
bool is_one_mapping(std::uint64_t start, std::uint64_t length, std::uint64_t page) {
  return word_is_readable(start + length - page) &&
         syscall(SYS_mremap, argument(start), argument(length - page), argument(length), 0) < 0 &&
         (errno == ENOMEM || errno == EAGAIN);
}

// A part of the mapping at the address, whose first page stands for the rest. Empty once `tries` are used up,
// as on huge pages and a device's memory, for which the check always fails.
std::optional<Area> try_area(std::uint64_t address, std::uint64_t end, bool for_writing, int& tries) {
  const auto page = static_cast<std::uint64_t>(getpagesize());
  const std::uint64_t start = address - address % page;
  std::uint64_t pages = (end - 1 - start) / page;
  while (pages > 1 && --tries > 0 && !is_one_mapping(start, (pages + 1) * page, page)) pages /= 2;
  if (--tries <= 0) return {};
  const std::uint64_t word = address - address % sizeof(std::uint32_t);
  const bool writable = for_writing && word_is_writable(word);
  return Area{start, start + std::max<std::uint64_t>(pages, 1) * page, writable || word_is_readable(word),
              writable, pages > 1};
}

// Empty if `area_at` does not know some part of the range.
std::optional<Access> access_by_areas(std::uint64_t address, std::uint64_t length, const auto& area_at) {
  Access access = Access::write;
  for (const std::uint64_t end = address + length; address < end;) {
    const std::optional<Area> area = area_at(address);
    if (!area) return {};
    address = std::min(area->end, end);
    // A mapping may go on past the end of its file.
    if ((!area->readable && !area->writable) ||
        (area->of_file && !on_each_page(address - 1, 1, word_is_readable)))
      return Access::none;
    if (!area->writable) access = Access::read;
  }
  return access;
}

}  // namespace

bool pages_take_writes(std::uint64_t address, std::uint64_t length) {
  return on_each_page(address, length, word_is_writable);
}

Pages::Pages() : queries_("REDAT_PROCMAP_QUERY") {
  if (!queries_.allowed()) return;
  maps_ = Fd::attempt(open, maps_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (maps_ && !query(maps_, reinterpret_cast<std::uintptr_t>(this))) maps_.reset();
}

Access Pages::access(std::uint64_t address, std::uint64_t length, bool for_writing) const {
  std::optional<Access> known;
  if (maps_ && !queries_.slow_to_ask() && queries_.allowed()) {
    known = access_by_areas(address, length, [this](std::uint64_t at) { return query(maps_, at); });
  } else if (int tries = 256; !under_memcheck_) {
    known = access_by_areas(address, length, [&](std::uint64_t at) {
      return try_area(at, address + length, for_writing, tries);
    });
  }
  if (!known) {
    // The last resort, since this file grows with every shm connection.
    const std::string text = read_file(maps_path()).value_or("");
    std::string_view list = text;
    known = access_by_areas(address, length, [&list](std::uint64_t at) { return take_area(list, at); });
  }
  if (known) return std::min(*known, for_writing ? Access::write : Access::read);
  return on_each_page(address, length, word_is_readable) ? Access::read : Access::none;
}

}  // namespace redat::ia
