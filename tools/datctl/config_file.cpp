#include "tools/datctl/config_file.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "conf/dat_conf.h"
#include "tools/admin/failure.h"
#include "tools/common/read_file.h"

namespace redat::datctl {
namespace {

constexpr size_t kMostConfigMib = 1;
constexpr std::string_view kServers = "servers";
constexpr std::array<std::string_view, 6> kSettingNames{kServers,   "server-port", "tls-ca",
                                                        "tls-cert", "tls-key",     "tls-server-name"};
constexpr std::string_view kBlanks = " \t\f\v";

// As it would have been typed, if it was pasted from a page or saved on another system.
std::string as_typed(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kPlain[] = {
      {"\r\n", "\n"},  {"\r", "\n"},    {"\ufeff", ""},   {"\u00a0", " "},
      {"\u2018", "'"}, {"\u2019", "'"}, {"\u201c", "\""}, {"\u201d", "\""}};
  std::string plain;
  while (!text.empty()) {
    const auto* const mark =
        std::ranges::find_if(kPlain, [&](auto one) { return text.starts_with(one.first); });
    plain += mark != std::end(kPlain) ? mark->second : text.substr(0, 1);
    text.remove_prefix(mark != std::end(kPlain) ? mark->first.size() : 1);
  }
  return plain;
}

// A comment starts with # or ; at the start of a word, outside quotes.
std::string_view without_comment(std::string_view line) {
  for (size_t at = 0; at < line.size(); ++at) {
    const char before = at == 0 ? ' ' : line[at - 1];
    const bool starts_word = kBlanks.find(before) != kBlanks.npos;
    if (starts_word && (line[at] == '#' || line[at] == ';')) return line.substr(0, at);
    if ((starts_word || before == '=') && (line[at] == '"' || line[at] == '\'')) {
      if (const size_t end = line.find(line[at], at + 1); end != line.npos) at = end;
    }
  }
  return line;
}

// Empty if it is none. Case, _ for -, a missing plural and the [] of a repeated name make no difference.
std::string_view setting_name(std::string_view typed) {
  const std::string variable = variable_for(conf::trimmed(typed, " \t[]"));
  const auto* const name = std::ranges::find_if(kSettingNames, [&](std::string_view known) {
    return variable_for(known) == variable || variable_for(known) == variable + 'S';
  });
  return name != kSettingNames.end() ? *name : "";
}

// A bracket may also open an IPv6 address or a range of numbers.
bool starts_array(std::string_view value) {
  if (!value.starts_with('[')) return false;
  const std::string inside(value.substr(1, value.find_first_of("]%") - 1));
  in6_addr address{};
  const bool range = !inside.empty() && inside.find_first_not_of("0123456789-, ") == inside.npos;
  return !range && inet_pton(AF_INET6, inside.c_str(), &address) != 1;
}

class ConfigReader {
 public:
  explicit ConfigReader(std::filesystem::path file) : file_(std::move(file)) {}

  ClusterSettings read(std::string_view text) {
    for (; !text.empty(); ++number_) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(text.size(), line.size() + 1));
      if (line.find('\0') != line.npos) refuse("this is not UTF-8 text; save the file as that");
      take_line(without_comment(line));
    }
    end_list();
    return settings_;
  }

 private:
  // A list of servers that the next line may continue.
  struct List {
    int line = 0;
    size_t indent = 0;
    std::ptrdiff_t open_brackets = 0;  // of an array
    bool unfinished = false;           // it ends in a comma or a backslash
  };

  [[noreturn]] void refuse(const std::string& problem) const {
    throw admin::Failure(admin::Code::invalid_argument,
                         file_.native() + ':' + std::to_string(number_) + ": " + problem);
  }

  void take_line(std::string_view whole) {
    const std::string_view line = conf::trimmed(whole, kBlanks);
    if (line.empty()) return;
    const size_t indent = whole.find_first_not_of(kBlanks);
    const size_t delimiter = line.find_first_of("=:");
    const std::string_view name = delimiter == line.npos ? "" : setting_name(line.substr(0, delimiter));
    const bool is_section = line.ends_with(']') && starts_array(line) && delimiter == line.npos;
    // "server:7500" may be a host.
    const bool surely_setting =
        line.find('=') != line.npos || (!name.empty() && line.find(": ") == delimiter);
    if (list_ && !surely_setting &&
        (list_->open_brackets > 0 || (!is_section && (list_->unfinished || indent > list_->indent)))) {
      return add_servers(line);
    }
    end_list();
    if (is_section) {
      section_ = line;
      return;
    }
    if (name.empty()) {
      refuse(
          "expected NAME = VALUE, where NAME is servers, server-port, tls-ca, tls-cert, tls-key or "
          "tls-server-name; or an indented line of more servers");
    }
    if (sections_.try_emplace(name, section_).first->second != section_)
      refuse(std::string(name) +
             " is set in two sections; give each cluster a file, and choose with --config");
    set(name, conf::trimmed(line.substr(delimiter + 1), kBlanks), indent);
  }

  void set(std::string_view name, std::string_view value, size_t indent) {
    if (name == kServers) {
      list_ = List{number_, indent};
      if (starts_array(value)) {
        list_->open_brackets = 1;
        value.remove_prefix(1);
      }
      return add_servers(value);
    }
    std::string& setting = settings_[std::string(name)] = conf::trimmed(value, " \t\"'");
    if (!name.starts_with("tls-") || name == "tls-server-name" || setting.empty()) return;
    const char* const home = std::getenv("HOME");
    setting = setting.starts_with("~/") ? (home != nullptr ? home : "") + setting.substr(1)
                                        : (file_.parent_path() / setting).native();
  }

  void add_servers(std::string_view hosts) {
    list_->unfinished = hosts.ends_with(',') || hosts.ends_with('\\');
    if (hosts.ends_with('\\')) hosts.remove_suffix(1);
    if (list_->open_brackets > 0) {
      list_->open_brackets += std::ranges::count(hosts, '[') - std::ranges::count(hosts, ']');
      if (list_->open_brackets == 0 && hosts.ends_with(']')) hosts.remove_suffix(1);
    }
    settings_[std::string(kServers)].append(" ").append(hosts);
  }

  void end_list() {
    const std::optional<List> ended = std::exchange(list_, std::nullopt);
    if (!ended || ended->open_brackets <= 0) return;
    number_ = ended->line;
    refuse("the list's [ is never closed");
  }

  std::filesystem::path file_;
  int number_ = 1;
  std::string section_;
  std::map<std::string_view, std::string> sections_;  // where each name was first set
  std::optional<List> list_;
  ClusterSettings settings_;
};

}  // namespace

std::string variable_for(std::string_view name) {
  std::string variable = "DATCTL_";
  for (const unsigned char letter : name)
    variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return variable;
}

ClusterSettings read_config(const std::filesystem::path& file) {
  std::string text;
  try {
    text = tools::read_file(file, kMostConfigMib);
  } catch (const std::runtime_error& error) {
    throw admin::Failure(admin::Code::invalid_argument, error.what());
  }
  return ConfigReader(file).read(as_typed(text));
}

}  // namespace redat::datctl
