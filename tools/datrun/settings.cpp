#include "tools/datrun/settings.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "tools/common/escape.h"
#include "tools/common/number_option.h"
#include "tools/common/process.h"
#include "tools/datrun/host_list.h"
#include "tools/datrun/network.h"
#include "tools/datrun/slurm.h"
#include "tools/datrun/token.h"

namespace redat::datrun {
namespace {

using tools::whole_number;

struct Arguments {
  std::optional<size_t> ranks;
  std::string bind_to = "none";
  bool label = false;
  int grace = 3;
  std::string hosts;
  std::string host_file;
  std::string rsh;
  std::optional<size_t> index;
  int fanout = 8;
  std::string token_file;
  std::string adapter;
  int port = 7433;
  int join_timeout = 60;
  bool no_encrypt = false;
};

void declare(CLI::App& app, Arguments& arguments) {
  constexpr int kDay = 86400;
  constexpr int kMaxRanks = Layout::kMaxRanks;
  app.set_version_flag("--version", "datrun " REDAT_VERSION);
  app.add_option("-n,--ranks", arguments.ranks, "Ranks in the whole job; also -np")
      ->transform(whole_number(1, kMaxRanks));
  // An unset shell variable must not make each host run the whole job alone, or on another library.
  const auto not_empty = [](const std::string& text) { return text.empty() ? "the value is empty" : ""; };
  app.add_option("-P,--adapter", arguments.adapter,
                 "Run the ranks on redat and this adapter, which the tree uses too")
      ->check(not_empty);
  app.add_flag("-l,--label", arguments.label, "Start each line of output with its rank");
  app.add_option("--bind-to", arguments.bind_to, "With core, a host's ranks take its cores in turn")
      ->check(CLI::IsMember({"core", "none"}))
      ->capture_default_str();
  app.add_option("--grace", arguments.grace, "Seconds between asking the ranks to end and killing them")
      ->transform(whole_number(0, kDay))
      ->capture_default_str();

  const auto tree_option = [&](const char* name, auto& value, const char* help) {
    return app.add_option(name, value, help)->check(not_empty)->group("Across hosts");
  };
  CLI::Option* hosts = tree_option("--hosts", arguments.hosts,
                                   "NAME[:RANKS],... such as n[1-4]:8; by default Slurm's allocation");
  tree_option("--hostfile", arguments.host_file, "The same list in a file, one host a line")->excludes(hosts);
  tree_option("--rsh", arguments.rsh, "Start the hosts by this command, in place of srun or ssh")
      ->envname("DATRUN_RSH");
  tree_option("--token-file", arguments.token_file,
              "Start no hosts, but join those with this secret; by default $DATRUN_TOKEN");
  tree_option("--index", arguments.index, "With a token: this host's place, from 0; by default found by name")
      ->transform(whole_number(0, kMaxRanks));
  tree_option("-k,--fanout", arguments.fanout, "Children of each host in the tree")
      ->transform(whole_number(1, 256))
      ->capture_default_str();
  tree_option("--port", arguments.port, "Port on which a host waits for its children")
      ->transform(whole_number(1, 65535))
      ->capture_default_str();
  tree_option("--join-timeout", arguments.join_timeout, "Seconds to wait for the other hosts")
      ->transform(whole_number(1, kDay))
      ->capture_default_str();
  app.add_flag("--no-encrypt", arguments.no_encrypt, "Do not give the job a key from its token")
      ->group(hosts->get_group());
}

// CLI11 would read mpirun's -np as -n with the value "p".
void translate_np(const CLI::App& app, std::vector<std::string>& words) {
  for (size_t at = 0; at < words.size() && words[at].starts_with('-') && words[at] != "--"; ++at) {
    if (words[at] == "-np") words[at] = "-n";
    const CLI::Option* const option = app.get_option_no_throw(words[at]);
    if (option != nullptr && option->get_items_expected_max() > 0) ++at;
  }
}

// Empty if the job is for this host alone.
std::vector<Host> listed_hosts(const Arguments& arguments, bool joins) {
  const bool in_file = !arguments.host_file.empty();
  if (in_file || !arguments.hosts.empty()) {
    std::vector<Host> hosts =
        in_file ? read_host_file(arguments.host_file, std::chrono::seconds(arguments.join_timeout))
                : parse_hosts(arguments.hosts);
    if (hosts.empty()) throw std::invalid_argument("the list of hosts is empty");
    return hosts;
  }
  if (joins || slurm::one_of_many_tasks()) return {};
  std::vector<Host> nodes = slurm::allocation();
  size_t tasks = 0;
  for (const Host& node : nodes) tasks += node.ranks;
  // More ranks than tasks are shared evenly.
  if (arguments.ranks > tasks) {
    for (Host& node : nodes) node.ranks = 0;
  }
  return nodes;
}

// The other hosts would each take "localhost" for themselves.
void name_localhost(std::vector<Host>& hosts) {
  const auto is_localhost = [](const Host& host) { return host.name == "localhost"; };
  if (std::ranges::all_of(hosts, is_localhost)) return;
  for (Host& host : hosts) {
    if (is_localhost(host)) host.name = tools::host_name();
  }
}

std::pair<Layout, Role> place_ranks(const Arguments& arguments) {
  const bool joins = arguments.index || !arguments.token_file.empty() || token_in_environment();
  const auto fanout = static_cast<size_t>(arguments.fanout);
  std::vector<Host> hosts = listed_hosts(arguments, joins);
  if (hosts.empty()) return {Layout({{tools::host_name()}}, arguments.ranks, fanout), Role::alone};
  if (joins) {
    // With an index, each entry is a place of its own, so that several can share a machine.
    return {arguments.index ? Layout(std::move(hosts), arguments.ranks, fanout)
                            : Layout::by_name(std::move(hosts), arguments.ranks, fanout, false),
            Role::joiner};
  }
  name_localhost(hosts);
  Layout layout = Layout::by_name(std::move(hosts), arguments.ranks, fanout, true);
  if (layout.hosts().size() == 1 && is_this_host(layout.hosts()[0].name))
    return {std::move(layout), Role::alone};
  if (slurm::one_of_many_tasks())
    throw std::invalid_argument("each of srun's tasks would start the whole job: run datrun without srun");
  return {std::move(layout), Role::starter};
}

Settings settle(const Arguments& arguments, std::vector<std::string> command) {
  if (!command.empty() && command.front() == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command.front().starts_with('-')) {
    throw std::invalid_argument("unknown option '" + command.front() + "'");
  }
  if (command.empty()) throw std::invalid_argument("name the program to run");
  auto [layout, role] = place_ranks(arguments);
  const size_t hosts = layout.hosts().size();
  const bool in_tree = role == Role::joiner && hosts > 1;
  const size_t self = arguments.index ? *arguments.index : in_tree ? find_own_index(layout) : 0;
  if (self >= hosts) {
    throw std::invalid_argument("--index is " + std::to_string(self) + ", but the hosts are numbered 0 to " +
                                std::to_string(hosts - 1));
  }
  TreeSettings tree{{},
                    arguments.adapter,
                    static_cast<size_t>(arguments.port),
                    std::chrono::seconds(arguments.join_timeout),
                    hosts > 1 && !arguments.no_encrypt};
  if (in_tree || !arguments.token_file.empty() || (role == Role::joiner && token_in_environment()))
    tree.key = key_from_token(arguments.token_file, tree.join_timeout);
  else if (role == Role::joiner)
    role = Role::alone;
  unsetenv(kTokenVariable);  // ranks have no use for it, and many log their environment
  return {.command = std::move(command),
          .layout = std::move(layout),
          .role = role,
          .self = self,
          .label = arguments.label,
          .bind_to_cores = arguments.bind_to == "core",
          .grace = std::chrono::seconds(arguments.grace),
          .rsh = arguments.rsh,
          .tree = std::move(tree)};
}

class Formatter : public CLI::Formatter {
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: datrun -n N [OPTIONS] PROGRAM [ARGUMENT...]\n";
  }
};

int complain(const char* text) {
  std::cerr << "datrun: " << tools::escape(text) << "\nRun 'datrun --help' for the options.\n";
  return kBadUsage;
}

}  // namespace

