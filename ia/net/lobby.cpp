#include "ia/net/lobby.h"

#include <sys/socket.h>

#include <algorithm>

#include "ia/net/socket.h"
#include "ia/os/error.h"
#include "ia/os/settings.h"

namespace redat::ia {
namespace {

constexpr std::size_t kMostClients = 512;
constexpr int kAcceptsPerTurn = 32;
constexpr auto kBusyPause = std::chrono::milliseconds(5);
constexpr auto kBackOff = std::chrono::milliseconds(100);

}  // namespace

Lobby::Client::Client(Lobby& lobby, int socket, const Address& remote)
    : lobby_(lobby), socket_(socket), remote_(remote), watch_(lobby.reactor_), deadline_(lobby.reactor_) {}

Lobby::Lobby(Reactor& reactor, const Address& local, Admit admit)
    : reactor_(reactor),
      local_(local),
      admit_(std::move(admit)),
      patience_(handshake_timeout_setting()),
      watch_(reactor),
      back_off_(reactor) {}

Lobby::~Lobby() {
  while (!clients_.empty()) remove(*clients_.front());
}

void Lobby::start(const Fd& listening) {
  watch_.start(listening.get(), EPOLLIN,
               [this, socket = listening.get()](std::uint32_t) { return accept_some(socket); });
}

bool Lobby::accept_some(int listening) {
  for (int count = 0; count < kAcceptsPerTurn; ++count) {
    if (clients_.size() >= kMostClients && least_promising() == nullptr) {
      pause(kBusyPause);  // the rest wait in the kernel
      break;
    }
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    Fd socket = Fd::attempt(accept4, listening, reinterpret_cast<sockaddr*>(&peer), &size,
                            SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket) {
      welcome(std::move(socket), reinterpret_cast<const sockaddr*>(&peer));
    } else if (errno == EAGAIN) {
      return count > 0;
    } else if (errno != ECONNABORTED) {
      make_room(errno);
      break;
    }
  }
  return true;
}

// The socket stays readable while accept() fails, so watching it would spin.
void Lobby::make_room(int error) {
  if (Client* const client = least_promising()) return expel(*client, "its descriptor was needed");
  log(Level::warning, "cannot accept on ", local_, ": ", errno_text(error));
  pause(kBackOff);
}

void Lobby::pause(Clock::duration length) {
  back_off_.start(length, [this] { watch_.change(EPOLLIN); });
  watch_.change(0);
}

Lobby::Client* Lobby::least_promising() {
  const auto found = std::ranges::find_if(
      clients_, [now = Clock::now()](const auto& client) { return client->may_be_expelled(now); });
  return found != clients_.end() ? found->get() : nullptr;
}

void Lobby::welcome(Fd socket, const sockaddr* peer) {
  std::unique_ptr<Client> admitted = admit_(std::move(socket), peer);
  if (!admitted) return;
  if (Client* const other = clients_.size() >= kMostClients ? least_promising() : nullptr)
    expel(*other, "too many clients are silent");
  Client& client = *admitted;
  client.position_ = clients_.insert(clients_.end(), std::move(admitted));
  if (hear(client)) return;
  try {
    client.deadline_.start(patience_, [this, &client] {
      if (!hear(client) && client.dropped("it sent no greeting, and the handshake's deadline passed"))
        remove(client);
    });
    client.watch_.start(client.socket_, kInputEdges, [this, &client](std::uint32_t) { return hear(client); });
  } catch (const std::exception& error) {
    client.dropped(error.what());
    remove(client);
  }
}

// Returns whether the client has gone.
bool Lobby::hear(Client& client) {
  try {
    if (!client.hear()) return false;
  } catch (const std::bad_alloc&) {
    client.dropped("out of memory");
  }
  remove(client);
  return true;
}

void Lobby::expel(Client& client, const char* why) {
  if (hear(client) || !client.may_be_expelled(Clock::now())) return;
  client.on_expelled();
  client.dropped("it sent no greeting, and ", why);
  remove(client);
}

void Lobby::remove(Client& client) noexcept {
  client.stop_watching();
  clients_.erase(client.position_);
}

}  // namespace redat::ia
