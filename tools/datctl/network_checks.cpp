#include "tools/datctl/network_checks.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <sstream>

#include "conf/options.h"

namespace redat::datctl {
namespace {

using Words = std::vector<std::string>;

// Nothing if it cannot be run.
std::vector<Words> ask_ip(const std::string& question) {
  const std::string command = "PATH=$PATH:/usr/sbin:/sbin ip " + question + " 2>/dev/null";
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "re"), pclose);
  std::vector<Words> lines;
  for (char line[1024]; output && std::fgets(line, sizeof line, output.get()) != nullptr;) {
    std::istringstream words(line);
    lines.emplace_back(std::istream_iterator<std::string>(words), std::istream_iterator<std::string>());
  }
  return lines;
}

long number_after(const std::string& name, const std::vector<Words>& lines) {
  for (const Words& words : lines) {
    const auto found = std::ranges::find(words, name);
    if (words.end() - found >= 2) return std::strtol(found[1].c_str(), nullptr, 10);
  }
  return 0;
}

Finding check_multipath() {
  const std::string subject = "multipath", plain = ", so connections are plain TCP";
  int enabled = -1;
  std::ifstream("/proc/sys/net/mptcp/enabled") >> enabled;
  if (enabled < 0)
    return {Verdict::warning, subject, "the kernel has no Multipath TCP" + plain, "use Linux 5.16 or later"};
  Words commands;
  if (enabled == 0) commands.emplace_back("sysctl net.mptcp.enabled=1");

  std::set<std::string> announced;
  for (const Words& endpoint : ask_ip("mptcp endpoint show")) {
    if (std::ranges::count(endpoint, "signal") > 0) announced.insert(endpoint.front());
  }
  // A line is "INDEX: INTERFACE FAMILY ADDRESS/LENGTH ...".
  std::map<std::string, std::string> links, silent;
  for (const Words& line : ask_ip("-oneline address show up scope global")) {
    if (line.size() < 4) continue;
    const std::string address = line[3].substr(0, line[3].find('/'));
    if (links.try_emplace(line[1], address).second) silent[line[1]] = address;
    if (announced.contains(address)) silent.erase(line[1]);
  }
  if (links.size() < 2) return {Verdict::warning, subject, "`ip address` shows fewer than two links", ""};

  const auto further = static_cast<long>(std::min<size_t>(links.size() - 1, 8));
  const std::vector<Words> limits = ask_ip("mptcp limits show");
  if (number_after("subflows", limits) < further || number_after("add_addr_accepted", limits) < further) {
    const std::string count = std::to_string(std::min(further + 1, 8L));
    commands.push_back("ip mptcp limits set subflows " + count + " add_addr_accepted " + count);
  }
  // The adapter's own link needs no announcing, whichever that is.
  if (silent.size() == 1) silent.clear();
  for (const auto& [link, address] : silent)
    commands.push_back(
        std::string("ip mptcp endpoint add ").append(address).append(" dev ").append(link).append(" signal"));
  if (commands.empty())
    return {Verdict::ok, subject, "on, with " + std::to_string(links.size()) + " links", ""};
  std::string remedy;
  for (const std::string& command : commands) remedy.append(remedy.empty() ? "" : "; ").append(command);
  return {Verdict::warning, subject, "the kernel is not set up to use the other links", remedy};
}

bool has_multipath_line(const std::vector<conf::File>& files) {
  for (const conf::File& file : files) {
    for (const conf::Entry& entry : file.entries) {
      if (conf::lower_case(entry.platform_params).find("multipath=on") != std::string::npos) return true;
    }
  }
  return false;
}

}  // namespace

void check_network(const std::vector<conf::File>& files, Findings& findings) {
  conf::Options options;
  for (const auto& [variable, key] : conf::kOverrides) {
    const char* const value = std::getenv(variable);
    try {
      if (value != nullptr && *value != '\0') options.set(key, value);
    } catch (const std::invalid_argument& error) {
      findings.push_back(
          {Verdict::warning, variable, std::string("it is ignored: ") + error.what(), "correct it"});
    }
  }
  if (options.multipath.value_or(has_multipath_line(files))) findings.push_back(check_multipath());
}

}  // namespace redat::datctl
