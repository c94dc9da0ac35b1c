#include "dat/selection.h"

#include <fnmatch.h>

#include <algorithm>

#include "conf/dat_conf.h"
#include "dat/report.h"

namespace redat::dat {
namespace {

std::vector<std::string> patterns_in(std::string_view text) {
  std::vector<std::string> patterns;
  for (std::size_t start = 0;
       (start = text.find_first_not_of(", \t\r\n", start)) != std::string_view::npos;) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    patterns.emplace_back(item.substr(0, item.find_last_not_of(" \t\r\n") + 1));
    start += item.size();
  }
  return patterns;
}

}  // namespace

bool keep_selected(std::vector<Key>& keys) {
  const std::string_view text = setting("REDAT_ADAPTERS");
  const std::vector<std::string> patterns = patterns_in(text);
  if (patterns.empty()) return false;
  std::erase_if(keys, [&](const Key& key) {
    return std::none_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), key.name.c_str(), 0) == 0;
    });
  });
  if (keys.empty()) report_invalid_setting("REDAT_ADAPTERS: no adapter matches " + conf::quote(text));
  return true;
}

}  // namespace redat::dat
