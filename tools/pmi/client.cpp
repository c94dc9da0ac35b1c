#include "tools/pmi/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>

#include "tools/common/escape.h"
#include "tools/common/number.h"
#include "tools/common/unique_fd.h"

namespace redat::pmi {
namespace {

using tools::escape;
using tools::to_number;

int from_environment(const std::string& name) {
  const char* text = std::getenv(name.c_str());
  if (text == nullptr) throw std::runtime_error("the launcher did not set " + name);
  const std::optional<int> number = to_number<int>(text);
  if (!number || *number < 0) {
    throw std::runtime_error(name + " is '" + escape(text) + "', not a number from 0 up");
  }
  return *number;
}

std::runtime_error bad_reply(const std::string& reply, std::string_view fault) {
  return std::runtime_error("the launcher's PMI reply '" + escape(reply) + "' " + std::string(fault));
}

// Some launchers put further fields after a value, so it ends at the first blank.
std::string word(const std::string& reply, const std::string& name) {
  const std::optional<std::string_view> found = Fields(reply).find(name);
  if (!found) throw bad_reply(reply, "has no " + name);
  return std::string(found->substr(0, found->find(' ')));
}

size_t number(const std::string& reply, const std::string& name) {
  const std::optional<size_t> found = to_number<size_t>(word(reply, name));
  if (!found) throw bad_reply(reply, "has no number for " + name);
  return *found;
}

// Follows a failed call: returns when it is worth making again.
void wait_or_throw(int fd, short events) {
  if (errno != EINTR && errno != EAGAIN) tools::check_errno(-1, "cannot talk to the launcher on PMI_FD");
  pollfd ready{fd, events, 0};
  poll(&ready, 1, -1);
}

}  // namespace

bool Client::launched() { return std::getenv("PMI_FD") != nullptr; }

Client::Client()
    : fd_(from_environment("PMI_FD")),
      rank_(static_cast<size_t>(from_environment("PMI_RANK"))),
      size_(static_cast<size_t>(from_environment("PMI_SIZE"))) {
  if (rank_ >= size_) throw std::runtime_error("PMI_RANK is not below PMI_SIZE");
  call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
  const std::string maxes = call("cmd=get_maxes", "maxes");
  max_key_ = number(maxes, "keylen_max");
  max_value_ = number(maxes, "vallen_max");
  store_ = word(call("cmd=get_my_kvsname", "my_kvsname"), "kvsname");
}

void Client::put(const std::string& key, const std::string& value) {
  // The limits count a terminating null.
  if (key.size() >= max_key_ || value.size() >= max_value_) {
    throw std::runtime_error("PMI key '" + escape(key) + "' or its value is too long for the launcher");
  }
  call("cmd=put kvsname=" + store_ + " key=" + key + " value=" + value, "put_result");
}

std::string Client::get(const std::string& key) {
  return word(call("cmd=get kvsname=" + store_ + " key=" + key, "get_result"), "value");
}

void Client::barrier() { call("cmd=barrier_in", "barrier_out"); }

void Client::finalize() { call("cmd=finalize", "finalize_ack"); }

std::string Client::call(const std::string& request, std::string_view expected) {
  send(request + '\n');
  Line reply = receive();
  if (reply.overlong) throw std::runtime_error("the launcher sent an overlong PMI line");
  const Fields fields(reply.text);
  if (fields.command() != expected || fields.find("rc").value_or("0") != "0") {
    throw bad_reply(reply.text, "does not grant '" + escape(request) + "'");
  }
  return std::move(reply.text);
}

void Client::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) {
      wait_or_throw(fd_, POLLOUT);
    } else {
      bytes.remove_prefix(static_cast<size_t>(sent));
    }
  }
}

Line Client::receive() {
  for (;;) {
    if (std::optional<Line> line = replies_.next()) return std::move(*line);
    std::array<char, kMaxLine> bytes{};
    const ssize_t received = read(fd_, bytes.data(), bytes.size());
    if (received == 0) throw std::runtime_error("the launcher closed the PMI connection");
    if (received < 0) {
      wait_or_throw(fd_, POLLIN);
    } else {
      replies_.append({bytes.data(), static_cast<size_t>(received)});
    }
  }
}

}  // namespace redat::pmi
