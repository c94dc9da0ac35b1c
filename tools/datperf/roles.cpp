#include "tools/datperf/roles.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <optional>
#include <tuple>

#include "tools/common/escape.h"
#include "tools/common/process.h"
#include "tools/datperf/benchmarks.h"
#include "tools/datperf/lobby.h"
#include "tools/datperf/monitor.h"
#include "tools/datperf/rank_job.h"
#include "tools/datperf/rank_pair.h"
#include "tools/datperf/sockets.h"

namespace redat::datperf {
namespace {

using tools::pin_to;
using tools::UniqueFd;

std::chrono::seconds timeout_of(const Options& options) {
  return std::chrono::seconds(options.timeout_seconds);
}

// Runs one side's part. Whichever side fails first, each ends with the reason.
void with_peer(Control& control, const std::function<void()>& part) {
  try {
    part();
  } catch (const LinkError& error) {
    control.wait(LinkError::kPeerLag);
    const std::string cause = control.failure();
    control.report(error.what());
    if (cause.empty() || cause == error.what()) throw;
    throw std::runtime_error(cause + " (" + error.what() + ")");
  } catch (const std::exception& error) {
    control.report(tools::explain(error));
    throw;
  }
}

std::string title_of(const Options& options, const tools::Adapter& adapter) {
  const Plan& plan = options.plan;
  const std::string where = " on " + tools::escape(adapter.name()) + " (" + adapter.provider() + ")";
  if (plan.test == Test::registration) return "memory registration" + where;
  if (plan.test == Test::memory) {
    return "resident KiB per connection" + where + ", queue depth " + std::to_string(plan.depth);
  }
  if (plan.test == Test::connect) {
    return "connection set-up" + where + ", " + std::to_string(plan.in_flight) + " in flight, wait " +
           name(plan.wait);
  }
  std::string title = name(plan.operation) + " " + name(plan.test) + where;
  if (plan.test == Test::latency) title += plan.ping_pong() ? ", one way" : ", round trip";
  if (plan.both_ways) title += ", both ways summed";
  title += ", wait " + name(plan.wait);
  if (options.one_process) title += ", one process";
  if (plan.threads > 1) title += ", " + std::to_string(plan.threads) + " threads";
  if (plan.lanes() > 1) title += ", " + std::to_string(plan.lanes()) + " endpoints";
  if (plan.idle > 0) title += ", " + std::to_string(plan.idle) + " idle connections";
  if (plan.shared_memory) title += ", shared memory";
  if (plan.check) title += ", data checked";
  return title;
}

Report make_report(const Options& options, const tools::Adapter& adapter, const std::string& remark = {}) {
  const Plan& plan = options.plan;
  Settings settings{{"test", name(plan.test)}, {"adapter", adapter.name()}, {"provider", adapter.provider()}};
  if (plan.transfers()) {
    settings.insert(settings.end(), {{"operation", name(plan.operation)},
                                     {"wait", name(plan.wait)},
                                     {"both_ways", plan.both_ways},
                                     {"threads", plan.threads},
                                     {"endpoints", plan.endpoints},
                                     {"idle", plan.idle},
                                     {"shared_memory", plan.shared_memory},
                                     {"check", plan.check}});
    // Only when set, so that other runs keep their CSV columns.
    if (options.one_process) settings.emplace_back("one_process", true);
  } else if (plan.test != Test::registration) {
    settings.insert(settings.end(), {{"wait", name(plan.wait)},
                                     {"in_flight", plan.in_flight},
                                     {"held", plan.held},
                                     {"depth", plan.depth}});
  }
  return {options.format, title_of(options, adapter) + remark, settings};
}

// `remark` ends the title.
void lead(const Options& options, UniqueFd socket, const std::string& remark = {}) {
  Control control(std::move(socket), "the server", timeout_of(options));
  with_peer(control, [&] {
    const tools::Adapter adapter(options.adapter);
    Report report = make_report(options, adapter, remark);
    control.send(options.plan.encode());
    const Session session(Side::client, control, adapter, options.plan, options.cpus);
    report.add_host(session.server_host());
    if (options.plan.transfers()) measure_transfers(session, options, report);
    if (options.plan.test == Test::connect) measure_connects(session, options, report);
    if (options.plan.test == Test::memory) measure_memory(session, report);
    session.meet({"bye"});
    report.finish();
  });
}

Plan receive_plan(Control& control) {
  Plan plan;
  with_peer(control, [&] { plan = Plan::decode(control.receive("plan")); });
  return plan;
}

// Each client gets an adapter of its own, so that nothing left by one run can touch the next.
void follow(const Options& options, std::span<const unsigned> cpus, Control& control, const Plan& plan) {
  with_peer(control, [&] {
    const tools::Adapter adapter(options.adapter);
    const Session session(Side::server, control, adapter, plan, cpus);
    if (plan.transfers()) serve_transfers(session);
    if (plan.test == Test::connect) serve_connects(session);
    if (plan.test == Test::memory) serve_memory(session);
    session.meet({"bye"});
  });
}

// The server's side of a run that one command line describes.
void follow_one(const Options& options, Control& control) {
  with_peer(control, [&] { pin_to(options.server_cpus); });
  follow(options, options.server_cpus, control, receive_plan(control));
}

// A server for this run alone. It is forked before any thread or adapter exists.
class OwnServer {
 public:
  explicit OwnServer(const Options& options) {
    UniqueFd theirs;
    std::tie(socket_, theirs) = tools::make_socket_pair(SOCK_STREAM, "socketpair");
    pid_ = tools::check_errno(fork(), "cannot start the server");
    if (pid_ != 0) return;
    socket_.reset();
    _exit(serve(options, std::move(theirs)));
  }
  OwnServer(const OwnServer&) = delete;
  OwnServer& operator=(const OwnServer&) = delete;

