#include "tests/support/usage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>

namespace redat::test {
namespace {

size_t count_shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line[line.find(' ') + 4] == 's') ++count;
  }
  return count;
}

// A joined thread lingers in /proc for a moment, but the kernel has marked it as exiting by then.
size_t count_threads() {
  constexpr unsigned kExiting = 4;
  size_t count = 0;
  for (const int thread : numbered_entries("/proc/self/task")) {
    std::ifstream stat("/proc/self/task/" + std::to_string(thread) + "/stat");
    std::string line;
    if (!std::getline(stat, line)) continue;
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string flags;  // the seventh field after the name
    for (int field = 0; field < 7; ++field) fields >> flags;
    if ((std::stoul(flags) & kExiting) == 0) ++count;
  }
  return count;
}

rusage own_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage;
}

}  // namespace

Holdings Holdings::now() { return {count_threads(), open_descriptors().size(), count_shared_mappings()}; }

std::string Holdings::text() const {
  return std::to_string(threads) + " threads, " + std::to_string(descriptors) + " descriptors, " +
         std::to_string(shared_mappings) + " shared mappings";
}

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    numbers.push_back(std::stoi(entry.path().filename()));
  return numbers;
}

std::vector<int> open_descriptors() {
  std::vector<int> descriptors = numbered_entries("/proc/self/fd");
  // The listing's own descriptor is closed by now.
  std::erase_if(descriptors, [](int fd) { return fcntl(fd, F_GETFD) < 0; });
  return descriptors;
}

std::string status_field(const std::string& path, const std::string& key) {
  std::ifstream status(path);
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key + ":")) return line.substr(line.find_first_not_of(" \t", key.size() + 1));
  }
  throw std::runtime_error("no " + key + " in " + path);
}

std::vector<std::string> field_of_other_threads(const std::string& key) {
  std::vector<std::string> values;
  for (const int thread : numbered_entries("/proc/self/task")) {
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    std::map<std::string, std::string> fields;
    for (std::string name, value; std::getline(status, name, ':') && std::getline(status, value);)
      fields[name] = value;
    // The file of a thread that has ended is gone, or counts no threads.
    if (thread != getpid() && std::atoi(fields["Threads"].c_str()) != 0) values.push_back(fields.at(key));
  }
  return values;
}

size_t resident_bytes() { return std::stoull(status_field("/proc/self/status", "VmRSS")) * 1024; }

std::chrono::microseconds cpu_time() {
  const rusage usage = own_usage();
  return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         std::chrono::microseconds(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

long voluntary_switches() { return own_usage().ru_nvcsw; }

}  // namespace redat::test
