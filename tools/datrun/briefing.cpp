#include "tools/datrun/briefing.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "tools/common/number.h"
#include "tools/common/unique_fd.h"
#include "tools/datrun/token.h"

namespace redat::datrun {
namespace {

using Kind = Record::Kind;

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

// These name one host, or things in one login session, and would be wrong elsewhere.
bool belongs_to_host(const std::string& entry) {
  constexpr std::array kStarts{"HOSTNAME=",   "HOST=",        "DISPLAY=",         "XAUTHORITY=",  "SSH_",
                               "KRB5CCNAME=", "XDG_SESSION_", "XDG_RUNTIME_DIR=", "DBUS_SESSION_"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return entry.starts_with(start); });
}

void set_if_unset(const std::string& entry) {
  const size_t equals = entry.find('=');
  if (equals != entry.npos) setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 0);
}

// By the name that the shell has for it: an automounter's link is valid on more hosts than its target.
std::string working_directory() {
  const std::unique_ptr<char, void (*)(void*)> path(get_current_dir_name(), std::free);
  if (!path) tools::check_errno(-1, "cannot name the working directory");
  return path.get();
}

}  // namespace

std::string Briefing::encode(const Settings& settings) {
  std::string records;
  const auto add = [&](Kind kind, std::string text) { records += Record{kind, 0, std::move(text)}.encode(); };
  add(Kind::version, std::string(kRecordVersion));
  for (const Host& host : settings.layout.hosts()) add(Kind::place, host.name);
  add(Kind::directory, working_directory());
  const mode_t mask = umask(0);
  umask(mask);
  add(Kind::umask, std::to_string(mask));
  add(Kind::variable, std::string(kTokenVariable) + '=' + new_token());
  for (const std::string& entry : environment()) add(Kind::variable, entry);
  if (isatty(STDOUT_FILENO) == 1 || isatty(STDERR_FILENO) == 1) add(Kind::terminal, "");
  for (const std::string& word : command_line_to_join(settings)) add(Kind::argument, word);
  add(Kind::start, "");
  return records;
}

bool Briefing::add(Record record) {
  if (record.kind == Kind::version && record.text != kRecordVersion) {
    throw std::runtime_error("this host's datrun is started by version " + std::string(kRecordVersion) +
                             " of the protocol, not " + record.text + ": install one release on all hosts");
  }
  if (record.kind == Kind::place) places_.push_back(record.text);
  if (record.kind == Kind::directory) directory_ = record.text;
  if (record.kind == Kind::umask) umask_ = tools::to_number<mode_t>(record.text).value_or(S_IRWXG | S_IRWXO);
  if (record.kind == Kind::variable) variables_.push_back(record.text);
  if (record.kind == Kind::terminal) terminal_ = true;
  if (record.kind == Kind::argument) arguments_.push_back(record.text);
  return record.kind == Kind::start;
}

size_t Briefing::place_of(const std::string& name) const {
  const auto found = std::ranges::find(places_, name);
  if (found == places_.end()) throw std::runtime_error("'" + name + "' is not among the job's hosts");
  return static_cast<size_t>(found - places_.begin());
}

Settings Briefing::adopt(size_t place, bool keep_environment) const {
  tools::check_errno(chdir(directory_.c_str()),
                     ("cannot enter the working directory '" + directory_ + "'").c_str());
  umask(umask_);
  for (const std::string& entry : environment()) {
    if (!keep_environment && !belongs_to_host(entry)) unsetenv(entry.substr(0, entry.find('=')).c_str());
  }
  unsetenv(kTokenVariable);
  for (const std::string& entry : variables_) {
    if (!belongs_to_host(entry)) set_if_unset(entry);
  }
  setenv("PWD", directory_.c_str(), 1);

  std::vector<std::string> words{"--index", std::to_string(place)};
  words.insert(words.end(), arguments_.begin(), arguments_.end());
  const std::variant<Settings, int> parsed = read_command_line(words);
  if (!std::holds_alternative<Settings>(parsed)) throw std::runtime_error("its datrun refuses the options");
  Settings settings = std::get<Settings>(parsed);
  settings.role = Role::started;
  settings.for_terminal = terminal_;
  return settings;
}

}  // namespace redat::datrun