std::variant<Settings, int> read_command_line(std::vector<std::string> words) {
  CLI::App app("Starts the ranks of a parallel job and serves them PMI-1.", "datrun");
  app.formatter(std::make_shared<Formatter>());
  app.prefix_command();
  Arguments arguments;
  declare(app, arguments);
  try {
    translate_np(app, words);
    std::ranges::reverse(words);  // as CLI11 wants them
    app.parse(words);
    return settle(arguments, app.remaining());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(error.what());
  } catch (const std::invalid_argument& error) {
    return complain(error.what());
  }
}

std::vector<std::string> command_line_to_join(const Settings& settings) {
  using std::to_string;
  std::string hosts;
  for (const Host& host : settings.layout.hosts()) hosts += host.name + ':' + to_string(host.ranks) + ',';
  std::vector<std::string> words{"--hosts=" + hosts, "--fanout=" + to_string(settings.layout.fanout()),
                                 "--port=" + to_string(settings.tree.port),
                                 "--join-timeout=" + to_string(settings.tree.join_timeout.count()),
                                 "--grace=" + to_string(settings.grace.count())};
  if (!settings.tree.adapter.empty()) words.push_back("--adapter=" + settings.tree.adapter);
  if (!settings.tree.encrypt) words.emplace_back("--no-encrypt");
  if (settings.label) words.emplace_back("--label");
  if (settings.bind_to_cores) words.emplace_back("--bind-to=core");
  words.emplace_back("--");
  words.insert(words.end(), settings.command.begin(), settings.command.end());
  return words;
}

}  // namespace redat::datrun
