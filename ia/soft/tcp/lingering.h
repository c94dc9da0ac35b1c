#pragma once

#include <list>

#include "ia/progress/engine.h"
#include "ia/soft/tcp/output.h"

namespace redat::ia::tcp {

// Closed connections whose last frames are still on their way. A closed socket answers any input with a
// reset, and then gives up on them, so the peer would see a broken connection in place of a disconnect.
class Lingering {
 public:
  explicit Lingering(Engine& engine) : engine_(engine) {}

  // Takes over the stream only if some output may not have arrived. `lossy`: the network may drop packets, so
  // sent bytes count until they are acknowledged.
  void adopt(soft::Stream& stream, Output& output, bool lossy) noexcept;
  // False while a last frame has been sent but not acknowledged. Output that a peer is not reading does not
  // count, since that wait could last for ever.
  bool flushed() const;

 private:
  struct Closing {
    explicit Closing(Engine& engine) : watch(engine), deadline(engine) {}
    soft::Stream stream;
    Output output;
    Watch watch;
    Timer deadline;
  };

  Engine& engine_;
  std::list<Closing> all_;
};

}  // namespace redat::ia::tcp
