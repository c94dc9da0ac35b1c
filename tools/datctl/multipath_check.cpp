#include "tools/datctl/multipath_check.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>

#include "conf/options.h"

namespace redat::datctl {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

constexpr size_t kMostEndpoints = 8;  // the kernel's limit, on subflows too
// Those that may have a cable of their own. A tunnel rides on another link, and a dummy on none.
constexpr std::array<std::string_view, 11> kCabledKinds{
    "", "bond", "bridge", "dsa", "ipoib", "ipvlan", "macvlan", "openvswitch", "team", "veth", "vlan"};

// Empty if it cannot be run.
std::string ask_ip(const std::string& question) {
  const std::string command = "PATH=$PATH:/usr/sbin:/sbin ip " + question + " 2>/dev/null";
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "re"), pclose);
  std::string text;
  for (char part[1024]; output && std::fgets(part, sizeof part, output.get()) != nullptr;) text += part;
  return text;
}

Words words_in(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), std::istream_iterator<std::string>()};
}

bool has_word(const Words& words, const std::string& word) { return std::ranges::count(words, word) > 0; }

size_t number_after(const std::string& name, const Words& words) {
  const auto found = std::ranges::find(words, name);
  return words.end() - found >= 2 ? std::strtoul(found[1].c_str(), nullptr, 10) : 0;
}

std::string joined(const Words& words, const char* between) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : between).append(word);
  return text;
}

struct Link {
  std::string name;
  std::string kind;    // empty for a device
  std::string master;  // the bridge or bond that it is a port of
  bool has_carrier = false;
  Words addresses;  // of global scope, IPv4 first
  Words usable;     // those of them that work and will stay
};

std::vector<Link> list_links() {
  std::vector<Link> links;
  for (const Json& entry : Json::parse(ask_ip("-json -details address show"), nullptr, false)) {
    const Words flags = entry.value("flags", Words());
    if (!has_word(flags, "UP") || has_word(flags, "LOOPBACK")) continue;
    Link& link = links.emplace_back();
    link.name = entry.value("ifname", "");
    link.kind = entry.value("linkinfo", Json::object()).value("info_kind", "");
    link.master = entry.value("master", "");
    link.has_carrier = has_word(flags, "LOWER_UP") && !has_word(flags, "NO-CARRIER");
    for (const Json& address : entry.value("addr_info", Json::array())) {
      if (address.value("scope", "") != "global") continue;
      const std::string& text = link.addresses.emplace_back(address.value("local", ""));
      const auto is = [&](const char* flag) { return address.value(flag, false); };
      if (!is("tentative") && !is("dadfailed") && !is("deprecated") && !is("temporary") &&
          !text.starts_with("169.254.")) {
        link.usable.push_back(text);
      }
    }
  }
  return links;
}

// No port of it leads further than a container or a virtual machine. Every host may have its address.
bool is_guest_bridge(const Link& link, const std::vector<Link>& links) {
  const auto leads_out = [&](const Link& port) {
    return port.master == link.name && port.has_carrier && port.kind != "veth" &&
           std::ranges::count(kCabledKinds, port.kind) > 0;
  };
  return link.kind == "bridge" && std::ranges::none_of(links, leads_out);
}

// Empty if it can carry a path from another host.
std::string why_no_path(const Link& link, const std::vector<Link>& links) {
  if (is_guest_bridge(link, links)) return "a bridge with no link to other hosts";
  if (std::ranges::count(kCabledKinds, link.kind) == 0) return "a " + link.kind + " device";
  if (!link.has_carrier) return "no carrier";
  return link.usable.empty() ? "no usable address" : "";
}

bool has_any(const Link& link, const std::set<std::string>& addresses) {
  return std::ranges::any_of(link.addresses, [&](const std::string& one) { return addresses.contains(one); });
}

// What the kernel's path manager has, and the commands that change it.
class PathManager {
 public:
  PathManager() {
    std::istringstream lines(ask_ip("mptcp endpoint show"));
    for (std::string line; std::getline(lines, line);) {
      if (Words words = words_in(line); !words.empty()) endpoints_.push_back(std::move(words));
    }
  }

  const Words& commands() const { return commands_; }

  bool announces(const Link& link) const {
    return std::ranges::any_of(endpoints_, [&](const Words& endpoint) {
      return has_word(endpoint, "signal") && has_word(link.usable, endpoint.front());
    });
  }

