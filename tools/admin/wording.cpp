#include "tools/admin/wording.h"

#include <algorithm>
#include <cstdio>

namespace redat::admin {

using std::to_string;

std::string counted(uint64_t count, const char* one, const char* many) {
  return to_string(count) + ' ' + (count == 1 ? one : many);
}

std::string listed(std::span<const std::string> names) {
  constexpr size_t kMostNamed = 4;
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), kMostNamed)))
    text += (text.empty() ? "" : ", ") + name;
  return names.size() > kMostNamed ? text + " and " + to_string(names.size() - kMostNamed) + " more" : text;
}

std::string percent(double share) {
  char text[16] = "";
  std::snprintf(text, sizeof text, "%.*f%%", share > 0 && share < 0.0195 ? 1 : 0, 100 * share);
  return text;
}

std::string short_name(const v1::Owner& owner) {
  return owner.has_rank() ? "rank " + to_string(owner.rank()) : "pid " + to_string(owner.pid());
}

std::string name_of(const v1::Owner& owner) {
  if (owner.pid() == 0) return "a process on " + owner.host();
  const std::string where = "pid " + to_string(owner.pid()) + " on " + owner.host();
  if (owner.has_rank()) return short_name(owner) + " (" + where + ')';
  return owner.program().empty() ? where : owner.program() + " (" + where + ')';
}

std::string waiting_for(const char* whom, size_t waiters, bool all_are_ranks) {
  if (waiters == 0) return "";
  return "; " +
         (all_are_ranks ? counted(waiters, "rank waits", "ranks wait")
                        : counted(waiters, "process waits", "processes wait")) +
         " for " + whom;
}

}  // namespace redat::admin
