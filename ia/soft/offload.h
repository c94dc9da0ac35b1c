// The seam to an RDMA device that takes over a software adapter's connections between hosts. They are set up
// over TCP, and stay there unless the two devices prove to reach each other.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ia/adapter.h"
#include "ia/soft/protocol/wire.h"
#include "ia/soft/setup/stream.h"

namespace redat::ia::soft {

class MemoryKeys;

// The steps that test whether a verbs link reaches the peer's device. Until adopt(), the link's owner is the
// DeviceOffer, which gets on_established() once the device has carried something, and on_ended() if it
// cannot.
class Trial {
 public:
  virtual wire::QueuePair offer() const = 0;
  virtual state::Obstacle join(const wire::QueuePair& theirs) = 0;
  // On the requester: sends the peer's device an empty write, which must be answered before the deadline.
  virtual void probe(Clock::time_point deadline) = 0;
  // On the acceptor: the requester has said that its probe was answered.
  virtual void confirm() = 0;
  // Gives the link to its real owner. The stream stays open, to tell of the peer's disconnect or death.
  virtual void adopt(LinkOwner& owner, Stream stream, const LinkInfo& ends) = 0;

 protected:
  ~Trial() = default;
};

// A link on trial, or else why there is none.
struct Candidate {
  std::unique_ptr<Link> link;
  Trial* trial = nullptr;  // the same object
  state::Obstacle obstacle = state::Obstacle::none;
};

// A range's registration with the device. Its memory key serves on every transport, and is 0 if the device
// could not register it.
struct Pin {
  std::unique_ptr<Registration> held;
  std::uint32_t key = 0;
};

class Offload {
 public:
  virtual ~Offload() = default;

  // Lowers the software adapter's capabilities to what the device can do too.
  virtual void narrow(Capabilities& capabilities) const = 0;
  // For Zone::on_device(). Null if the device cannot make one.
  virtual std::unique_ptr<Zone> create_zone() = 0;
  // Registers the range with the device. A failure throws if the device carries a connection of that zone,
  // and otherwise gives the key 0.
  virtual Pin pin(const Region& range, const std::function<bool(std::uint32_t key)>& is_free) = 0;
  virtual Candidate propose(LinkOwner& owner, WorkOwner& work, MemoryKeys& keys, bool accepting) = 0;

  // A device's atomics are, as a rule, not atomic against the processor's. So while it carries a connection
  // of a zone, it also performs the atomics of that zone's software connections. atomic() gives the old
  // value, or nothing after a failure.
  virtual bool does_atomics_of(Zone& zone) const = 0;
  virtual std::optional<std::uint64_t> atomic(Zone& zone, const wire::Head& request) = 0;

  // As Adapter's.
  virtual void before_fork() noexcept = 0;
  virtual void on_user_changed() = 0;
};

// What redat-auto adds to a software adapter: a device, or else the reason why it has none.
struct Offloading {
  std::unique_ptr<Offload> device;
  state::Obstacle obstacle = state::Obstacle::none;
};

}  // namespace redat::ia::soft