  void withdraw(const Link& link) {
    remove_if([&](const Words& endpoint) {
      return has_word(endpoint, "signal") && has_word(link.addresses, endpoint.front());
    });
  }

  void announce(const Link& link) {
    const std::string& address = link.usable.front();
    // An address has one endpoint, whose flags cannot be changed.
    bool subflow = false;
    remove_if([&](const Words& endpoint) {
      subflow |= endpoint.front() == address && has_word(endpoint, "subflow");
      return endpoint.front() == address;
    });
    if (endpoints_.size() >= kMostEndpoints) return;
    endpoints_.push_back({address, "signal"});
    commands_.push_back("ip mptcp endpoint add " + address + " dev " + shell_word(link.name) + " signal" +
                        (subflow ? " subflow" : ""));
  }

  void allow_paths(size_t count) {
    count = std::min(count, kMostEndpoints + 1);
    const Words limits = words_in(ask_ip("mptcp limits show"));
    if (std::min(number_after("subflows", limits), number_after("add_addr_accepted", limits)) + 1 >= count)
      return;
    const std::string limit = std::to_string(std::min(count, kMostEndpoints));
    commands_.push_back("ip mptcp limits set subflows " + limit + " add_addr_accepted " + limit);
  }

 private:
  void remove_if(const auto& unwanted) {
    std::erase_if(endpoints_, [&](const Words& endpoint) {
      if (!unwanted(endpoint)) return false;
      commands_.push_back("ip mptcp endpoint delete id " + std::to_string(number_after("id", endpoint)));
      return true;
    });
  }

  std::vector<Words> endpoints_;  // each is "ADDRESS id N FLAG... dev NAME"
  Words commands_;
};

}  // namespace

bool wants_multipath(const std::vector<conf::File>& files) {
  const char* const variable = std::getenv("REDAT_MULTIPATH");
  const std::string chosen =
      conf::lower_case(std::string(conf::trimmed(variable != nullptr ? variable : "")));
  if (chosen == "on" || chosen == "off") return chosen == "on";
  return std::ranges::any_of(files, [](const conf::File& file) {
    return std::ranges::any_of(file.entries, [](const conf::Entry& entry) {
      return conf::lower_case(entry.platform_params).find("multipath=on") != std::string::npos;
    });
  });
}

Finding check_multipath(const std::set<std::string>& adapters) {
  const std::string subject = "multipath";
  int enabled = -1;
  std::ifstream("/proc/sys/net/mptcp/enabled") >> enabled;
  if (enabled < 0) {
    return {Verdict::warning, subject, "the kernel has no Multipath TCP, so connections are plain TCP",
            "use Linux 5.16 or later"};
  }
  const std::vector<Link> links = list_links();
  if (links.empty())
    return {Verdict::warning, subject, "`ip address` shows no link, or iproute2 is missing", ""};

  PathManager manager;
  size_t paths = 0;
  std::vector<const Link*> silent;
  Words left_out;
  for (const Link& link : links) {
    if (link.addresses.empty()) continue;
    const std::string why = why_no_path(link, links);
    // Whatever it is, the user knows that the adapter's link works.
    const bool own = has_any(link, adapters);
    if (!why.empty() && !own) {
      left_out.push_back(link.name + " (" + why + ')');
      if (is_guest_bridge(link, links)) manager.withdraw(link);
      continue;
    }
    ++paths;
    if (why.empty() && !manager.announces(link)) silent.push_back(&link);
  }
  const std::string omissions = left_out.empty() ? "" : "; left out: " + joined(left_out, ", ");
  if (paths < 2)
    return {Verdict::warning, subject, "fewer than two links lead to other hosts" + omissions, ""};

  std::string state = "on, with " + std::to_string(paths) + " links";
  // The adapter's own link needs no announcing.
  if (silent.size() == 1 && (adapters.empty() || has_any(*silent.front(), adapters))) {
    state += ", for an adapter on " + silent.front()->name;
    silent.clear();
  }
  manager.allow_paths(paths);
  for (const Link* link : silent) manager.announce(*link);
  Words commands = manager.commands();
  if (enabled == 0) commands.insert(commands.begin(), "sysctl net.mptcp.enabled=1");
  if (commands.empty()) return {Verdict::ok, subject, state + omissions, ""};
  return {Verdict::warning, subject, "the kernel is not set up to use the other links" + omissions,
          joined(commands, "; ")};
}

}  // namespace redat::datctl
