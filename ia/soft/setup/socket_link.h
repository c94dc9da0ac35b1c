#pragma once

#include "ia/soft/setup/device_offer.h"
#include "ia/soft/setup/handshake.h"
#include "ia/soft/setup/listener.h"

namespace redat::ia::soft {

// A software link up to the end of its handshake. FramedLink takes over from there.
//
// If either side cannot set up its half, and both have a fallback, the connection moves: the passive side
// listens there on a port of the kernel's choice, the active side calls that port with a token, and each
// hands its owner the new link. Neither application sees it. A device takes a TCP connection over likewise;
// see DeviceOffer.
class SocketLink : public Link, private ListenerOwner {
 public:
  LinkInfo info() const override { return ends_; }
  const char* unreached() const override {
    return handshake_ && handshake_->awaits_host() ? "the host did not answer" : nullptr;
  }

  void receive_posted() override {
    if (device_) device_->receive_posted();
  }

  // call() starts the active side, and answer() the passive side. answer() takes the stream, unless it
  // throws.
  void call(Dialed dialed, Bytes private_data, SocketTransport* fallback = nullptr,
            Multipath multipath = Multipath::unasked);
  void answer(Stream& stream, const LinkInfo& ends, const wire::Greeting& request, Bytes private_data,
              SocketTransport* fallback = nullptr);

 protected:
  SocketLink(Host& host, LinkOwner& owner, WorkOwner& work)
      : host_(host), owner_(owner), work_(work), watch_(host.engine) {}

  // Sets up the passive side's half, afresh each time, and returns a descriptor for the peer, if it needs
  // one.
  virtual Fd offer() = 0;
  // Sets up the active side's half from that descriptor.
  virtual void join(Fd offered) = 0;
  // Frames may flow. It takes over the watch, and reports the connection as established.
  virtual void start(Bytes private_data) = 0;

  void hang_up() noexcept;

  Host& host_;
  LinkOwner& owner_;
  WorkOwner& work_;
  Stream stream_;
  Watch watch_;

 private:
  // The passive side, until the requester is ready.
  struct Answer : Retirable {
    explicit Answer(Engine& engine) : deadline(engine), retry(engine) {}
    wire::Greeting greeting;
    Timer deadline;
    Timer retry;
    std::chrono::milliseconds pause{1};
    std::unique_ptr<SocketListener> moved_to;
    std::uint64_t token = 0;
  };

  void on_accepted(GreetingReader& answer);
  void finish_call(Bytes private_data);
  void on_call_ended(const Ending& ending);
  void call_fallback(std::uint16_t port, Bytes private_data, bool accepted);

  void send_accept();
  void invite_to_fallback(const char* why);
  bool await_ready();
  void on_request(std::unique_ptr<Request> request) override;

  bool may_offer_device() const;
  void hand_to_device(Bytes private_data);

  void or_end(const auto& step);
  void watch_for_ready();

  LinkInfo ends_;
  SocketTransport* fallback_ = nullptr;
  bool accepted_ = false;  // on the socket from which this call has moved
  std::unique_ptr<ClientHandshake> handshake_;
  std::unique_ptr<Answer> answer_;
  std::unique_ptr<DeviceOffer> device_;
};

}  // namespace redat::ia::soft
