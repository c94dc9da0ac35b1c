#pragma once

#include "ia/emulation/handshake.h"

namespace redat::ia::emulation {

// A software link up to the end of its handshake. Channel takes over from there.
class SocketLink : public Link {
 public:
  LinkInfo info() const override { return ends_; }
  bool awaits_host() const override { return call_ && call_->awaits_host(); }

  // One of the two starts it. answer() takes the socket only by returning.
  void call(Dialed dialed, Bytes private_data);
  void answer(Fd& socket, const LinkInfo& ends, Bytes private_data);

 protected:
  SocketLink(Host& host, LinkOwner& owner)
      : host_(host), owner_(owner), watch_(host.engine), ready_deadline_(host.engine) {}

  // Sets up the passive side's half, and returns a descriptor for the peer, if it needs one.
  virtual Fd offer(int socket) = 0;
  // Sets up the active side's half from that descriptor.
  virtual void join(int socket, Fd offered) = 0;
  // Frames may flow. It takes over the watch, and reports the connection as established.
  virtual void start(Bytes private_data) = 0;

  void hang_up() noexcept;

  Host& host_;
  LinkOwner& owner_;
  Fd socket_;
  Watch watch_;

 private:
  void on_accepted(GreetingReader& answer);
  bool await_ready();

  LinkInfo ends_;
  std::unique_ptr<Call> call_;
  Timer ready_deadline_;
};

}  // namespace redat::ia::emulation
