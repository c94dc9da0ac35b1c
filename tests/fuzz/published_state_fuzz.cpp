// The reader of the published state, on any bytes. An input is a table's header, then the card; the same
// bytes also serve as the start of the journal, as the cells and as an id.
#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

#include "tests/fuzz/require.h"
#include "tools/admin/adapter_reader.h"

namespace {

using namespace redat;
using fuzz::require;

void write_at(const tools::UniqueFd& file, size_t offset, std::string_view bytes) {
  require(pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
          static_cast<ssize_t>(bytes.size()));
}

void read_all(const admin::AdapterReader& reader, size_t size) {
  reader.each_cell([&](const state::Cell& cell, uint32_t place) {
    require(place < size / sizeof cell && reader.cell_at(place).id == cell.id);
  });
  require(reader.failures().size() <= state::kCardFailures);
  const uint64_t count = reader.header().event_count;
  for (const uint64_t first : {uint64_t{0}, count - 3}) {
    const auto journal = reader.journal(first);
    require(journal.events.size() < state::kJournalEvents);
    require(journal.events.size() + journal.missed == count - std::min(first, count));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (const auto id = admin::ObjectId::parse(input)) require(id->process().holds(*id));

  const std::string_view header = input.substr(0, sizeof(state::TableHeader));
  const std::string_view rest = input.substr(header.size());
  tools::UniqueFd card(memfd_create("card", MFD_CLOEXEC));
  tools::UniqueFd table(memfd_create("table", MFD_CLOEXEC));
  write_at(card, 0, rest);
  write_at(table, 0, header);
  write_at(table, state::kJournalOffset, rest);
  write_at(table, state::kCellsOffset, rest);
  try {
    admin::AdapterReader reader({}, std::move(card));
    reader.use_table(std::move(table));
    read_all(reader, size);
  } catch (const std::runtime_error&) {
    // Refused, which the tools report as a warning.
  }
  return 0;
}
