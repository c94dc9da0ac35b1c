#include <sched.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>

#include "tools/common/escape.h"
#include "tools/common/number_option.h"
#include "tools/common/process.h"
#include "tools/datperf/mesh.h"
#include "tools/datperf/options.h"
#include "tools/datperf/pairs.h"
#include "tools/datperf/roles.h"

namespace redat::datperf {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

// What the command line asks for. It runs after parsing, so that a failure is never taken for bad usage.
using Action = std::function<void()>;

template <typename Number>
CLI::Option* add_number(CLI::App& app, const std::string& flags, Number& value, uint64_t low, uint64_t high,
                        const std::string& help) {
  return app.add_option(flags, value, help)->transform(tools::whole_number(low, high))->type_name("N");
}

template <typename Enum, size_t kCount, typename Target>
void add_choice(CLI::App& app, const std::string& flags, Target& target,
                const std::array<std::string_view, kCount>& names, const std::string& help) {
  const std::vector<std::string> choices(names.begin(), names.end());
  const auto store = [&target, choices](const std::string& text) {
    target = static_cast<Enum>(std::find(choices.begin(), choices.end(), text) - choices.begin());
  };
  app.add_option_function<std::string>(flags, store, help)->check(CLI::IsMember(choices))->type_name("");
}

void add_cpus(CLI::App& app, const std::string& flag, std::vector<unsigned>& cpus, const std::string& help) {
  add_number(app, flag, cpus, 0, CPU_SETSIZE - 1, help)->delimiter(',')->allow_extra_args(false);
}

void add_local_options(CLI::App& app, Options& options) {
  app.add_option("-P,--adapter", options.adapter, "Interface adapter (default redat-shm)")->type_name("NAME");
  add_cpus(app, "--cpus", options.cpus, "Pin this side to these CPUs, such as 2 or 2,3");
  app.add_flag("-q,--quiet", options.quiet, "Show no progress");
}

void add_format_options(CLI::App& app, Format& format) {
  auto* json = app.add_flag_callback(
      "--json", [&format] { format = Format::json; }, "Print JSON");
  app.add_flag_callback(
         "--csv", [&format] { format = Format::csv; }, "Print CSV")
      ->excludes(json);
}

void add_timeout(CLI::App& app, Options& options) {
  add_number(app, "--timeout", options.timeout_seconds, 1, 3600,
             "Give up after this many seconds without progress (default 30)");
}

void add_server_options(CLI::App& app, Options& options) {
  app.add_flag("-s,--server", options.server, "Be the server; each client chooses its test");
  add_number(app, "--port", options.port, 0, UINT16_MAX, "The server's TCP control port (default 15829)");
  app.add_option("--listen", options.listen, "With -s: the control port's address")->type_name("ADDRESS");
  app.add_flag("--once", options.once, "With -s: end after one client");
  app.add_flag("--keep-going", options.keep_going,
               "Has no effect: a server always serves on after a test fails");
  add_timeout(app, options);
}

void add_warmup(CLI::App& app, Options& options) {
  add_number(app, "--warmup", options.warmup, 0, kMaxCount, "Untimed repetitions first");
}

CLI::Option* add_time(CLI::App& app, Options& options, const std::string& help) {
  const auto store = [&options](double seconds) {
    if (!(seconds > 0 && seconds <= 1e6))
      throw std::invalid_argument("--time must be above 0 and at most 1e6");
    options.seconds = seconds;
  };
  return app.add_option_function<double>("--time", store, help)->type_name("SECONDS");
}

void add_poll_or_block(CLI::App& app, Options& options, const std::string& usual) {
  add_choice<Wait>(app, "--wait", options.wait, std::array{kWaitNames[0], kWaitNames[1]},
                   "Dequeue in a loop, or sleep (default " + usual + ")");
}

void add_sweep_options(CLI::App& app, Options& options) {
  app.add_option_function<std::string>(
         "-b,--size", [&options](const std::string& text) { options.sizes = parse_sizes(text); },
         "Bytes: 64, 4K, a list 8,1M or a doubling range 8:4M")
      ->type_name("SIZES");
  auto* count = add_number(app, "-B,--iterations", options.iterations, 1, kMaxCount,
                           "Operations per size and endpoint (default: as many as fill --time)");
  add_time(app, options, "About how long per size (default 1; in a sweep 0.2)")->excludes(count);
  add_warmup(app, options);
}

void refuse_stray_options(const Options& options) {
  if (options.server && !options.host.empty()) throw std::invalid_argument("give -s or -h, not both");
  if (!options.server && (options.once || options.keep_going || !options.listen.empty())) {
    throw std::invalid_argument("--listen, --once and --keep-going need -s");
  }
  if (!options.server_cpus.empty() && (options.server || !options.host.empty())) {
    throw std::invalid_argument(
        "--server-cpus is for a run of both sides; pin a separate server with --cpus");
  }
}

CLI::App& add_test(CLI::App& app, Test test, const std::string& help, Options& options, Action& action) {
  CLI::App& command = *app.add_subcommand(name(test), help);
  command.callback([test, &options, &action] {
    if (options.server) return;
    options.settle(test);
    action = [&options] { run_test(options); };
  });
  add_local_options(command, options);
  add_format_options(command, options.format);
  if (test == Test::registration) return command;
  command.add_option("-h,--host", options.host, "Be the client of the server on this host")
      ->type_name("HOST")
      ->check([](const std::string& host) { return host.empty() ? "the host's name is empty" : ""; });
  add_server_options(command, options);
  add_cpus(command, "--server-cpus", options.server_cpus, "When running both sides, pin the server to these");
  return command;
}

void add_transfer(CLI::App& app, Test test, const std::string& help, Options& options, Action& action) {
  CLI::App& command = add_test(app, test, help, options, action);
  Plan& plan = options.plan;
  add_choice<Operation>(command, "-o,--operation", plan.operation, kOperationNames,
                        "What to post (default send)");
  add_sweep_options(command, options);
  add_choice<Wait>(command, "--wait", options.wait, kWaitNames,
                   "Dequeue in a loop, sleep, or let the target make no calls (default poll; for write "
                   "latency, memory)");
  add_number(command, "--threads", plan.threads, 1, kMaxThreads,
             "Threads on each side, each with its own EVD");
  add_number(command, "--endpoints", plan.endpoints, 1, kMaxEndpoints, "Endpoints of each thread");
  add_number(command, "--idle", plan.idle, 0, kMaxConnections, "Idle connections on the first thread's EVD");
  command.add_flag("--check", plan.check, "Check the data; the time includes the checking");
  command.add_flag("--shared-memory", plan.shared_memory, "Use SHARED_VIRTUAL memory that both sides map");
  if (test == Test::latency) return;
  command.add_flag("--both-ways", plan.both_ways, "Both sides post at once");
  add_number(command, "--window", options.window, 1, kMaxWindow,
             "Operations in flight per endpoint (default 256, within 32 MiB)");
  add_number(command, "--signal-every", options.signal_every, 1, kMaxWindow,
             "Suppress all completions but every Nth (default a quarter of the window)");
  command.add_flag("--drain", options.drain, "Let each window complete before posting the next");
  if (test != Test::rate) return;
  command
      .add_flag("--one-process", options.one_process,
                "Each thread drives both ends of a connection, on one adapter")
      ->excludes("--host", "--server", "--server-cpus", "--endpoints", "--idle", "--both-ways",
                 "--shared-memory", "--drain");
}

CLI::App& add_connections(CLI::App& app, Test test, const std::string& help, Options& options,
                          Action& action) {
  CLI::App& command = add_test(app, test, help, options, action);
  add_number(command, "-B,--iterations", options.iterations, 1, kMaxCount, "Connections (default 1000)");
  add_number(command, "--in-flight", options.plan.in_flight, 1, kMaxConnections,
             "Attempts at once (default 64)");
  add_number(command, "--depth", options.plan.depth, 1, kMaxWindow, "Queue depth each way (default 16)");
  return command;
}

void add_connect(CLI::App& app, Options& options, Action& action) {
  CLI::App& command =
      add_connections(app, Test::connect, "Connections a second, and the time of each", options, action);
  add_number(command, "--hold", options.plan.held, 1, kMaxConnections,
             "Open this many, close them, and repeat (default 1000)");
  add_poll_or_block(command, options, "block");
  add_warmup(command, options);
}

void add_register(CLI::App& app, Options& options, Action& action) {
  add_sweep_options(add_test(app, Test::registration, "Time to register and free memory", options, action),
                    options);
}

// A test in which every rank of a job takes part.
CLI::App& add_job_test(CLI::App& app, const std::string& test, const std::string& help,
                       void (*run)(const Options&), const std::string& usual_size, Options& options,
                       Action& action) {
  CLI::App& command = *app.add_subcommand(test, help + ", under datrun or mpiexec");
  command.callback([test, run, usual_size, &options, &action] {
    if (options.server) throw std::invalid_argument(test + " has no server: start it with datrun or mpiexec");
    if (options.sizes.empty()) options.sizes = parse_sizes(usual_size);
    if (options.sizes.size() > 1) throw std::invalid_argument(test + " takes one size");
    action = [run, &options] { run(options); };
  });
  add_local_options(command, options);
  add_format_options(command, options.format);
  command
      .add_option_function<std::string>(
          "-b,--size", [&options](const std::string& text) { options.sizes = parse_sizes(text); },
          "Bytes in a message (default " + usual_size + ")")
      ->type_name("SIZE");
  add_timeout(command, options);
  return command;
}

void add_mesh(CLI::App& app, Options& options, Action& action) {
  CLI::App& command =
      add_job_test(app, "mesh", "Connect all ranks of a job", run_mesh, "4K", options, action);
  add_number(command, "-B,--iterations", options.iterations, 1, 1024,
             "Messages each way on each connection (default 4)");
}

void add_pairs(CLI::App& app, Options& options, Action& action) {
  CLI::App& command =
      add_job_test(app, "pairs", "Find a job's slow link or host", run_pairs, "1M", options, action);
  add_time(command, options, "How long to take each of a pair's three figures (default 0.05)");
  add_poll_or_block(command, options, "poll, if every rank has a CPU");
  const auto store_factor = [&options](double factor) {
    if (!(factor > 1 && factor <= 1e6))
      throw std::invalid_argument("--factor must be above 1 and at most 1e6");
    options.factor = factor;
  };
  command
      .add_option_function<double>("--factor", store_factor,
                                   "Name what is this many times worse than typical (default 2)")
      ->type_name("N");
  command.add_option("--html", options.html, "Also write a page with two heat maps")
      ->type_name("FILE")
      ->check([](const std::string& file) { return file.empty() ? "the file's name is empty" : ""; });
}

int run(int argc, char** argv) {
  Options options;
  Action action;
  CLI::App app(
      "Measures a DAT 2.0 library. With neither -s nor -h, a test runs both sides on this host, or under a "
      "launcher between the first rank and the last.",
      "datperf");
  app.set_help_flag("--help", "Print this help");  // As in dtest, -h names the host.
  app.set_version_flag("--version", "datperf " REDAT_VERSION, "Print the version");
  app.require_subcommand(0, 1);
  add_local_options(app, options);
  add_server_options(app, options);
  add_transfer(app, Test::latency, "Time of one operation at a time", options, action);
  add_transfer(app, Test::bandwidth, "MiB a second, by default of 1 MiB messages", options, action);
  add_transfer(app, Test::rate, "Operations a second, by default of 8 bytes", options, action);
  add_connect(app, options, action);
  add_connections(app, Test::memory, "Resident memory per idle connection", options, action);
  add_register(app, options, action);
  add_mesh(app, options, action);
  add_pairs(app, options, action);

  try {
    app.parse(argc, argv);
    refuse_stray_options(options);
    if (options.server) action = [&options] { run_server(options); };
    if (!action) throw std::invalid_argument("name a test, such as 'datperf latency', or give -s");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::Error& error) {
    std::fprintf(stderr, "datperf: %s (see --help)\n", tools::escape(error.what()).c_str());
    return kBadUsage;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "datperf: %s (see --help)\n", error.what());
    return kBadUsage;
  }
  tools::raise_descriptor_limit();
  action();
  return 0;
}

}  // namespace
}  // namespace redat::datperf

int main(int argc, char** argv) {
  redat::tools::limit_thread_stacks();
  try {
    return redat::datperf::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "datperf: %s\n", redat::tools::explain(error).c_str());
    return redat::datperf::kFailed;
  }
}
