#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "tools/datperf/buffers.h"
#include "tools/datperf/session.h"

namespace redat::datperf {

// One thread's endpoints, their one EVD and the timed loops, which allocate nothing.
class alignas(128) Worker {
 public:
  // `spare_events` is room on the EVD for endpoints that are not this worker's.
  Worker(const Session& session, const Buffers& buffers, size_t thread, size_t spare_events);

  const tools::Evd& evd() const { return evd_; }
  std::span<const tools::Endpoint> endpoints() const { return endpoints_; }

  // Readies the buffers and posts the first receives. Both sides do so before either runs.
  void prepare(const Phase& phase);
  // Returns once all that this side posted has completed.
  void run();
  // One call into the library, as a target that polls would make.
  void poll();
  // With --check, looks at what the peer's stream of writes left. Only once the peer has finished.
  void verify_written() const;

  // Operations of this phase that have completed; any thread may ask.
  uint64_t done() const { return done_.load(std::memory_order_relaxed); }
  Clock::time_point started() const { return started_; }
  Clock::time_point ended() const { return ended_; }
  const Histogram& round_trips() const { return round_trips_; }

 private:
  // An endpoint in one phase. The triplets and pointers name the first slot of each area.
  struct Lane {
    const tools::Endpoint* endpoint = nullptr;
    uint64_t index = 0;
    DAT_LMR_TRIPLET request{};
    DAT_LMR_TRIPLET receive{};
    DAT_RMR_TRIPLET remote{};
    uint8_t* out = nullptr;
    uint8_t* in = nullptr;
    uint64_t posted = 0;
    uint64_t completed = 0;
    uint64_t next_signal = 0;
    uint64_t receives_posted = 0;
    uint64_t received = 0;
  };

  void ping();
  void pong();
  void time_each();
  void stream();

  void post(Lane& lane);
  void post_message(Lane& lane);
  void post_to(const Lane& lane, DAT_LMR_TRIPLET& local, const DAT_RMR_TRIPLET& remote,
               DAT_COMPLETION_FLAGS flags) const;
  void post_checked(const Lane& lane, DAT_COMPLETION_FLAGS flags) const;
  void post_receives(Lane& lane) const;
  void catch_up(Lane& lane, uint64_t arrived);
  void await_message(Lane& lane, uint64_t sequence);
  Lane& reap();
  Lane& account(const DAT_EVENT& event);

  void verify_fetched(const Lane& lane, uint64_t until) const;
  void verify_incoming(const Lane& lane, uint64_t sequence, uint64_t content) const;
  uint64_t slot_offset(uint64_t sequence) const { return sequence % slots_ * phase_.stride(); }
  uint64_t stream_id(const Lane& lane, bool from_client) const;

  const Session& session_;
  const Buffers& buffers_;
  const Plan plan_;
  const size_t first_lane_;
  const bool initiates_;
  const bool is_target_;
  tools::Evd evd_;
  std::vector<tools::Endpoint> endpoints_;
  std::vector<Lane> lanes_;

  Phase phase_;
  uint64_t phases_ = 0;
  uint64_t slots_ = 1;
  uint64_t requests_ = 0;  // of each lane in this phase
  uint64_t receives_ = 0;
  uint64_t unfinished_ = 0;  // requests and receives of all lanes
  std::atomic<uint64_t> done_ = 0;
  Clock::time_point started_;
  Clock::time_point ended_;
  Histogram round_trips_;
};

}  // namespace redat::datperf
