// What this process holds and uses, as the kernel reports it.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace redat::test {

struct Holdings {
  size_t threads = 0;
  size_t descriptors = 0;
  size_t shared_mappings = 0;

  static Holdings now();
  bool operator==(const Holdings&) const = default;
  std::string text() const;
};

// The entries of a folder such as /proc/self/task, which are numbers.
std::vector<int> numbered_entries(const std::string& folder);
std::vector<int> open_descriptors();
// The value after "key:" in a status file under /proc.
std::string status_field(const std::string& path, const std::string& key);
// The same, of each thread but the first that is still running.
std::vector<std::string> field_of_other_threads(const std::string& key);

size_t resident_bytes();
// Of all threads together.
std::chrono::microseconds cpu_time();
long voluntary_switches();

}  // namespace redat::test
