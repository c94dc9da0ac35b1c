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

// The steps by which a device's link proves itself. Until adopt(), its owner is the software link: that hears
// on_established() once the device has carried something, and on_ended() if it cannot.
class Trial {
 public:
  virtual wire::QueuePair offer() const = 0;
  // False if there is no path.
  virtual bool join(const wire::QueuePair& theirs) = 0;
  // The requester asks the peer's device for an answer by then.
  virtual void probe(Clock::time_point deadline) = 0;
  // The acceptor has been told that the answer came.
  virtual void confirm() = 0;
  // The stream stays open, and tells of the peer's end.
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

// Memory as the device knows it. Its key serves on every transport; 0 if the device could not take it.
struct Pin {
  std::unique_ptr<Registration> held;
  std::uint32_t key = 0;
};

class Offload {
 public:
  virtual ~Offload() = default;

  // Takes back what the device could not keep.
  virtual void narrow(Capabilities& capabilities) const = 0;
  // For Zone::on_device(). Null if the device cannot make one.
  virtual std::unique_ptr<Zone> create_zone() = 0;
  // Throws if the device cannot take the range, though it carries a connection of that zone.
  virtual Pin pin(const Region& range, const std::function<bool(std::uint32_t key)>& is_free) = 0;
  virtual Candidate propose(LinkOwner& owner, WorkOwner& work, MemoryKeys& keys, bool accepting) = 0;

  // A device's atomics are, as a rule, not atomic against the processor's. So where it may be doing some, it
  // does them all. The second gives the old value, or nothing after a failure.
  virtual bool does_atomics_of(Zone& zone) const = 0;
  virtual std::optional<std::uint64_t> atomic(Zone& zone, const wire::Head& request) = 0;

  // As Adapter's.
  virtual void before_fork() noexcept = 0;
  virtual void on_user_changed() = 0;
};

// What redat-auto adds to a software adapter. It has one of the two.
struct Offloading {
  std::unique_ptr<Offload> device;
  state::Obstacle obstacle = state::Obstacle::none;
};

}  // namespace redat::ia::soft
