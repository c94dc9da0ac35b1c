#include "tools/datctl/doctor.h"

#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <sstream>

#include "conf/dat_conf.h"
#include "conf/options.h"
#include "state/folder.h"
#include "tools/common/unique_fd.h"
#include "tools/common/use_redat.h"
#include "tools/datctl/api.h"
#include "tools/datctl/fast_path_checks.h"
#include "tools/datctl/findings.h"
#include "tools/datctl/multipath_check.h"
#include "tools/datctl/network_checks.h"
#include "tools/datctl/probe.h"
#include "tools/fabric/queries.h"

namespace redat::datctl {
namespace {

constexpr std::string_view kBuiltInPrefix = "redat-";
constexpr const char* kUseSoftware = "or let redat choose: datctl run --adapter redat-auto -- PROGRAM";

// What an adapter is made of, as its dat.conf line or its built-in name says.
struct Recipe {
  std::string transport = "verbs";
  std::string device;
  int port = 0;
  bool names_key = false;  // its line has key_file=
};

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Recipe recipe_of(const conf::Entry& entry) {
  Recipe recipe;
  std::istringstream(entry.ia_params) >> recipe.device >> recipe.port;
  constexpr std::string_view kKey = "transport=";
  const size_t key = entry.platform_params.find(kKey);
  if (key != std::string::npos && entry.vendor() == conf::Vendor::redat) {
    std::istringstream(entry.platform_params.substr(key + kKey.size())) >> recipe.transport;
  }
  recipe.names_key = conf::lower_case(entry.platform_params).find("key_file=") != std::string::npos;
  return recipe;
}

// redat-TRANSPORT[-INTERFACE]
Recipe recipe_of(const std::string& built_in) {
  const std::string rest = built_in.substr(kBuiltInPrefix.size());
  const size_t dash = rest.find('-');
  if (dash == std::string::npos) return {rest, rest == "auto" ? "" : "127.0.0.1", 0};
  return {rest.substr(0, dash), rest.substr(dash + 1), 0};
}

std::string conf_line(const std::string& built_in) {
  const Recipe recipe = recipe_of(built_in);
  return built_in.substr(kBuiltInPrefix.size()) + " u2.0 threadsafe default libredat.so.2 redat.1.0 \"" +
         recipe.device + (recipe.device.empty() ? "" : " 0") + "\" \"transport=" + recipe.transport + '"';
}

bool library_is_missing(const Opening& opening) {
  return !opening.opened && opening.detail.find("does not load") != std::string::npos;
}

bool is_rdma_device(const std::string& name) {
  const std::vector<std::string> devices = rdma_devices();
  return std::find(devices.begin(), devices.end(), name) != devices.end();
}

bool is_absent(const std::string& device) {
  return !device.empty() && !is_rdma_device(device) && !find_interface(device);
}

bool names_foreign_address(const conf::Entry& entry) {
  const std::string device = recipe_of(entry).device;
  return (entry.offered() || entry.offered(1)) && is_absent(device) && is_address_or_host(device);
}

// The provider has said why it failed. This looks at the device itself for what to do about it.
void advise_on_device(const Recipe& recipe, Finding& finding) {
  const auto because = [&](const std::string& cause, std::string remedy) {
    finding.detail += " (" + cause + ')';
    finding.remedy = std::move(remedy);
  };
  const auto interface = find_interface(recipe.device);
  if (is_rdma_device(recipe.device)) {
    const std::string port = std::to_string(std::max(recipe.port, 1));
    const std::string state = rdma_port_state(recipe.device, std::max(recipe.port, 1));
    if (state.empty())
      return because("there is no port " + port, "correct the port in the line's seventh field");
    if (!state.ends_with("ACTIVE")) {
      return because("port " + port + " is in state " + state, "check the cable and the subnet manager");
    }
    finding.remedy = "give the port's network interface an address; `rdma link` names it";
  } else if (!interface) {
    finding.verdict = Verdict::unused;
    finding.remedy = "name one of this host's interfaces (`ip -br address`), " + std::string(kUseSoftware);
  } else if (!interface->up) {
    because(interface->name + " is down", "ip link set " + shell_word(interface->name) + " up");
  } else if (!interface->has_carrier) {
    because(interface->name + " has no link", "check the cable and the switch port");
  } else if (!interface->has_address) {
    because(interface->name + " has no address",
            "ip address add ADDRESS/PREFIX dev " + shell_word(interface->name));
  } else if (recipe.transport == "verbs") {
    // Debian's dat.conf has lines for eth2 and the like, in case they are RDMA interfaces.
    if (rdma_devices().empty()) finding.verdict = Verdict::unused;
    finding.remedy = "load the RDMA driver for " + interface->name +
                     " and rdma_ucm, or put \"transport=soft\" in the last field of a libredat.so.2 line";
  } else {
    finding.remedy = "correct the line's last two fields; working lines are below";
  }
}

// The setting that chose the key file. A variable wins over a line.
std::string key_remedy(const std::optional<Recipe>& recipe) {
  const std::string chosen = setting("REDAT_KEY_FILE");
  if (!chosen.empty()) return "correct that file, or set REDAT_KEY_FILE to one from `datctl keygen`";
  if (recipe && recipe->names_key)
    return "correct that file, or give the line's key_file= one from `datctl keygen`";
  return "correct that file, or name one from `datctl keygen` in REDAT_KEY_FILE";
}

Finding judge(const std::string& subject, const Opening& opening, const std::optional<Recipe>& recipe) {
  Finding finding{opening.opened ? Verdict::ok : Verdict::failed, subject, opening.detail, ""};
  const auto interface = recipe ? find_interface(recipe->device) : std::nullopt;
  const auto says = [&](const char* words) { return opening.detail.find(words) != std::string::npos; };
  if (opening.opened) {
    if (interface && !interface->has_carrier) {
      finding.verdict = Verdict::warning;
      finding.detail += ", but " + interface->name + " has no link";
      finding.remedy = interface->up ? "check the cable and the switch port"
                                     : "ip link set " + shell_word(interface->name) + " up";
    }
  } else if (library_is_missing(opening)) {
    finding.remedy = "install that library, or give its full path in the line's fifth field";
  } else if (says("ulimit")) {
    finding.remedy = "raise that limit, in the shell or the batch system's job";
  } else if (says("user's key") || says("no home")) {
    finding.remedy =
        "set XDG_CONFIG_HOME to a folder that you can write, or REDAT_KEY_FILE to a file from `datctl "
        "keygen`";
  } else if (says("use the key file")) {
    finding.remedy = key_remedy(recipe);
  } else if (says("OpenSSL") || says("libssl")) {
    finding.remedy =
        "install OpenSSL 3 or 4, and see that LD_LIBRARY_PATH and OPENSSL_CONF name no broken one";
  } else if (recipe) {
    advise_on_device(*recipe, finding);
  } else {
    finding.remedy =
        "the line is served by another library: see its manual, or replace the line with one below";
  }
  return finding;
}

// `where` is empty for the first file.
std::string line_subject(const std::string& name, int line, const std::string& where) {
  return name + " (line " + std::to_string(line) + where + ')';
}

// Whether a program that opens the line's name may get another line.
bool shares_name(const conf::Entry& entry, const std::vector<conf::File>& files) {
  return std::ranges::any_of(files, [&](const conf::File& file) {
    return std::ranges::any_of(file.entries, [&](const conf::Entry& other) {
      return &other != &entry && other.name == entry.name && other.offered(entry.version.major);
    });
  });
}

// `finding` is of the line alone, and `by_name` is what a program gets of all the lines of that name.
void weigh_among_namesakes(Finding& finding, const Opening& alone, const Opening& by_name) {
  if (alone.opened && !by_name.opened) {
    finding.verdict = Verdict::failed;
    finding.detail += ", but programs never reach it: an earlier line of this name fails their open";
    finding.remedy = "correct or remove the earlier line";
  } else if (by_name.opened && (!alone.opened || alone.address != by_name.address)) {
    if (finding.verdict == Verdict::failed) finding.verdict = Verdict::warning;
    finding.detail += "; programs get another line of this name, which " + by_name.detail;
  }
}

Finding check_entry(const conf::Entry& entry, const std::string& where, bool among_namesakes,
                    const Options& options) {
  const std::string subject = line_subject(entry.name, entry.line, where);
  const bool for_1_2 = entry.version == conf::Version{1, 2};
  if (entry.kernel) return {Verdict::unused, subject, "it is for the kernel's DAT", ""};
  if (entry.version.major != 2 && !for_1_2) {
    return {Verdict::unused, subject,
            "it has API version " + std::to_string(entry.version.major) + '.' +
                std::to_string(entry.version.minor) + ", and redat serves 2.0 and 1.2",
            "rebuild the program against <dat/udat.h>, and give it a u1.2 line"};
  }
  if (!entry.is_default) {
    return {Verdict::unused, subject, "it is marked nondefault", "write default in its fourth field"};
  }
  const OpenRequest by_name{entry.name, entry.version, entry.thread_safe};
  OpenRequest alone = by_name;
  if (among_namesakes) alone.only_line = &entry;
  const Opening opening = try_opening(alone, options.client.timeout);
  const bool ours = entry.vendor() == conf::Vendor::redat ||
                    (entry.vendor() == conf::Vendor::stock && setting("REDAT_STOCK") != "keep");
  const Recipe recipe = recipe_of(entry);
  Finding finding = judge(subject, opening, ours ? std::optional(recipe) : std::nullopt);
  // Debian's dat.conf has lines for a library that Debian does not ship, on devices that few hosts have.
  if (entry.vendor() == conf::Vendor::other && library_is_missing(opening) && is_absent(recipe.device)) {
    finding.verdict = Verdict::unused;
    finding.detail += ", and this host has no " + recipe.device;
  }
  if (among_namesakes) weigh_among_namesakes(finding, opening, try_opening(by_name, options.client.timeout));
  if (for_1_2) {
    finding.detail += "; the line is for programs of API version 1.2";
    if (ours) finding.detail += ", and redat's " + recipe.transport + " transport serves it";
  }
  return finding;
}

Finding check_problem(const conf::File& file, const conf::Problem& problem, const std::string& where) {
  if (problem.line == 0) {
    return {Verdict::failed, "dat.conf", file.path + " cannot be read: " + problem.message,
            "make it readable, or set DAT_OVERRIDE to another file"};
  }
  return {Verdict::failed, line_subject(problem.name, problem.line, where),
          "the line is skipped: field " + problem.field + ": " + problem.message,
          "correct that field; working lines are below"};
}

Finding check_listing_for_1_2(const Options& options) {
  const std::string subject = "DAT 1.2 listing";
  const std::string names = listing_for_1_2(options.client.timeout);
  if (!names.empty()) return {Verdict::ok, subject, names, ""};
  return {Verdict::warning, subject, "it is empty, so a 1.2 program that looks for adapters finds none",
          "see whether REDAT_ADAPTER and REDAT_ADAPTERS name an adapter that opens"};
}

Finding check_memlock() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {Verdict::ok, "memlock", "unlimited", ""};
  const std::string size = bytes_text(static_cast<double>(limit.rlim_cur));
  if (rdma_devices().empty()) return {Verdict::ok, "memlock", size + ", which matters only to verbs", ""};
  return {
      Verdict::warning, "memlock", size + ": without CAP_IPC_LOCK, a process cannot register more than that",
      "add \"* - memlock unlimited\" to /etc/security/limits.conf, or LimitMEMLOCK=infinity to the service"};
}

Finding check_publishing() {
  const std::string subject = "published state";
  if (setting("REDAT_ADMIN") == "off") {
    return {Verdict::warning, subject, "REDAT_ADMIN is off, so datctl will not see programs",
            "unset REDAT_ADMIN"};
  }
  const std::string path = state::runtime_folder();
  try {
    const auto folder = state::open_runtime_folder(path);
    struct statvfs space {};
    tools::check_errno(access(path.c_str(), W_OK), ("cannot write to " + path).c_str());
    if (fstatvfs(folder.get(), &space) == 0 && space.f_blocks != 0 && space.f_bavail == 0) {
      throw std::runtime_error("there is no space in " + path);
    }
    return {Verdict::ok, subject, "in " + path, ""};
  } catch (const std::runtime_error& error) {
    return {Verdict::warning, subject, std::string(error.what()) + ", so datctl will not see programs",
            "set REDAT_RUNTIME_DIR to a folder of your own, for the programs and for datctl"};
  }
}

using Openings = std::map<std::string, Opening>;

Openings open_each(const std::vector<std::string>& names, bool forced, const Options& options) {
  Openings openings;
  for (const std::string& name : names)
    openings[name] = try_opening({.name = name, .forced = forced}, options.client.timeout);
  return openings;
}

// With the names that programs ask for, since a line's key carries over to the adapter that takes its place.
Finding check_forced_adapter(const std::string& forced, const std::vector<std::string>& names,
                             const Options& options) {
  const std::string effect = "every dat_ia_open will open " + forced;
  for (const auto& [name, opening] : open_each(names.empty() ? std::vector{forced} : names, true, options)) {
    if (opening.opened) continue;
    return {Verdict::failed, "REDAT_ADAPTER", effect + ", and fail: " + opening.detail,
            "unset it, or set it to an adapter that opens"};
  }
  return {Verdict::warning, "REDAT_ADAPTER", effect, "unset it, unless that is what you want"};
}

std::set<std::string> addresses_of(const Openings& openings) {
  std::set<std::string> addresses;
  for (const auto& [name, opening] : openings) addresses.insert(opening.address);
  return addresses;
}

void check_host(Findings& findings) {
  if (const std::string patterns = setting("REDAT_ADAPTERS"); !patterns.empty()) {
    findings.push_back({Verdict::warning, "REDAT_ADAPTERS",
                        "programs will list only the adapters that match " + patterns,
                        "unset it, unless that is what you want"});
  }
  findings.push_back(check_memlock());
  check_fast_paths(findings);
  findings.push_back(check_publishing());
}

Verdict weigh(fabric::Verdict verdict, Verdict if_broken) {
  switch (verdict) {
    case fabric::Verdict::ok:
      return Verdict::ok;
    case fabric::Verdict::no_subnet_manager:
      return if_broken;
    // An unplugged port may be a spare, and programs need no access to the management device.
    default:
      return Verdict::warning;
  }
}

// A broken subnet counts as `if_broken`.
void check_fabric(const Options& options, Verdict if_broken, Findings& findings) {
  fabric::Options asking;
  asking.patience = fabric::Patience::within(options.client.timeout);
  const fabric::PortsReport report = fabric::query_ports(asking);
  if (report.diagnosis.verdict == fabric::Verdict::no_subnet) {
    findings.push_back({Verdict::ok, "subnet", report.diagnosis.summary, ""});
  }
  for (const fabric::PortReport& port : report.ports) {
    if (port.port.link_layer != fabric::LinkLayer::infiniband) continue;
    const fabric::Diagnosis& diagnosis = port.diagnosis;
    const std::string subject = "subnet of " + port.port.name();
    findings.push_back({weigh(diagnosis.verdict, if_broken), subject, diagnosis.summary, diagnosis.remedy});
    for (const std::string& warning : port.warnings)
      findings.push_back({Verdict::warning, subject, warning, ""});
  }
}

// With a device at hand and no line that opens, a line with another host's address is likely the one that was
// meant.
void warn_of_foreign_addresses(Findings& findings, const std::vector<size_t>& foreign) {
  if (rdma_devices().empty()) return;
  for (const size_t index : foreign) {
    Finding& finding = findings[index];
    finding.verdict = Verdict::warning;
    finding.remedy =
        "no line works on this host, though it has an RDMA device: name its interface in place of the "
        "address";
  }
}

Findings with_unused_summed_up(Findings findings) {
  const auto is_unused = [](const Finding& finding) { return finding.verdict == Verdict::unused; };
  const auto count = std::ranges::count_if(findings, is_unused);
  if (count == 0) return findings;
  const auto first = std::ranges::find_if(findings, is_unused);
  *first = {Verdict::unused, std::to_string(count) + (count == 1 ? " line" : " lines") + " of dat.conf",
            "for other hardware or another library; `datctl doctor --all` says more", ""};
  findings.erase(std::remove_if(first + 1, findings.end(), is_unused), findings.end());
  return findings;
}

std::string report_json(const Findings& findings, const std::vector<std::string>& lines) {
  google::protobuf::Struct report = as_report(findings);
  auto& working = *(*report.mutable_fields())["working_lines"].mutable_list_value();
  for (const std::string& line : lines) working.add_values()->set_string_value(printable(line));
  return json_line(report);
}

std::string report_text(const Findings& findings, const std::vector<std::string>& lines) {
  std::string text = as_text(findings);
  if (std::ranges::any_of(lines, [](const std::string& line) { return line.starts_with("auto "); }))
    text += "\nTo run a program with no configuration: datctl run --adapter redat-auto -- PROGRAM\n";
  if (!lines.empty())
    text += "\nThese dat.conf lines work on this host. Put your program's adapter name first:\n";
  for (const std::string& line : lines) text.append(printable(line)).append("\n");
  return text;
}

}  // namespace

