#include "tools/datrun/settings.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <sstream>

#include "conf/dat_conf.h"
#include "tools/common/escape.h"
#include "tools/common/number_option.h"
#include "tools/common/process.h"
#include "tools/datrun/network.h"
#include "tools/datrun/text_file.h"
#include "tools/datrun/token.h"

namespace redat::datrun {
namespace {

using tools::whole_number;

struct Arguments {
  std::optional<int> ranks;
  bool label = false;
  int grace = 3;
  std::string hosts;
  std::string host_file;
  std::optional<int> index;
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
  app.add_option("-n,--ranks", arguments.ranks, "Ranks in the whole job")
      ->transform(whole_number(1, kMaxRanks));
  // An unset shell variable must not make each host run the whole job alone, or on another library.
  const auto not_empty = [](const std::string& text) { return text.empty() ? "the value is empty" : ""; };
  app.add_option("-P,--adapter", arguments.adapter,
                 "Run the ranks on redat and this adapter, which the tree uses too")
      ->check(not_empty);
  app.add_flag("-l,--label", arguments.label, "Start each line of output with its rank");
  app.add_option("--grace", arguments.grace, "Seconds between asking the ranks to end and killing them")
      ->transform(whole_number(0, kDay))
      ->capture_default_str();

  const auto tree_option = [&](const char* name, auto& value, const char* help) {
    return app.add_option(name, value, help)
        ->check(not_empty)
        ->group("Across hosts (start one datrun on each)");
  };
  CLI::Option* hosts =
      tree_option("--hosts", arguments.hosts, "NAME[:RANKS],... in the same order everywhere");
  tree_option("--hostfile", arguments.host_file, "The same list in a file, one host a line")->excludes(hosts);
  tree_option("--index", arguments.index, "This host's place in the list, from 0; by default found by name")
      ->transform(whole_number(0, kMaxRanks));
  tree_option("--token-file", arguments.token_file, "File with the job's secret; by default $DATRUN_TOKEN");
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

std::vector<Host> host_list(const Arguments& arguments) {
  std::vector<Host> hosts;
  if (!arguments.hosts.empty()) {
    std::istringstream list(arguments.hosts);
    for (std::string host; std::getline(list, host, ',');) hosts.push_back(parse_host(conf::trimmed(host)));
    return hosts;
  }
  if (arguments.host_file.empty()) return {{tools::host_name()}};
  const FileRules rules{.most_mebibytes = 16, .patience = std::chrono::seconds(arguments.join_timeout)};
  for (const auto& [number, line] : read_lines(arguments.host_file, rules)) {
    const std::string_view host = conf::trimmed(std::string_view(line).substr(0, line.find('#')));
    try {
      if (!host.empty()) hosts.push_back(parse_host(host));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("line " + std::to_string(number) + " of '" + arguments.host_file +
                                  "': " + error.what());
    }
  }
  return hosts;
}

Settings settle(const Arguments& arguments, std::vector<std::string> command) {
  if (!command.empty() && command.front() == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command.front().starts_with('-')) {
    throw std::invalid_argument("unknown option '" + command.front() + "'");
  }
  if (command.empty()) throw std::invalid_argument("name the program to run");
  Layout layout(host_list(arguments), arguments.ranks, static_cast<size_t>(arguments.fanout));
  const size_t hosts = layout.hosts().size();
  const size_t self = arguments.index ? static_cast<size_t>(*arguments.index)
                      : hosts > 1     ? find_own_index(layout)
                                      : 0;
  if (self >= hosts) {
    throw std::invalid_argument("--index is " + std::to_string(self) + ", but the hosts are numbered 0 to " +
                                std::to_string(hosts - 1));
  }
  TreeSettings tree{{},
                    arguments.adapter,
                    static_cast<size_t>(arguments.port),
                    std::chrono::seconds(arguments.join_timeout),
                    hosts > 1 && !arguments.no_encrypt};
  if (hosts > 1 || !arguments.token_file.empty())
    tree.key = key_from_token(arguments.token_file, tree.join_timeout);
  unsetenv(kTokenVariable);  // ranks have no use for it, and many log their environment
  return {std::move(command), std::move(layout), self, arguments.label, std::chrono::seconds(arguments.grace),
          std::move(tree)};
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

std::variant<Settings, int> read_command_line(int argc, char** argv) {
  CLI::App app("Starts the ranks of a parallel job and serves them PMI-1.", "datrun");
  app.formatter(std::make_shared<Formatter>());
  app.prefix_command();
  Arguments arguments;
  declare(app, arguments);
  try {
    app.parse(argc, argv);
    return settle(arguments, app.remaining());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(error.what());
  } catch (const std::invalid_argument& error) {
    return complain(error.what());
  }
}

}  // namespace redat::datrun
