#include "tools/datctl/cluster.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "conf/dat_conf.h"
#include "tools/common/host_ranges.h"
#include "tools/common/number.h"

namespace redat::datctl {
namespace {

using Path = std::filesystem::path;

constexpr size_t kMostServers = 4096;
constexpr size_t kLongestServer = 1024;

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

void check_server(const std::string& host) {
  if (host.size() > kLongestServer) throw bad(conf::quote(host) + " is too long for a server's name");
  if (is_uri(host) || (host.find_first_of(";#=\\\"'") == host.npos && !host.starts_with('-'))) return;
  throw bad("'" + host + "' is not a host: put commas between hosts, and a blank before a comment");
}

void expand(const std::string& item, std::vector<std::string>& hosts) {
  const size_t known = hosts.size();
  try {
    if (!tools::expand_host_range(item, kMostServers, hosts))
      throw bad("more than " + std::to_string(kMostServers) + " servers are named");
  } catch (const std::invalid_argument& error) {
    throw bad(error.what());
  }
  for (size_t added = known; added < hosts.size(); ++added) check_server(hosts[added]);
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

std::vector<std::string> distinct(std::vector<std::string> hosts) {
  std::set<std::string> seen;
  std::erase_if(hosts, [&](const std::string& host) { return !seen.insert(host).second; });
  return hosts;
}

std::vector<std::string> servers_in(const std::vector<std::string>& lists, const std::string& port) {
  std::vector<std::string> hosts;
  for (const std::string& list : lists) {
    if (list.starts_with("unix:") && list.find("unix:", 1) == list.npos) {
      hosts.push_back(list);  // a path may hold anything
    } else {
      for (const std::string& host : tools::split_host_list(list)) expand(host, hosts);
    }
  }
  for (std::string& host : hosts) host = with_port(host, port);
  return distinct(std::move(hosts));
}

// ssh has the name in its arguments, and passes it to the shell of a ProxyCommand.
void check_ssh_host(const std::string& host) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-@:%").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::ranges::count(host, ':') == 1)
    throw bad("--ssh takes no port, as in '" + host + "': put it in ~/.ssh/config");
  if (host.starts_with('-') || !std::ranges::all_of(host, is_plain))
    throw bad("'" + host + "' is not a host for ssh");
}

std::vector<std::string> ssh_hosts_in(const std::vector<std::string>& lists) {
  std::vector<std::string> hosts;
  for (const std::string& list : lists) {
    for (const std::string& host : tools::split_host_list(list)) expand(host, hosts);
  }
  if (hosts.empty()) throw bad("--ssh names no host");
  for (const std::string& host : hosts) check_ssh_host(host);
  return distinct(std::move(hosts));
}

}  // namespace

void choose_cluster(const ClusterSettings& flags, bool for_all_hosts, Options& options) {
  if (options.local) return;
  if (!options.ssh_hosts.empty()) {
    options.ssh_hosts = ssh_hosts_in(options.ssh_hosts);
    return;
  }
  options.use_allocation = for_all_hosts;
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
