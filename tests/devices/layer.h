// A preloaded layer between redat and soft-RoCE that behaves as the model says. verbs_layer.cpp has the
// queues, iwarp_layer.cpp the connection rules, and host_layer.cpp the age of the kernel and the libraries.
#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <chrono>
#include <deque>
#include <map>
#include <mutex>

#include "tests/devices/models.h"

// The function that this layer's own of that name stands before.
#define REAL(function) reinterpret_cast<decltype(&(function))>(::redat::test::find_real(#function))

namespace redat::test {

void* find_real(const char* name);

struct PostedSend {
  uint64_t id;
  ibv_wr_opcode opcode;
};

struct Pair {
  ibv_qp* handle = nullptr;
  ibv_qp_cap granted{};
  std::deque<PostedSend> sends;  // until a completion at or after them is polled
  bool receive_failed = false;
  bool in_error = false;

  // On iWARP.
  rdma_cm_id* id = nullptr;
  std::chrono::steady_clock::time_point silent_until;  // after an accept, unless the peer speaks
  bool closing = false;
  bool faulted = false;
};

struct Layer {
  std::recursive_mutex mutex;  // guards the rest, and iwarp_layer.cpp's state
  std::map<uint32_t, Pair> pairs;
  std::map<uint32_t, unsigned> access_by_key;
};

// It is never destroyed, since the provider's threads may outlive main().
Layer& layer();

int move_to_error(Pair& pair);
// An operation has failed, which on iWARP ends the connection.
void terminate_stream(Pair& pair);

}  // namespace redat::test
