#include "tools/datctl/cluster.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "conf/dat_conf.h"
#include "tools/common/number.h"

namespace redat::datctl {
namespace {

using Path = std::filesystem::path;
using Settings = std::map<std::string, std::string>;

constexpr size_t kMostServers = 4096;
constexpr std::array<std::string_view, 6> kNames{"servers",  "server-port", "tls-ca",
                                                 "tls-cert", "tls-key",     "tls-server-name"};

admin::Failure bad(const std::string& problem) { return {admin::Code::invalid_argument, problem}; }

std::string from_environment(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

// "tls-ca" gives "DATCTL_TLS_CA".
std::string variable_for(std::string_view name) {
  std::string variable = "DATCTL_";
  for (const unsigned char letter : name)
    variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return variable;
}

Path usual_file() {
  const std::string chosen = from_environment("XDG_CONFIG_HOME");
  const Path folder = chosen.empty() ? Path(from_environment("HOME")) / ".config" : Path(chosen);
  for (const Path& file : {folder / "redat/datctl.conf", Path("/etc/redat/datctl.conf")}) {
    if (file.is_absolute() && access(file.c_str(), F_OK) == 0) return file;
  }
  return {};
}

void read_line(const Path& file, std::string line, const std::string& where, Settings& settings) {
  if (line.find('\0') != line.npos) throw bad(where + "this is not UTF-8 text; save the file as that");
  if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
  for (size_t at = 0; (at = line.find("\xc2\xa0")) != line.npos;)
    line.replace(at, 2, " ");  // pasted from a page
  if (conf::trimmed(line).find('\r') != line.npos)
    throw bad(where + "lines must end in LF or CRLF, not CR alone");
  line = ' ' + line;
  line = conf::trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
  if (line.empty()) return;
  const size_t equals = line.find('=');
  const std::string typed(conf::trimmed(line.substr(0, equals)));
  const auto* const name = std::find_if(kNames.begin(), kNames.end(), [&](std::string_view known) {
    return variable_for(known) == variable_for(typed) || variable_for(known) == variable_for(typed + 's');
  });
  if (equals == line.npos || name == kNames.end()) {
    throw bad(where +
              "expected NAME = VALUE, where NAME is servers, server-port, tls-ca, tls-cert, tls-key or "
              "tls-server-name");
  }
  std::string value(conf::trimmed(line.substr(equals + 1), " \t\"'"));
  if (name->starts_with("tls-") && *name != "tls-server-name" && !value.empty()) {
    value = value.starts_with("~/") ? Path(from_environment("HOME") + value.substr(1))
                                    : file.parent_path() / value;
  }
  std::string& setting = settings[std::string(*name)];
  setting = *name == "servers" ? setting + ' ' + value : value;
}

Settings read_file(const Path& file) {
  Settings settings;
  if (file.empty()) return settings;
  std::ifstream lines(file);
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    read_line(file, line, file.native() + ':' + std::to_string(number) + ": ", settings);
  }
  if (!lines.eof()) throw bad("cannot read " + file.native() + ": " + std::strerror(errno));
  return settings;
}

// At commas and blanks outside brackets.
std::vector<std::string> split(std::string_view list) {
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

// Expands as Slurm does: n[01-03,7] is n01, n02, n03 and n7. An IPv6 address has brackets too.
void expand(const std::string& host, std::vector<std::string>& hosts) {
  const size_t open = host.find('[');
  const size_t close = host.find(']');
  if (open == close || (open < close && close != host.npos && host.find(':', open) < close)) {
    if (hosts.size() == kMostServers)
      throw bad("more than " + std::to_string(kMostServers) + " servers are named");
    return hosts.push_back(host);
  }
  const auto malformed = [&] {
    return bad("'" + host + "' is not a range of hosts, such as n[1-64] or n[01-08,12]");
  };
  if (close == host.npos || close < open) throw malformed();
  const std::vector<std::string> ranges = split(host.substr(open + 1, close - open - 1));
  if (ranges.empty()) throw malformed();
  for (const std::string& range : ranges) {
    const std::string from = range.substr(0, range.find('-'));
    const auto first = tools::to_number<uint32_t>(from);
    const auto last = tools::to_number<uint32_t>(range.substr(range.find('-') + 1));
    if (!first || !last || *last < *first) throw malformed();
    for (uint64_t number = *first; number <= *last; ++number) {
      std::string digits = std::to_string(number);
      digits.insert(0, from.size() - std::min(from.size(), digits.size()), '0');
      expand(host.substr(0, open).append(digits).append(host, close + 1), hosts);
    }
  }
}

std::string checked_port(const std::string& port) {
  if (tools::to_number<uint16_t>(port).value_or(0) == 0) throw bad("'" + port + "' is not a port");
  return port;
}

std::string with_port(const std::string& host, const std::string& port) {
  if (host.starts_with("unix:") || host.find('/') != host.npos) return host;
  const size_t colon = host.rfind(':');
  if (colon == host.npos || host.ends_with(']')) return host + ':' + port;
  if (!host.starts_with('[') && host.find(':') != colon) return '[' + host + "]:" + port;
  checked_port(host.substr(colon + 1));
  return host;
}

std::vector<std::string> servers_in(const std::vector<std::string>& lists, const std::string& port) {
  std::vector<std::string> hosts;
  for (const std::string& list : lists) {
    if (list.starts_with("unix:") && list.find("unix:", 1) == list.npos) {
      hosts.push_back(list);  // a path may hold anything
    } else {
      for (const std::string& host : split(list)) expand(host, hosts);
    }
  }
  std::set<std::string> seen;
  for (std::string& host : hosts) host = with_port(host, port);
  std::erase_if(hosts, [&](const std::string& host) { return !seen.insert(host).second; });
  return hosts;
}

}  // namespace

void choose_cluster(const ClusterFlags& flags, bool for_all_hosts, Options& options) {
  if (options.local) return;
  Settings settings;
  const auto chosen = [&](const std::string& name) {
    if (const auto flag = flags.find(name); flag != flags.end() && !flag->second.empty()) return flag->second;
    const std::string variable = from_environment(variable_for(name));
    return variable.empty() ? settings[name] : variable;
  };
  const std::string file = chosen("config");
  settings = read_file(file.empty() ? usual_file() : Path(file));

  const bool named = !options.servers.empty();
  if (!named && for_all_hosts) options.servers = {chosen("servers")};
  const std::string port = chosen("server-port");
  options.servers =
      servers_in(options.servers, port.empty() ? std::to_string(admin::kDefaultPort) : checked_port(port));
  if (named && options.servers.empty()) throw bad("--server names no server");

  const admin::TlsFiles tls{chosen("tls-cert"), chosen("tls-key"), chosen("tls-ca")};
  options.client.tls_server_name = chosen("tls-server-name");
  if (tls.certificate.empty() != tls.key.empty()) throw bad("tls-cert and tls-key go together");
  if (!tls.authority.empty()) {
    options.client.tls = tls;
  } else if (!tls.certificate.empty() || !options.client.tls_server_name.empty()) {
    throw bad("TLS needs tls-ca, the authority that signed the servers' certificates");
  }
}

}  // namespace redat::datctl
