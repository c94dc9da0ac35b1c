#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "tools/common/dat_objects.h"
#include "tools/datperf/buffers.h"
#include "tools/datperf/rank_job.h"

namespace redat::datperf {

// What a rank of `datperf pairs` publishes: "ADDRESS,CONTEXT,CPUS," and then its RankCard.
struct ProbeCard {
  DAT_VADDR address = 0;  // where the peer may write
  DAT_RMR_CONTEXT context = 0;
  unsigned cpus = 0;  // of its machine
  RankCard rank;

  std::string encode() const;
  static ProbeCard decode(const std::string& text);
};

// One rank's share of a pair's result.
struct Reading {
  double latency_us = 0;      // on the side that dials
  double mib_per_second = 0;  // of what this side sent
  std::string failure{};
};

// A rank's adapter and buffers, with which it measures against one peer after another.
class PairProbe {
 public:
  struct Shape {
    uint64_t bytes;  // of a write
    double seconds;  // for each figure
    std::chrono::seconds timeout;
  };

  PairProbe(const std::string& adapter, const Shape& shape);

  const tools::Adapter& adapter() const { return adapter_; }
  ProbeCard card() const;

  // Connects, measures and disconnects. Both ranks call it with the same `step`, which no earlier call had,
  // and one of them dials. A connection that fails or stalls is a result, and throws nothing.
  Reading measure(const ProbeCard& peer, bool dials, size_t step, Wait wait) const;

 private:
  class Connection;

  const Shape shape_;
  const uint32_t nonce_;
  tools::Adapter adapter_;
  Memory memory_;
  tools::Region region_;
  tools::Evd requests_;
  tools::Listener listener_;
};

}  // namespace redat::datperf
