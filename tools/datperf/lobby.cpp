#include "tools/datperf/lobby.h"

#include <poll.h>

#include <array>
#include <cstdio>
#include <vector>

#include "tools/datperf/control.h"
#include "tools/datperf/sockets.h"

namespace redat::datperf {
namespace {

constexpr size_t kMostWaiting = 128;
constexpr int kPollMilliseconds = 250;

void report_dropped(const std::string& why) {
  std::fprintf(stderr, "datperf: dropped a connection: the client %s\n", why.c_str());
}

}  // namespace

Lobby::Lobby(tools::UniqueFd listener, std::chrono::seconds timeout)
    : listener_(std::move(listener)), timeout_(timeout) {
  tools::check_errno(fcntl(listener_.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

std::optional<Lobby::Client> Lobby::poll() {
  std::vector<pollfd> watched{{listener_.get(), POLLIN, 0}};
  for (auto client = waiting_.begin(); client != waiting_.end();) {
    if (const std::string problem = hear(*client); !problem.empty()) {
      report_dropped(problem);
      client = waiting_.erase(client);
    } else if (client->received.find('\n') != std::string::npos) {
      Client ready = std::move(*client);
      waiting_.erase(client);
      return ready;
    } else {
      watched.push_back({client++->socket.get(), POLLIN, 0});
    }
  }
  ::poll(watched.data(), watched.size(), kPollMilliseconds);
  admit();
  return std::nullopt;
}

void Lobby::admit() {
  tools::UniqueFd socket = accept_client(listener_);
  if (!socket) return;
  if (waiting_.size() == kMostWaiting) {
    report_dropped("named no test, and too many wait");
    waiting_.pop_front();
  }
  waiting_.push_back({std::move(socket)});
}

// Returns why it must go, or nothing.
std::string Lobby::hear(Client& client) const {
  std::array<char, 4096> bytes;
  const ssize_t got = recv(client.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return "went away";
  if (got > 0) client.received.append(bytes.data(), static_cast<size_t>(got));
  client.received.erase(0, client.received.find_first_not_of('\n'));  // heartbeats
  if (client.received.find('\n') != std::string::npos) return "";
  if (client.received.size() > kLongestLine) return "sent an overlong message";
  return client.waited.elapsed() > timeout_ ? "has been silent for " + std::to_string(timeout_.count()) + " s"
                                            : "";
}

}  // namespace redat::datperf
