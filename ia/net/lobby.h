// A listening socket's clients, until they have said what they want. None can hold up another, and only so
// many wait at a time.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>

#include "ia/net/address.h"
#include "ia/os/fd.h"
#include "ia/os/log.h"
#include "ia/progress/reactor.h"

namespace redat::ia {

class Lobby {
 public:
  class Client {
   public:
    Client(Lobby& lobby, int socket, const Address& remote);
    virtual ~Client() = default;

   protected:
    // Reads all that has come. Returns whether the client needs its place no more.
    virtual bool hear() = 0;
    virtual bool may_be_expelled(Clock::time_point /*now*/) { return true; }
    virtual void on_expelled() {}

    // For news that does not come by the socket. It may destroy the client.
    void hear_now() { lobby_.hear(*this); }
    // Before the socket is closed or given away.
    void stop_watching() { watch_.stop(); }
    // Logs why the client goes unserved, and gives what hear() then returns.
    bool dropped(const auto&... why) const {
      log(Level::warning, "dropped the client ", remote_, " of ", lobby_.local_, ": ", why...);
      return true;
    }

   private:
    friend class Lobby;
    Lobby& lobby_;
    int socket_;
    Address remote_;
    Watch watch_;
    Timer deadline_;
    std::list<std::unique_ptr<Client>>::iterator position_;
  };

  // Gives null for a client that may not connect.
  using Admit = std::function<std::unique_ptr<Client>(Fd socket, const sockaddr* peer)>;

  Lobby(Reactor& reactor, const Address& local, Admit admit);
  ~Lobby();

  // Stop before the socket is closed. The clients stay.
  void start(const Fd& listening);
  void stop() noexcept { watch_.stop(); }

 private:
  bool accept_some(int listening);
  void make_room(int error);
  void pause(Clock::duration length);
  Client* least_promising();
  void welcome(Fd socket, const sockaddr* peer);
  bool hear(Client& client);
  void expel(Client& client, const char* why);
  void remove(Client& client) noexcept;

  Reactor& reactor_;
  Address local_;
  Admit admit_;
  std::chrono::seconds patience_;
  Watch watch_;
  Timer back_off_;
  std::list<std::unique_ptr<Client>> clients_;  // oldest first
};

}  // namespace redat::ia
