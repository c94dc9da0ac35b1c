#include "tools/common/host_ranges.h"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "conf/dat_conf.h"
#include "tools/common/number.h"

namespace redat::tools {

std::vector<std::string> split_host_list(std::string_view list) {
  std::vector<std::string> items(1);
  bool inside = false;
  for (const char letter : list) {
    inside = letter == '[' || (inside && letter != ']');
    if (inside || (letter != ',' && std::isspace(static_cast<unsigned char>(letter)) == 0)) {
      items.back() += letter;
    } else {
      items.emplace_back();
    }
  }
  for (std::string& item : items) item = conf::trimmed(item, "\"'");
  std::erase(items, "");
  return items;
}

bool expand_host_range(const std::string& item, size_t most, std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kMostRangesInName = 8;
  const size_t open = item.find('[');
  const size_t close = item.find(']');
  const bool ipv6_address = open < close && close != item.npos && item.find(':', open) < close;
  if (open == close || ipv6_address) {
    if (names.size() >= most) return false;
    names.push_back(item);
    return true;
  }
  const auto malformed = [&] {
    return std::invalid_argument(conf::quote(item) +
                                 " is not a range of hosts, such as n[1-64] or n[01-08,12]");
  };
  if (close == item.npos || close < open || std::ranges::count(item, '[') > kMostRangesInName)
    throw malformed();
  const std::vector<std::string> ranges = split_host_list(item.substr(open + 1, close - open - 1));
  if (ranges.empty()) throw malformed();
  for (const std::string& range : ranges) {
    const std::string from = range.substr(0, range.find('-'));
    const auto first = to_number<uint32_t>(from);
    const auto last = to_number<uint32_t>(range.substr(range.find('-') + 1));
    if (!first || !last || *last < *first) throw malformed();
    for (uint64_t number = *first; number <= *last; ++number) {
      std::string digits = std::to_string(number);
      digits.insert(0, from.size() - std::min(from.size(), digits.size()), '0');
      if (!expand_host_range(item.substr(0, open).append(digits).append(item, close + 1), most, names))
        return false;
    }
  }
  return true;
}

}  // namespace redat::tools
