// datd: serves the admin API for this user's processes on this host. It keeps no state of its own.
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "ia/state/folder.h"
#include "tools/admin/folder.h"
#include "tools/common/process.h"
#include "tools/datd/listen.h"
#include "tools/datd/log.h"
#include "tools/datd/metrics.h"

namespace redat::datd {
namespace {

constexpr int kFailed = 1;
constexpr int kUsage = 2;
constexpr timespec kUpkeepInterval{state::kFileCheckInterval.count(), 0};
constexpr std::string_view kUnix = "unix:";

struct Settings {
  std::vector<std::string> addresses;
  std::optional<admin::TlsFiles> tls;
  bool allow_tcp_actions = false;
  std::string metrics;
};

std::unique_ptr<admin::Server> start(const admin::ServerOptions& options) {
  const bool local = options.address.starts_with(kUnix);
  // gRPC would take the socket from its owner without a word.
  if (local && admin::socket_is_served(options.address.substr(kUnix.size()))) {
    throw std::runtime_error("something already serves " + options.address);
  }
  auto server = std::make_unique<admin::Server>(options);
  if (local) {
    say("listening on " + options.address);
  } else {
    say("listening on " + TcpAddress::parse(options.address).text(server->port()) +
        (options.tls ? " with mutual TLS" : " for every user of this host") +
        (options.allow_actions ? ", actions allowed" : ", read-only"));
  }
  return server;
}

void sweep(const std::string& folder) {
  try {
    admin::Warnings ignored;
    admin::Folder(folder).list(ignored);
  } catch (const std::runtime_error& error) {
    say(error.what());
  }
}

void restart_if_unreachable(const admin::ServerOptions& plan, std::unique_ptr<admin::Server>& server) {
  if (!plan.address.starts_with(kUnix)) return;
  if (access(plan.address.c_str() + kUnix.size(), F_OK) == 0 || errno != ENOENT) return;
  server.reset();  // first, since it removes the path as it stops
  try {
    server = start(plan);
  } catch (const std::runtime_error& error) {
    say(error.what());
  }
}

void serve(Settings settings) {
  const std::string folder = state::runtime_folder();
  if (settings.addresses.empty()) settings.addresses.push_back("unix:" + admin::default_socket(folder));
  std::vector<admin::ServerOptions> plans;
  plans.reserve(settings.addresses.size());
  for (const std::string& address : settings.addresses) {
    plans.push_back(plan_server(address, settings.tls, settings.allow_tcp_actions));
  }
  if (!settings.metrics.empty() && !TcpAddress::parse(settings.metrics).is_loopback()) {
    throw UsageError("metrics are plain HTTP, so they are served on loopback only");
  }

  umask(0077);  // a Unix socket is its user's alone from its first instant
  tools::raise_descriptor_limit();
  const admin::Folder usable(folder);
  // Blocked before any thread starts, so that only sigtimedwait() sees them.
  sigset_t stop;
  sigemptyset(&stop);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&stop, signal);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  std::vector<std::unique_ptr<admin::Server>> servers;
  servers.reserve(plans.size());
  for (const admin::ServerOptions& plan : plans) servers.push_back(start(plan));
  std::optional<Metrics> metrics;
  if (!settings.metrics.empty()) {
    const TcpAddress address = TcpAddress::parse(settings.metrics);
    metrics.emplace(folder, address);
    say("metrics at http://" + address.text(metrics->port()) + "/metrics");
  }
  say("ready");
  while (sigtimedwait(&stop, nullptr, &kUpkeepInterval) < 0) {
    sweep(folder);
    for (size_t i = 0; i < plans.size(); ++i) restart_if_unreachable(plans[i], servers[i]);
  }
}

int run(int argc, char** argv) {
  CLI::App app("Serves redat's admin API for this user's processes on this host.", "datd");
  app.set_version_flag("--version", "datd " REDAT_VERSION);
  Settings settings;
  admin::TlsFiles tls;
  app.add_option("--listen", settings.addresses,
                 "unix:PATH or HOST:PORT; may repeat. Default: datd.sock in the runtime folder");
  auto* certificate =
      app.add_option("--tls-cert", tls.certificate, "The server's certificate, for TCP (PEM)");
  auto* key = app.add_option("--tls-key", tls.key, "Its private key (PEM)")->needs(certificate);
  auto* authority =
      app.add_option("--tls-ca", tls.authority, "Signs the clients' certificates (PEM)")->needs(certificate);
  certificate->needs(key)->needs(authority);
  app.add_flag("--allow-tcp-actions", settings.allow_tcp_actions,
               "Let TCP clients disconnect, reject and set log levels");
  app.add_option("--metrics", settings.metrics, "Serve Prometheus metrics at this loopback HOST:PORT");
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
  using namespace redat::datd;
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    say(error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kUsage : kFailed;
  }
}
