// Any bytes as a dat.conf. Whatever is accepted must survive being written out again, and whatever is refused
// must have a printable reason.
#include <algorithm>
#include <cstdint>

#include "conf/dat_conf.h"
#include "tests/fuzz/require.h"

namespace {

using redat::conf::Entry;
using redat::fuzz::require;

std::string field(const std::string& text) {
  std::string out = "\"";
  for (const char c : text) out += {'\\', c};
  return out + "\" ";
}

void check_round_trip(const Entry& entry) {
  const std::string line =
      field(entry.name) + (entry.kernel ? "k" : "u") + std::to_string(entry.version.major) + '.' +
      std::to_string(entry.version.minor) + (entry.thread_safe ? " " : " non") + "threadsafe" +
      (entry.is_default ? " " : " non") + "default " + field(entry.library) + field(entry.provider_version) +
      field(entry.ia_params) + field(entry.platform_params);
  const redat::conf::File file = redat::conf::parse(line);
  require(file.entries.size() == 1 && file.problems.empty());
  Entry again = file.entries.front();
  again.line = entry.line;
  require(again == entry);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const redat::conf::File file = redat::conf::parse({reinterpret_cast<const char*>(data), size});
  int last_line = 0;
  for (const Entry& entry : file.entries) {
    require(entry.line > last_line && !entry.name.empty() && entry.name.size() <= redat::conf::kMaxNameBytes);
    // The registry joins these two with a newline, into a C string.
    require((entry.ia_params + entry.platform_params).find_first_of(std::string{'\n', '\0'}) ==
            std::string::npos);
    last_line = entry.line;
    check_round_trip(entry);
  }
  for (const redat::conf::Problem& problem : file.problems) {
    require(!problem.field.empty() && !problem.message.empty());
    require(std::all_of(problem.message.begin(), problem.message.end(),
                        [](char c) { return c >= ' ' && c <= '~'; }));
  }
  return 0;
}
