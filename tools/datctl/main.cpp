// datctl's command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdio>
#include <functional>

#include "tools/common/number_option.h"
#include "tools/common/process.h"
#include "tools/datctl/agent.h"
#include "tools/datctl/cluster.h"
#include "tools/datctl/commands.h"
#include "tools/datctl/doctor.h"
#include "tools/datctl/fabric.h"
#include "tools/datctl/keygen.h"
#include "tools/datctl/run.h"
#include "tools/datctl/selftest.h"
#include "tools/datctl/text.h"

namespace redat::datctl {
namespace {

CLI::Validator positive() { return tools::whole_number(1, INT_MAX); }

// CLI::Range alone lets "nan" through.
CLI::Validator seconds_from(double least) {
  const auto is_a_number = [](const std::string& text) {
    return std::isnan(std::strtod(text.c_str(), nullptr)) ? "Value " + text + " is not a number" : "";
  };
  return CLI::Range(least, 86400.0) & CLI::Validator(is_a_number, "");
}

class CommandLine {
 public:
  CommandLine() {
    add_options();
    add_lists();
    add_live_views();
    add_actions();
    add_fabric();
    add_local_commands();
  }

  int run(int argc, char** argv) {
    // What follows "--" is another program's. CLI11 would take an argument such as "[a,b]" apart.
    char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
    run_.command.assign(std::min(dashes + 1, argv + argc), argv + argc);
    try {
      app_.parse(static_cast<int>(dashes - argv), argv);
      if (app_.got_subcommand("run") == run_.command.empty()) {
        throw CLI::ValidationError("a program goes after --, as in: datctl run -- PROGRAM");
      }
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw admin::Failure(admin::Code::invalid_argument, std::string(error.what()) + "; see datctl --help");
    }
    options_.client.timeout = std::chrono::duration<double>(timeout_);
    return chosen_();
  }

 private:
  // A command that needs no server. `work` returns the exit code.
  CLI::App& command(CLI::App& parent, const char* name, const char* help, const std::function<int()>& work) {
    return *parent.add_subcommand(name, help)->callback([this, work] { chosen_ = work; });
  }

  // A command that uses the admin API.
  CLI::App& api_command(CLI::App& parent, const char* name, const char* help,
                        const std::function<void(Session&)>& work) {
    return command(parent, name, help, [this, work] {
      tools::raise_descriptor_limit();
      choose_cluster(cluster_, true, options_);
      options_.use_host_socket = true;
      Session session(options_);
      work(session);
      return session.status();
    });
  }

  CLI::App& with_filters(CLI::App& app) {
    app.add_option("--pid", selection_.pid, "Only this process")->transform(positive());
    app.add_option("--program", selection_.program, "Only programs of this name");
    app.add_option("--adapter", selection_.adapter, "Only adapters of this name");
    app.add_option("--transport", selection_.transport, "Only this transport");
    app.add_option("--id", selection_.id, "Only this object and what it holds");
    app.add_option("--rank", selection_.rank, "Only this rank")->transform(tools::whole_number(0, INT_MAX));
    return with_job(app);
  }

  CLI::App& with_job(CLI::App& app) {
    app.add_option("--job", selection_.job, "Only this job, or its steps");
    return app;
  }

  CLI::Option& add_threshold(CLI::App& app) {
    return *app.add_option("--threshold", selection_.threshold, "Seconds that make a wait a stall")
                ->capture_default_str()
                ->check(seconds_from(0));
  }

  CLI::App& with_stalled(CLI::App& app) {
    auto* stalled = app.add_flag("--stalled", selection_.stalled, "Only what is stalled");
    add_threshold(app).needs(stalled);
    return app;
  }

  CLI::App& with_address(CLI::App& app) {
    app.add_option("--address", selection_.address, "Only with an end at HOST, HOST:QUALIFIER or :QUALIFIER");
    return app;
  }

  CLI::App& list(const char* name, const char* help, void (*work)(Session&, const Selection&)) {
    return with_filters(
        api_command(app_, name, help, [this, work](Session& session) { work(session, selection_); }));
  }

