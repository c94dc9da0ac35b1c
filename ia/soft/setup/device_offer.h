#pragma once

#include "ia/soft/offload.h"
#include "ia/soft/socket_transport.h"

namespace redat::ia::soft {

// One side's attempt to put a TCP connection on its RDMA device. The request and the accept each offer a
// queue pair, or say why not. The requester then probes the peer's device, and its next word settles the
// matter.
class DeviceOffer final : public Retirable, LinkOwner {
 public:
  // Whether the device works. The private data is the accept's, on the requester's side.
  using Verdict = std::function<void(bool works, Bytes private_data)>;

  // It keeps `ends.detour` up to date.
  DeviceOffer(Host& host, WorkOwner& work, LinkInfo& ends) : host_(host), work_(work), ends_(ends) {}
  ~DeviceOffer() override { withdraw(); }

  // The requester's two steps. on_accepted() may call the verdict before it returns.
  void request(Multipath multipath, wire::Greeting& request);
  void on_accepted(const wire::Greeting& accept, Clock::time_point deadline, Verdict verdict);

  // The acceptor's steps: accept(), and then confirm() or on_declined(). Data from the peer's device may
  // bring the verdict before either.
  void accept(const wire::Greeting& request, wire::Greeting& accept, Verdict verdict);
  // False if the queue pair has failed meanwhile.
  bool confirm();
  void on_declined();

  void receive_posted() const {
    if (candidate_.link) candidate_.link->receive_posted();
  }
  // After a verdict in its favour.
  std::unique_ptr<Link> release(LinkOwner& owner, Stream stream);
  void withdraw() noexcept;

 private:
  void propose(state::Obstacle known, bool accepting);
  bool join(const wire::Greeting& theirs);
  void describe(wire::Greeting& own) const;
  void give_up(state::Obstacle obstacle, bool at_peer);

  void on_established(Bytes private_data) override;
  void on_ended(const Ending& ending) override;
  void on_replaced(std::unique_ptr<Link> /*link*/) override {}

  Host& host_;
  WorkOwner& work_;
  LinkInfo& ends_;
  Candidate candidate_;
  Verdict verdict_;
  std::vector<std::byte> private_data_;
};

}  // namespace redat::ia::soft
