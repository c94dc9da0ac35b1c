#pragma once

#include <map>

#include "ia/auto/loopback.h"
#include "ia/soft/offload.h"

namespace redat::ia::automatic {

// The device carries either all of a zone's memory, or none of its connections.
struct DeviceZone final : verbs::VerbsZone {
  using VerbsZone::VerbsZone;
  // Null if the device has none.
  static DeviceZone* of(Zone& zone) { return static_cast<DeviceZone*>(zone.on_device()); }

  std::size_t links = 0;
  std::size_t ranges_left_out = 0;
  std::optional<Loopback> loopback;
};

// Ports that have lately not been reached. Finding that out takes a second or two, and on RoCE it blocks, so
// the many connections to one host must not each try.
class DeadEnds {
 public:
  void add(const verbs::stock::Record& port) { until_[{port.lid, port.gid}] = Clock::now() + kMemory; }
  bool has(const verbs::stock::Record& port) const {
    const auto found = until_.find({port.lid, port.gid});
    return found != until_.end() && Clock::now() < found->second;
  }

 private:
  static constexpr std::chrono::seconds kMemory{30};
  std::map<std::pair<std::uint16_t, verbs::stock::Gid>, Clock::time_point> until_;
};

// What the links of one adapter share.
struct Port {
  verbs::Device device;
  verbs::stock::Routes routes{device};
  DeadEnds dead_ends{};
};

soft::Candidate make_candidate(Port& port, LinkOwner& owner, WorkOwner& work, soft::MemoryKeys& keys,
                               bool accepting);

}  // namespace redat::ia::automatic
