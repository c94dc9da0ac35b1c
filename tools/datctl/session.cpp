#include "tools/datctl/session.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <future>

#include "ia/state/folder.h"
#include "tools/datctl/text.h"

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
    state::open_runtime_folder(folder, geteuid() == 0);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace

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
  for (const std::string& server : options.servers)
    clients_.push_back(Client::remote(server, options.client));
  if (!clients_.empty()) return;
  const std::string folder = state::runtime_folder();
  const std::string socket = admin::default_socket(folder);
  const bool daemon = !options.local && is_private(folder) &&
                      (options.client.wait_for_ready || admin::socket_is_served(socket));
  clients_.push_back(daemon ? Client::remote("unix:" + socket, options.client)
                            : Client::in_process(folder, options.client));
}

void Session::each(const std::function<void(const Client&, size_t)>& work) {
  failures_ = 0;
  std::vector<std::future<void>> running;
  for (size_t i = 0; i < clients_.size(); ++i) {
    running.push_back(std::async(std::launch::async, [&, i] {
      try {
        work(*clients_[i], i);
      } catch (const Failure& failure) {
        const std::lock_guard lock(mutex_);
        std::fprintf(stderr, "datctl: %s\n", attributed(*clients_[i], failure.what()).c_str());
        if (status_ == kSuccess) status_ = exit_code(failure.code());
        ++failures_;
      }
    }));
  }
  for (auto& one : running) one.get();
}

void Session::first(const std::function<void(const Client&)>& work) const {
  std::optional<Failure> worst;
  for (const auto& client : clients_) {
    try {
      return work(*client);
    } catch (const Failure& failure) {
      // A server that did not answer may be the one with the object, so that says more than "not found".
      if (!worst || worst->code() == Code::not_found)
        worst.emplace(failure.code(), attributed(*client, failure.what()));
    }
  }
  throw Failure(worst->code(), worst->what());
}

void Session::warn(const Client& client, const std::string& warning) {
  const std::string line = attributed(client, warning);
  const std::lock_guard lock(mutex_);
  if (std::find(warned_.begin(), warned_.end(), line) != warned_.end()) return;
  warned_.push_back(line);
  std::fprintf(stderr, "datctl: warning: %s\n", line.c_str());
}

}  // namespace redat::datctl
