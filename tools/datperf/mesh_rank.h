#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/common/dat_objects.h"
#include "tools/datperf/buffers.h"
#include "tools/datperf/rank_job.h"

namespace redat::datperf {

struct MeshShape {
  size_t rank;
  size_t ranks;
  uint64_t bytes;     // of a message
  uint64_t messages;  // each way on each connection
  std::chrono::seconds timeout;
};

// One rank's connections to all the others. Every wait sleeps, since ranks may far outnumber the cores.
class MeshRank {
 public:
  MeshRank(const std::string& adapter, const MeshShape& shape);

  const tools::Adapter& adapter() const { return adapter_; }
  RankCard card() const { return {adapter_.address(), listener_.qualifier(), nonce_}; }
  bool dials(size_t from, size_t to) const;

  // Every rank must have finished one of these before any starts the next.
  void connect(const std::map<size_t, RankCard>& cards);
  void exchange();
  void disconnect();

 private:
  enum class Direction : uint8_t { in, out };

  size_t slot(size_t peer, Direction direction, uint64_t message) const;
  std::span<uint8_t> bytes(size_t slot) const { return {memory_.get() + slot * shape_.bytes, shape_.bytes}; }
  DAT_LMR_TRIPLET triplet(size_t slot) const { return region_.local(slot * shape_.bytes, shape_.bytes); }
  const tools::Endpoint& make_endpoint(size_t peer);
  void admit(DAT_CR_HANDLE request);
  void check(const DAT_DTO_COMPLETION_EVENT_DATA& completion, std::vector<uint64_t>& received) const;
  size_t peer_of(const DAT_EVENT& event) const;
  DAT_EVENT next(const tools::Evd& evd, size_t outstanding, const char* what) const;

  const MeshShape shape_;
  const uint32_t nonce_;
  const size_t slots_;
  tools::Adapter adapter_;
  Memory memory_;
  tools::Region region_;
  tools::Evd connections_;  // requests too
  tools::Evd transfers_;
  tools::Listener listener_;
  std::vector<std::optional<tools::Endpoint>> endpoints_;  // by rank
};

}  // namespace redat::datperf