  void add_options() {
    app_.require_subcommand(1)->fallthrough();
    app_.set_version_flag("--version", "datctl " REDAT_VERSION);
    app_.add_flag("--json", options_.json, "Print JSON");
    auto* server = app_.add_option("--server", options_.servers,
                                   "unix:PATH, HOST[:PORT] or a range such as n[1-64]; may repeat")
                       ->allow_extra_args(false);
    auto* ssh =
        app_.add_option("--ssh", options_.ssh_hosts, "Ask these hosts by ssh, with no datd; may repeat")
            ->allow_extra_args(false)
            ->excludes(server);
    app_.add_flag("--local", options_.local, "Read this host alone, without datd")->excludes(server, ssh);
    app_.add_option("--timeout", timeout_, "Seconds to wait for each answer")
        ->capture_default_str()
        ->check(seconds_from(0.001));
    app_.add_flag("--wait-for-ready", options_.client.wait_for_ready,
                  "Wait, up to the timeout, for datd to start");
    app_.add_option("--config", cluster_["config"], "The file that names the servers and TLS files");
    app_.add_option("--server-port", cluster_["server-port"], "For servers without one; 7471 by default");
    app_.add_option("--tls-ca", cluster_["tls-ca"], "Use TLS, and trust this authority (PEM)");
    app_.add_option("--tls-cert", cluster_["tls-cert"], "This client's certificate (PEM)");
    app_.add_option("--tls-key", cluster_["tls-key"], "Its private key (PEM)");
    app_.add_option("--tls-server-name", cluster_["tls-server-name"], "The name in the servers' certificate");
    app_.footer("Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, 4 no answer, 5 denied.");
  }

  void add_lists() {
    add_threshold(with_job(api_command(app_, "why", "Say what a stalled job waits for, root cause first",
                                       [this](Session& session) { why(session, selection_); })));
    with_stalled(list("processes", "List processes that have an open adapter", list_processes));
    list("adapters", "List open adapters", list_adapters);
    with_address(list("listeners", "List service points", list_listeners));
    with_stalled(
        with_address(list("requests", "List connection requests that await an answer", list_requests)));
    CLI::App& endpoints = with_stalled(with_address(list("endpoints", "List endpoints", list_endpoints)));
    endpoints.add_option("--state", selection_.state, "Only in this state, such as connected");
    endpoints.add_flag("--wide", selection_.wide, "Add queues, EVD fill, encryption, paths and waits");
    CLI::App& closed =
        with_address(list("closed", "List closed and failed connections, and why", list_closed));
    closed.add_flag("--failed", selection_.failed_only, "Leave out orderly disconnects");
    closed.add_option("--since", selection_.since,
                      "Since an age such as 24h, or a date; also from datd's history");
    api_command(app_, "show", "Show one object in full", [this](Session& session) { show(session, id_); })
        .add_option("ID", id_, "An id from any list")
        ->required();
  }

  void add_live_views() {
    CLI::App& events = api_command(app_, "watch", "Print connection events as they happen",
                                   [this](Session& session) { watch(session, selection_, event_count_); });
    with_address(with_filters(events))
        .add_option("--count", event_count_, "Stop after this many events")
        ->transform(positive());
    CLI::App& rates = api_command(app_, "top", "Show the busiest endpoints' rates",
                                  [this](Session& session) { top(session, selection_, top_); });
    with_address(with_filters(rates));
    rates.add_option("--interval", top_.interval, "Seconds between updates")
        ->capture_default_str()
        ->check(seconds_from(0.01));
    rates.add_option("--count", top_.count, "Stop after this many updates")->transform(positive());
    rates.add_option("--rows", top_.rows, "Endpoints to show; by default what fits, or 20")
        ->transform(positive());
  }

  void add_actions() {
    api_command(app_, "disconnect", "End an endpoint's connection",
                [this](Session& session) { disconnect(session, id_); })
        .add_option("ID", id_, "The endpoint")
        ->required();
    api_command(app_, "reject", "Reject a pending request",
                [this](Session& session) { reject(session, id_); })
        .add_option("ID", id_, "The request")
        ->required();
    CLI::App& level = api_command(app_, "log-level", "Set how much a process logs",
                                  [this](Session& session) { set_log_level(session, id_, level_); });
    level.add_option("PROCESS", id_, "Its pid or id")->required();
    level.add_option("LEVEL", level_, "off, error, warning, info or debug")->required();
  }

