// Lists of hosts as Slurm writes them, such as "n[01-03,7],login".
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace redat::tools {

// The items between commas and blanks outside brackets, without quotes round them. None is empty.
std::vector<std::string> split_host_list(std::string_view list);

// Appends the names that one item stands for: n[01-03,7] is n01, n02, n03 and n7. Returns false if `names`
// would get more than `most`. Throws std::invalid_argument for a malformed range.
bool expand_host_range(const std::string& item, size_t most, std::vector<std::string>& names);

}  // namespace redat::tools
