#include "tools/datctl/session.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <future>

#include "state/folder.h"
#include "tools/admin/tls.h"
#include "tools/datctl/text.h"
#include "tools/datctl/tunnel.h"

namespace redat::datctl {
namespace {

using admin::Code;
using admin::Failure;

std::string attributed(const Client& client, const std::string& text) {
  return printable(client.address().empty() ? text : client.address() + ": " + text);
}

// Whoever could write to the folder could also answer in datd's place.
bool is_private(const std::string& folder) {
  try {
    state::find_runtime_folder(folder, geteuid() == 0);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

// The work is copied, since it outlives this call.
std::vector<std::future<void>> start_all(const std::vector<std::unique_ptr<Client>>& clients,
                                         const std::function<void(const Client&, size_t)>& work) {
  std::vector<std::future<void>> running;
  running.reserve(clients.size());
  for (size_t i = 0; i < clients.size(); ++i)
    running.push_back(std::async(std::launch::async, work, std::cref(*clients[i]), i));
  return running;
}

}  // namespace

std::string local_datd(const Options& options, const admin::Scope& scope) {
  if (options.local) return "";
  std::string own = admin::default_socket(scope.folder);
  if (is_private(scope.folder) && admin::socket_is_served(own)) return own;
  const bool usual_folder = scope.folder == state::default_folder(geteuid());
  if (options.use_host_socket && usual_folder && admin::socket_is_served(admin::kHostSocket))
    return admin::kHostSocket;
  return options.client.wait_for_ready && is_private(scope.folder) ? own : "";
}

Exit exit_code(Code code) {
  switch (code) {
    case Code::invalid_argument:
      return kUsage;
    case Code::not_found:
      return kNotFound;
    case Code::cancelled:
    case Code::deadline_exceeded:
    case Code::unavailable:
      return kNoAnswer;
    case Code::permission_denied:
    case Code::unauthenticated:
      return kDenied;
    default:
      return kFailed;
  }
}

Session::Session(const Options& options) : json_(options.json) {
  const auto over_tcp = [](const std::string& server) { return !server.starts_with("unix:"); };
  if (options.client.tls && std::any_of(options.servers.begin(), options.servers.end(), over_tcp)) {
    try {
      admin::load_tls(*options.client.tls, admin::Side::client);  // gRPC would not say which file is wrong
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(std::string(error.what()) + "; --local asks this host alone");
    }
  }
  for (const std::string& server : options.servers)
    clients_.push_back(Client::remote(server, options.client));
  if (!clients_.empty()) return;
  for (const TunnelledHost& host : options.ssh_hosts.empty() && options.use_allocation
                                       ? reach_allocation()
                                       : reach_by_ssh(options.ssh_hosts, !options.use_host_socket)) {
    clients_.push_back(Client::tunnelled(host, options.client));
  }
  if (!clients_.empty()) return;
  const admin::Scope scope = admin::Scope::own();
  const std::string socket = local_datd(options, scope);
  clients_.push_back(socket.empty() ? Client::in_process(scope, options.client)
                                    : Client::remote("unix:" + socket, options.client));
}

void Session::each(const std::function<void(const Client&, size_t)>& work) {
  failures_ = 0;
  for (auto& one : start_all(clients_, [&](const Client&client, size_t i) {
         try {
           work(client, i);
         } catch (const Failure& failure) {
           if (clients_.size() > 1) warn(client, failure.what());
           const std::lock_guard lock(mutex_);
           if (clients_.size() == 1)
             std::fprintf(stderr, "datctl: %s\n", attributed(client, failure.what()).c_str());
           if (status_ == kSuccess) status_ = exit_code(failure.code());
           ++failures_;
         }
       })) {
    one.get();
  }
}

size_t Session::first_success(const std::function<void(const Client&, size_t)>& work) const {
  auto running = start_all(clients_, work);
  std::optional<Failure> worst;
  for (size_t i = 0; i < running.size(); ++i) {
    try {
      running[i].get();
      return i;
    } catch (const Failure& failure) {
      // A server that did not answer may be the one with the object, so that says more than "not found".
      if (!worst || worst->code() == Code::not_found)
        worst.emplace(failure.code(), attributed(*clients_[i], failure.what()));
    }
  }
  throw Failure(worst->code(), worst->what());
}

void Session::warn(const Client& client, const std::string& warning) {
  const std::string line = attributed(client, warning);
  const std::lock_guard lock(mutex_);
  if (!warned_.insert(line).second) return;
  std::fprintf(stderr, "datctl: warning: %s\n", line.c_str());
}

}  // namespace redat::datctl
