#include "tools/admin/history_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "ia/os/proc.h"
#include "tools/admin/history_folder.h"
#include "tools/common/escape.h"
#include "tools/common/number.h"
#include "tools/common/read_file.h"

namespace redat::admin {
namespace {

class HistoryReader {
 public:
  HistoryReader(uint64_t since, Warnings& warnings, const std::function<void(const RecordedFailure&)>& visit)
      : since_(since), warnings_(warnings), visit_(visit) {}

  void read_users(const std::string& folder) {
    for (const std::string& name : names_in(folder)) {
      if (tools::to_number<uid_t>(name)) read_user(folder + '/' += name);
    }
  }

  // The growing file comes first. If datd renames it meanwhile, its lines are then seen twice, and not never.
  void read_user(const std::string& folder) {
    const std::string growing = growing_history_file(folder);
    read_file(growing);
    for (const std::string& name : names_in(folder)) {
      const std::string path = folder + '/' += name;
      if (name.starts_with(kHistoryStem) && name.ends_with(kHistorySuffix) && path != growing)
        read_file(path);
    }
  }

 private:
  // Lines with one fault.
  struct Faulty {
    size_t first = 0;
    size_t count = 0;
  };

  std::vector<std::string> names_in(const std::string& folder) {
    auto names = ia::names_in(folder);
    if (!names && errno != ENOENT)
      warn("cannot read " + folder + ": " + std::generic_category().message(errno));
    return std::move(names).value_or(std::vector<std::string>());
  }

  void read_file(const std::string& path) {
    constexpr uint64_t kClockSlackSeconds = 3600;  // a file server dates the file by its own clock
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return;  // names_in() warns of a folder that cannot be entered
    if (!S_ISREG(status.st_mode)) return warn(path + " is not a regular file");
    if (static_cast<uint64_t>(status.st_mtime) + kClockSlackSeconds < since_ / 1'000'000'000) return;
    std::string text;
    try {
      text = tools::read_file(path, kLargestHistoryMib);
    } catch (const std::runtime_error& error) {
      if (access(path.c_str(), F_OK) == 0) warn(error.what());
    }
    read_lines(path, text);
  }

  void read_lines(const std::string& path, std::string_view text) {
    constexpr size_t kMostKindsOfFault = 8;
    std::map<std::string, Faulty> faults;
    for (size_t number = 1; !text.empty(); ++number) {
      const size_t end = text.find('\n');
      std::string_view line = text.substr(0, end);
      text.remove_prefix(std::min(text.size(), line.size() + 1));
      if (line.ends_with('\r')) line.remove_suffix(1);
      const std::string fault = end == text.npos ? "is cut short" : read_line(line);
      if (!fault.empty() && (faults.size() < kMostKindsOfFault || faults.contains(fault)))
        ++faults.try_emplace(fault, Faulty{number}).first->second.count;
    }
    for (const auto& [fault, lines] : faults) {
      warn(path + ':' += std::to_string(lines.first) + ": skipped a line that " +=
           fault + (lines.count > 1 ? "; likewise " + std::to_string(lines.count - 1) + " more" : ""));
    }
  }

  // Returns what is wrong with it, if anything.
  std::string read_line(std::string_view line) {
    if (line.empty()) return "";
    if (parse_history_line(line, failure_)) {
      visit_(failure_);
      return "";
    }
    const std::optional<unsigned> version = history_version(line);
    if (!version) return "datd did not write";
    if (*version == kHistoryVersion) return "is damaged";
    return "has format version " + std::to_string(*version) + ", while this tool reads " +
           std::to_string(kHistoryVersion);
  }

  void warn(const std::string& problem) { warnings_.push_back(tools::escape(problem)); }

  uint64_t since_;
  Warnings& warnings_;
  const std::function<void(const RecordedFailure&)>& visit_;
  RecordedFailure failure_;
};

}  // namespace

void read_history(const Scope& scope, uint64_t since, Warnings& warnings,
                  const std::function<void(const RecordedFailure&)>& visit) {
  try {
    if (scope.history.empty() || !find_history_folder(scope.history, geteuid() == 0)) return;
  } catch (const std::runtime_error& error) {
    return warnings.push_back(tools::escape(error.what()));
  }
  HistoryReader reader(since, warnings, visit);
  if (scope.history_user) return reader.read_user(scope.history + '/' + std::to_string(*scope.history_user));
  reader.read_users(scope.history);
}

}  // namespace redat::admin
