// What one endpoint or process waits for, from its own records. Times are in nanoseconds.
#pragma once

#include <vector>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/cells.h"

namespace redat::admin {

inline constexpr uint64_t kDefaultThreshold = 2'000'000'000;

// Throws Failure if it is negative or absurd.
uint64_t nanoseconds_in(const google::protobuf::Duration& duration);
// Zero for a time to come, since clocks step.
inline uint64_t elapsed(uint64_t since, uint64_t now) { return now > since ? now - since : 0; }

bool is_connected(const state::EndpointRecord& endpoint);
uint64_t state_since(const state::Cell& endpoint);
// When it last moved data or changed state.
uint64_t quiet_since(const state::Cell& endpoint);
// Whether a thread waits on it, or has just polled it.
bool is_attended(const state::EvdRecord& evd, uint64_t now);

struct Waiting {
  v1::Wait what;
  uint64_t since;
};

// In the order of v1::Wait.
std::vector<Waiting> waits_of(const Cells& cells, const state::Cell& endpoint, uint64_t now);
// The first wait of an endpoint or a request that has lasted for `threshold`. Waiting for a message is no
// stall.
v1::Wait stall_of(const Cells& cells, const state::Cell& cell, uint64_t now, uint64_t threshold);

// By a signal or a debugger.
bool is_stopped(int pid);
bool is_running(int pid);

}  // namespace redat::admin
