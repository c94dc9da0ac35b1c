// datd: serves the admin API for this user's processes on this host, or as root for every user's.
#include <grpc/grpc.h>
#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <list>

#include "state/folder.h"
#include "tools/admin/folder.h"
#include "tools/admin/history_folder.h"
#include "tools/common/number_option.h"
#include "tools/common/process.h"
#include "tools/datd/listen.h"
#include "tools/datd/listener.h"
#include "tools/datd/log.h"
#include "tools/datd/metrics.h"
#include "tools/datd/recorder.h"

namespace redat::datd {
namespace {

constexpr int kFailed = 1;
constexpr int kUsage = 2;
// A program that retries a connect in a loop must not keep datd on a core.
constexpr int kRestAfterFailuresMs = 20;

struct Settings {
  std::vector<std::string> addresses;
  std::string host_socket;
  std::optional<admin::TlsFiles> tls;
  Policy policy;
  std::string metrics;
  bool totals_only = false;
  size_t history_mib = 8;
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

// A history that nobody asked for must not keep datd from serving.
std::optional<Recorder> start_recorder(const admin::Scope& scope, size_t mib) {
  const char* const chosen = std::getenv(admin::kHistoryVariable);
  const bool asked = chosen != nullptr && *chosen != '\0';
  if (scope.history.empty() && asked) return std::nullopt;
  try {
    if (scope.history.empty()) throw std::runtime_error("HOME is not set");
    std::optional<Recorder> recorder(std::in_place, scope, mib << 20);
    say("keeping failures in " + scope.history);
    return recorder;
  } catch (const std::runtime_error& error) {
    if (asked) throw;
    say("keeping no history: " + std::string(error.what()) + "; " + admin::kHistoryVariable +
        " names a folder");
    return std::nullopt;
  }
}

// Records failures until a signal comes, which it returns, or until the time for upkeep: then 0.
int next_signal(int signals, std::optional<Recorder>& recorder) {
  using Clock = std::chrono::steady_clock;
  for (const auto upkeep = Clock::now() + state::kFileCheckInterval; Clock::now() < upkeep;) {
    std::array<pollfd, 2> ready{{{signals, POLLIN, 0}, {recorder ? recorder->descriptor() : -1, POLLIN, 0}}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(upkeep - Clock::now());
    poll(ready.data(), ready.size(), std::max(0, static_cast<int>(left.count())));
    if (signalfd_siginfo info{}; read(signals, &info, sizeof info) > 0)
      return static_cast<int>(info.ssi_signo);
    if (!recorder || ready[1].revents == 0) continue;
    attempt([&] { recorder->record_noticed(); });
    poll(ready.data(), 1, kRestAfterFailuresMs);
  }
  return 0;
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
  // Blocked before any thread starts, so that only the signalfd sees them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const tools::UniqueFd arrivals(
      tools::check_errno(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "cannot wait for signals"));
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a history that cannot grow is logged
  grpc_init();                    // so that gRPC does not start and stop with each connection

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
  std::optional<Recorder> recorder = start_recorder(scope, settings.history_mib);
  say("ready");
  for (int signal = 0; signal != SIGINT && signal != SIGTERM;) {
    signal = next_signal(arrivals.get(), recorder);
    if (signal == SIGHUP && certificates)
      attempt([&] { certificates->reload(); }, "; the old certificates stay in use");
    if (recorder) attempt([&] { recorder->record_all(); });
    if (signal != 0) continue;
    attempt([&] {
      admin::Warnings ignored;
      if (!recorder) admin::Folder(scope).list(ignored);  // the recorder sweeps as it lists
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
  app.add_option("--history-size", settings.history_mib, "MiB of failures to keep for each user")
      ->capture_default_str()
      ->transform(tools::whole_number(1, admin::kLargestHistoryMib));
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
