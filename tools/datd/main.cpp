// datd: serves the admin API for this user's processes on this host, or as root for every user's.
#include <grpc/grpc.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <list>

#include "state/folder.h"
#include "tools/admin/folder.h"
#include "tools/common/process.h"
#include "tools/datd/listen.h"
#include "tools/datd/listener.h"
#include "tools/datd/log.h"
#include "tools/datd/metrics.h"

namespace redat::datd {
namespace {

constexpr int kFailed = 1;
constexpr int kUsage = 2;
constexpr timespec kUpkeepInterval{state::kFileCheckInterval.count(), 0};

struct Settings {
  std::vector<std::string> addresses;
  std::string host_socket;
  std::optional<admin::TlsFiles> tls;
  Policy policy;
  std::string metrics;
  bool totals_only = false;
};

void check(const Settings& settings) {
  for (const std::string& address : settings.addresses) {
    if (address == kUnix) throw UsageError("unix: needs a path");
    if (!address.starts_with(kUnix) && !TcpAddress::parse(address).is_loopback() && !settings.tls) {
      throw UsageError(
          address + " is beyond loopback, so it needs mutual TLS: give --tls-cert, --tls-key and --tls-ca");
    }
  }
  if (!settings.metrics.empty()) TcpAddress::parse(settings.metrics);
}

// A failure is logged, and datd goes on.
void attempt(const std::function<void()>& work, const char* consequence = "") {
  try {
    work();
  } catch (const std::runtime_error& error) {
    say(error.what() + std::string(consequence));
  }
}

void serve(Settings settings) {
  check(settings);
  const admin::Scope& scope = settings.policy.scope;
  if (settings.addresses.empty() && settings.host_socket.empty()) {
    settings.addresses.push_back(std::string(kUnix) + admin::default_socket(scope.folder));
  }
  tools::raise_descriptor_limit();
  // Else each of many threads would keep the memory of its largest answer.
  mallopt(M_ARENA_MAX, 2);
  const admin::Folder usable(scope);
  // Blocked before any thread starts, so that only sigtimedwait() sees them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  grpc_init();  // so that gRPC does not start and stop with each connection

  std::optional<Certificates> certificates;
  if (settings.tls) settings.policy.certificates = &certificates.emplace(*settings.tls);
  std::list<Listener> listeners;
  for (const std::string& address : settings.addresses)
    listeners.emplace_back(settings.policy, address, false);
  if (!settings.host_socket.empty())
    listeners.emplace_back(settings.policy, std::string(kUnix) + settings.host_socket, true);
  std::optional<Metrics> metrics;
  if (!settings.metrics.empty()) {
    const TcpAddress address = TcpAddress::parse(settings.metrics);
    metrics.emplace(scope, address, !settings.totals_only);
    say("metrics at http://" + address.text(metrics->port()) + "/metrics" +
        (address.is_loopback() ? "" : " for anyone who can reach it"));
  }
  say("ready");
  for (int signal = 0; signal != SIGINT && signal != SIGTERM;) {
    signal = sigtimedwait(&signals, nullptr, &kUpkeepInterval);
    if (signal == SIGHUP && certificates)
      attempt([&] { certificates->reload(); }, "; the old certificates stay in use");
    if (signal >= 0) continue;
    attempt([&] {
      admin::Warnings ignored;
      admin::Folder(scope).list(ignored);
      if (metrics) metrics->update();
    });
    for (Listener& listener : listeners) attempt([&] { listener.restore(); });
  }
}

int run(int argc, char** argv) {
  CLI::App app("Serves redat's admin API for this user's processes, or as root for the whole host.", "datd");
  app.set_version_flag("--version", "datd " REDAT_VERSION);
  Settings settings;
  admin::TlsFiles tls;
  app.add_option("--listen", settings.addresses,
                 "unix:PATH or HOST:PORT; may repeat. Default: datd.sock in the runtime folder");
  app.add_option("--host-socket", settings.host_socket,
                 "A Unix socket on which each user reaches their own processes");
  auto* certificate =
      app.add_option("--tls-cert", tls.certificate, "The server's certificate, for TCP (PEM)");
  auto* key = app.add_option("--tls-key", tls.key, "Its private key (PEM)")->needs(certificate);
  auto* authority =
      app.add_option("--tls-ca", tls.authority, "Signs the clients' certificates (PEM)")->needs(certificate);
  certificate->needs(key)->needs(authority);
  auto* anyone = app.add_flag("--allow-tcp-actions", settings.policy.allow_tcp_actions,
                              "Let TCP clients disconnect, reject and set log levels");
  app.add_option("--allow-actions-from", settings.policy.actors,
                 "Let only the client certificate of this name do so; may repeat")
      ->delimiter(',')
      ->needs(certificate)
      ->excludes(anyone);
  auto* metrics = app.add_option("--metrics", settings.metrics, "Serve Prometheus metrics at this HOST:PORT");
  app.add_flag("--metrics-totals-only", settings.totals_only, "Leave out the series of each adapter")
      ->needs(metrics);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; see datd --help");
  }
  if (*certificate) settings.tls = tls;
  serve(std::move(settings));
  return 0;
}

}  // namespace
}  // namespace redat::datd

int main(int argc, char** argv) {
  redat::tools::limit_thread_stacks();
  using namespace redat::datd;
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    say(redat::tools::explain(error));
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kUsage : kFailed;
  }
}