  void add_fabric() {
    CLI::App& fabric = *app_.add_subcommand("fabric", "Ask the InfiniBand subnet why a peer is unreachable");
    fabric.require_subcommand(1);
    const auto query = [&](const char* name, const char* help, decltype(&fabric_ports) work) -> CLI::App& {
      CLI::App& app = command(fabric, name, help, [this, work] {
        choose_cluster(cluster_, false, options_);
        return work(options_, fabric_);
      });
      app.add_option("--port", fabric_.port, "The local port: DEVICE or DEVICE:NUMBER");
      return app;
    };
    query("ports", "Show local ports, their subnet managers and error counters", fabric_ports);
    CLI::App& path = query("path", "Show the path to a peer, or why there is none", fabric_path);
    path.add_option("DEST", fabric_.destination, "A LID, a GID or an IPoIB link address")->required();
    path.add_option("--pkey", fabric_.pkey, "Only in this partition, such as 0x8010");
    query("nodes", "List the subnet's nodes", fabric_nodes);
  }

  void refuse_server(const std::string& name) const {
    if (options_.servers.empty() && options_.ssh_hosts.empty()) return;
    throw admin::Failure(
        admin::Code::invalid_argument,
        name + " checks this host only: leave out " + (options_.servers.empty() ? "--ssh" : "--server"));
  }

  void add_local_commands() {
    CLI::App& checkup =
        command(app_, "doctor", "Check that this host's adapters open, and say why not", [this] {
          refuse_server("doctor");
          return doctor(options_, adapters_, list_unused_);
        });
    checkup.add_option("ADAPTER", adapters_, "Only these; each must open");
    checkup.add_flag("--all", list_unused_, "List each unused dat.conf line");

    CLI::App& test = command(app_, "selftest", "Check that an adapter keeps its promises", [this] {
      refuse_server("selftest");
      return run_selftest(options_, selftest_);
    });
    test.add_option("ADAPTER", selftest_.adapter, "By default the first verbs adapter, or redat-soft");
    auto* peer = test.add_option("--peer", selftest_.peer, "Connect to this host, which runs with --serve");
    test.add_flag("--serve", selftest_.serve, "Answer one run from another host")->excludes(peer);
    test.add_option("--qualifier", selftest_.qualifier, "Where --serve listens")
        ->capture_default_str()
        ->transform(tools::whole_number(1, UINT16_MAX));

    const auto write_key = [this] {
      keygen(key_file_);
      return kSuccess;
    };
    command(app_, "keygen", "Write a key for REDAT_KEY_FILE", write_key)
        .add_option("FILE", key_file_, "A new file")
        ->required();

    CLI::App& program =
        command(app_, "run", "Run a DAT program on redat: datctl run [OPTIONS] -- PROGRAM ...",
                [this] { return datctl::run(run_); });
    program.add_option("--adapter", run_.adapter, "Open this adapter, whatever name the program asks for");
    program.add_flag("--preload", run_.preload, "Also for a program whose RPATH names another libdat2.so.2");
  }

  CLI::App app_{"Shows and controls the DAT programs that run on redat.", "datctl"};
  std::function<int()> chosen_;
  Options options_;
  double timeout_ = 5;
  ClusterSettings cluster_;
  Selection selection_;
  std::string id_;
  std::string level_;
  size_t event_count_ = 0;
  TopOptions top_;
  std::vector<std::string> adapters_;
  bool list_unused_ = false;
  SelftestOptions selftest_;
  std::string key_file_;
  FabricQuestion fabric_;
  RunOptions run_;
};

}  // namespace
}  // namespace redat::datctl

int main(int argc, char** argv) {
  redat::tools::limit_thread_stacks();
  using namespace redat;
  try {
    if (argc == 3 && argv[1] == std::string_view(datctl::kAgentOption)) {
      datctl::run_agent(argv[2]);
      return datctl::kSuccess;
    }
    return datctl::CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "datctl: %s\n", datctl::printable(tools::explain(error)).c_str());
    const auto* failure = dynamic_cast<const admin::Failure*>(&error);
    return failure != nullptr ? datctl::exit_code(failure->code()) : datctl::kFailed;
  }
}