Exit doctor(const Options& options, const std::vector<std::string>& names, bool list_unused) {
  Findings findings;
  std::vector<size_t> foreign;  // the findings of lines that name another host's address
  bool a_line_works = false;
  std::set<std::string> checked;
  std::set<std::string> hidden;  // built-in names that a 2.0 program finds in dat.conf
  const auto wanted = [&](const std::string& name) {
    checked.insert(name);
    return names.empty() || std::find(names.begin(), names.end(), name) != names.end();
  };

  const std::vector<conf::File> files = conf::load_all();
  for (const conf::File& file : files) {
    const std::string where = &file == &files.front() ? "" : " of " + file.path;
    if (file.problems.empty() || file.problems.front().line != 0) {
      findings.push_back(
          {Verdict::ok, "dat.conf", file.path.empty() ? "there is none, and none is needed" : file.path, ""});
    }
    for (const conf::Problem& problem : file.problems) {
      if (problem.line == 0 || wanted(problem.name)) findings.push_back(check_problem(file, problem, where));
    }
    for (const conf::Entry& entry : file.entries) {
      if (entry.offered()) hidden.insert(entry.name);
      if (!wanted(entry.name)) continue;
      const Verdict verdict =
          findings.emplace_back(check_entry(entry, where, shares_name(entry, files), options)).verdict;
      a_line_works |= verdict == Verdict::ok || verdict == Verdict::warning;
      if (verdict == Verdict::unused && names_foreign_address(entry)) foreign.push_back(findings.size() - 1);
    }
  }
  if (!a_line_works && names.empty()) warn_of_foreign_addresses(findings, foreign);

  // Before the listing, after which an adapter counts as redat's choice and takes the user's key.
  if (const std::string forced = setting("REDAT_ADAPTER"); !forced.empty())
    findings.push_back(check_forced_adapter(forced, names, options));
  const Openings named = open_each(names, false, options);

  std::vector<std::string> built_in = tools::adapter_names();
  std::erase_if(built_in, [&](const std::string& name) {
    return !name.starts_with(kBuiltInPrefix) || hidden.contains(name);
  });
  // With none listed, trying one tells why.
  if (built_in.empty()) built_in.emplace_back("redat-shm");
  std::vector<std::string> lines;
  for (const std::string& name : built_in) {
    const Opening opening =
        named.contains(name) ? named.at(name) : try_opening({name}, options.client.timeout);
    if (opening.opened) lines.push_back(conf_line(name));
    if (wanted(name)) findings.push_back(judge(name, opening, recipe_of(name)));
  }
  for (const std::string& name : names) {
    if (checked.contains(name)) continue;
    if (conf::AddressedName::parse(name)) {
      findings.push_back(judge(name, named.at(name), recipe_of(name)));
      continue;
    }
    findings.push_back({Verdict::failed, name, "it is neither in dat.conf nor built in",
                        "add a line for it, " + std::string(kUseSoftware)});
  }
  // An adapter that was asked for by name is needed. Its other lines, for other API versions, are not.
  for (const std::string& name : names) {
    const auto is_its = [&](const Finding& one) {
      return one.subject == name || one.subject.starts_with(name + " (line ");
    };
    const bool opens = std::any_of(findings.begin(), findings.end(), [&](const Finding& one) {
      return is_its(one) && (one.verdict == Verdict::ok || one.verdict == Verdict::warning);
    });
    for (Finding& finding : findings) {
      if (!opens && is_its(finding)) finding.verdict = Verdict::failed;
    }
  }
  if (names.empty()) findings.push_back(check_listing_for_1_2(options));
  check_host(findings);
  check_network(findings);
  if (wants_multipath(files)) findings.push_back(check_multipath(addresses_of(named)));
  check_fabric(options, names.empty() ? Verdict::failed : Verdict::warning, findings);

  const bool in_full = list_unused || !names.empty();
  print(options.json ? report_json(findings, lines)
                     : report_text(in_full ? findings : with_unused_summed_up(findings), lines));
  return exit_code(findings);
}

}  // namespace redat::datctl