  // It ends by itself once the socket closes, unless it is stopped or stuck.
  ~OwnServer() {
    socket_.reset();
    const auto deadline = Clock::now() + std::chrono::seconds(3);
    while (waitpid(pid_, nullptr, WNOHANG) == 0) {
      if (Clock::now() > deadline) kill(pid_, SIGKILL);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  UniqueFd take_socket() { return std::move(socket_); }

 private:
  static int serve(const Options& options, UniqueFd socket) {
    std::optional<Control> control;
    try {
      control.emplace(std::move(socket), "the client", timeout_of(options));
      follow_one(options, *control);
      return 0;
    } catch (const std::exception& error) {
      // Without a control connection, the client can learn only that the server has gone.
      if (!control) std::fprintf(stderr, "datperf: the server failed: %s\n", tools::explain(error).c_str());
      return 1;
    }
  }

  UniqueFd socket_;
  pid_t pid_ = 0;
};

void run_between_ranks(pmi::Client& launcher, const Options& options) {
  RankLink link = link_ranks(launcher, options);
  if (launcher.rank() == 0) {
    pin_to(options.cpus);
    lead(options, std::move(link.socket),
         ", rank 0 on " + tools::escape(tools::host_name()) + " to rank " +
             std::to_string(launcher.size() - 1) + " on " + tools::escape(link.server_host));
  } else if (link.socket) {
    Control control(std::move(link.socket), "the client", timeout_of(options), std::move(link.received));
    follow_one(options, control);
  }
}

UniqueFd start_serving(const Options& options) {
  const tools::Adapter adapter(options.adapter);
  // An adapter that only this host can reach gets a control port that only this host can reach.
  const std::string reachable = adapter.address().is_loopback() ? adapter.address().text() : "";
  UniqueFd listener = listen_on(options.listen.empty() ? reachable : options.listen, options.port);
  std::fprintf(stderr, "datperf: serving %s, listening on %s\n", tools::escape(adapter.name()).c_str(),
               local_name(listener).c_str());
  return listener;
}

}  // namespace

void run_server(const Options& options) {
  pin_to(options.cpus);
  UniqueFd listener = start_serving(options);
  for (Lobby lobby(std::move(listener), timeout_of(options));;) {
    std::optional<Lobby::Client> client = lobby.poll();
    if (!client) continue;
    Control control(std::move(client->socket), "the client", timeout_of(options),
                    std::move(client->received));
    bool began = false;
    try {
      const Plan plan = receive_plan(control);
      began = true;
      follow(options, options.cpus, control, plan);
      if (!options.quiet) std::fprintf(stderr, "datperf: served a %s test\n", name(plan.test).c_str());
    } catch (const std::exception& error) {
      if (began && options.once) throw;
      std::fprintf(stderr, "datperf: %s: %s\n", began ? "a test failed" : "dropped a connection",
                   tools::explain(error).c_str());
    }
    if (began && options.once) return;
  }
}

void run_test(const Options& options) {
  if (options.plan.test == Test::registration || options.one_process) {
    const Monitor monitor(options.leader());
    pin_to(options.cpus);
    const tools::Adapter adapter(options.adapter);
    Report report = make_report(options, adapter);
    (options.one_process ? measure_in_one_process : measure_registration)(adapter, options, report);
    report.finish();
  } else if (options.host.empty() && one_of_several_ranks()) {
    run_as_rank(name(options.plan.test), options,
                [&](pmi::Client& launcher) { run_between_ranks(launcher, options); });
  } else if (options.host.empty()) {
    OwnServer server(options);
    const Monitor monitor(options.leader());
    pin_to(options.cpus);
    lead(options, server.take_socket());
  } else {
    const Monitor monitor(options.leader());
    pin_to(options.cpus);
    lead(options, connect_to(options.host, options.port, timeout_of(options)));
  }
}

}  // namespace redat::datperf
