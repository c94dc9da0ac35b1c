#pragma once

#include "ia/adapter.h"
#include "ia/progress/engine.h"
#include "state/publisher.h"

namespace redat::cm {

// The parts of an open adapter that connection management works with.
struct Context {
  ia::Engine& engine;  // of the main shard, where every handshake runs
  ia::Lock& lock;      // its lock, which also guards the publisher and the connection events
  ia::Adapter& adapter;
  state::Publisher& publisher;
};

// Where a connection goes. The qualifier is kept too, since several qualifiers map to one port.
struct Destination {
  ia::Address address;
  DAT_CONN_QUAL qualifier = 0;
  ia::Multipath multipath = ia::Multipath::unasked;
};

}  // namespace redat::cm
