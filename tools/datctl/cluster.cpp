#include "tools/datctl/cluster.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "conf/dat_conf.h"
#include "tools/common/number.h"

namespace redat::datctl {
namespace {

using Path = std::filesystem::path;

constexpr size_t kMostServers = 4096;
constexpr size_t kLongestServer = 1024;
constexpr std::ptrdiff_t kMostRangesInName = 8;

admin::Failure bad(const std::string& problem) { return {admin::Code::invalid_argument, problem}; }

std::string from_environment(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

Path usual_file() {
  const std::string chosen = from_environment("XDG_CONFIG_HOME");
  const Path folder = chosen.empty() ? Path(from_environment("HOME")) / ".config" : Path(chosen);
  for (const Path& file : {folder / "redat/datctl.conf", Path("/etc/redat/datctl.conf")}) {
    if (file.is_absolute() && access(file.c_str(), F_OK) == 0) return file;
  }
  return {};
}

bool is_uri(const std::string& host) { return host.starts_with("unix:") || host.find('/') != host.npos; }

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

void check_server(const std::string& host) {
  if (host.size() > kLongestServer) throw bad(conf::quote(host) + " is too long for a server's name");
  if (is_uri(host) || (host.find_first_of(";#=\\\"'") == host.npos && !host.starts_with('-'))) return;
  throw bad("'" + host + "' is not a host: put commas between hosts, and a blank before a comment");
}

// Expands as Slurm does: n[01-03,7] is n01, n02, n03 and n7. An IPv6 address has brackets too.
void expand(const std::string& host, std::vector<std::string>& hosts) {
  const size_t open = host.find('[');
  const size_t close = host.find(']');
  if (open == close || (open < close && close != host.npos && host.find(':', open) < close)) {
    if (hosts.size() == kMostServers)
      throw bad("more than " + std::to_string(kMostServers) + " servers are named");
    check_server(host);
    return hosts.push_back(host);
  }
  const auto malformed = [&] {
    return bad(conf::quote(host) + " is not a range of hosts, such as n[1-64] or n[01-08,12]");
  };
  if (close == host.npos || close < open || std::ranges::count(host, '[') > kMostRangesInName)
    throw malformed();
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
  if (is_uri(host)) return host;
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

void choose_cluster(const ClusterSettings& flags, bool for_all_hosts, Options& options) {
  if (options.local) return;
  ClusterSettings settings;
  const auto chosen = [&](const std::string& name) {
    if (const auto flag = flags.find(name); flag != flags.end() && !flag->second.empty()) return flag->second;
    const std::string variable = from_environment(variable_for(name));
    return variable.empty() ? settings[name] : variable;
  };
  const Path file = chosen("config").empty() ? usual_file() : Path(chosen("config"));
  if (!file.empty()) settings = read_config(file);
  // A bad value's message says where it is set.
  const auto checked = [&](const std::string& name, const auto& check) {
    try {
      return check(chosen(name));
    } catch (const admin::Failure& failure) {
      const std::string variable = variable_for(name);
      const std::string origin = flags.contains(name) && !flags.at(name).empty() ? "--" + name
                                 : !from_environment(variable).empty()           ? variable
                                                                       : file.native() + ": " + name;
      throw bad(origin + ": " + failure.what());
    }
  };

  const std::string port = checked("server-port", [](const std::string& value) {
    return value.empty() ? std::to_string(admin::kDefaultPort) : checked_port(value);
  });
  const bool named = !options.servers.empty();
  if (named) {
    options.servers = servers_in(options.servers, port);
  } else if (for_all_hosts) {
    options.servers = checked("servers", [&](const std::string& list) { return servers_in({list}, port); });
  }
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
