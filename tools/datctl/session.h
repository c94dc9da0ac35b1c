#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/admin/failure.h"
#include "tools/datctl/client.h"

namespace redat::datctl {

// datctl's exit codes.
enum Exit { kSuccess = 0, kFailed = 1, kUsage = 2, kNotFound = 3, kNoAnswer = 4, kDenied = 5 };

Exit exit_code(admin::Code code);

// The options that every command takes.
struct Options {
  std::vector<std::string> servers;
  std::vector<std::string> ssh_hosts;
  bool use_allocation = false;  // if no servers or hosts are named
  bool local = false;
  bool use_host_socket = false;
  bool json = false;
  ClientOptions client;
};

// The socket of the datd to use when none is named; empty to do without.
std::string local_datd(const Options& options, const admin::Scope& scope);

// The servers that one command talks to. One that fails is reported, and the others' answers still count.
class Session {
 public:
  explicit Session(const Options& options);

  bool json() const { return json_; }
  const std::vector<std::unique_ptr<Client>>& clients() const { return clients_; }
  // That of the first failure.
  Exit status() const { return status_; }
  bool all_failed() const { return failures_ >= clients_.size(); }

  // Runs `work` for every server at once, with its index. A Failure is printed, and sets the status.
  void each(const std::function<void(const Client&, size_t)>& work);
  // The same for work that gives an answer. A server that failed has none.
  template <class Answer>
  std::vector<std::optional<Answer>> collect(const std::function<Answer(const Client&)>& ask) {
    std::vector<std::optional<Answer>> answers(clients_.size());
    each([&](const Client& client, size_t i) { answers[i] = ask(client); });
    return answers;
  }
  // The answer of a server that has the object. Throws if none has.
  template <class Answer>
  Answer first(const std::function<Answer(const Client&)>& ask) const {
    std::vector<Answer> answers(clients_.size());
    return std::move(
        answers[first_success([&](const Client& client, size_t i) { answers[i] = ask(client); })]);
  }
  void fail(Exit status) { status_ = status; }
  // Prints a server's warning, once.
  void warn(const Client& client, const std::string& warning);

 private:
  size_t first_success(const std::function<void(const Client&, size_t)>& work) const;

  std::vector<std::unique_ptr<Client>> clients_;
  bool json_;
  std::mutex mutex_;  // guards the rest
  Exit status_ = kSuccess;
  size_t failures_ = 0;
  std::set<std::string> warned_;
};

}  // namespace redat::datctl
