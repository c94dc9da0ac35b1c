// The calls that wait for the peer on iWARP. Each runs on a thread of its own, which takes no lock.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "ia/os/fd.h"
#include "ia/os/thread.h"
#include "ia/verbs/rdma_cm/channel.h"

namespace redat::ia::verbs {

// One call of rdma_connect. Destroying it waits for that.
class Connector {
 public:
  Connector(rdma_cm_id& id, const rdma_conn_param& offer);
  ~Connector();

  // Readable once error() holds the call's errno value, or 0.
  int fd() const { return done_.fd(); }
  int error() const { return error_.load(std::memory_order_acquire); }

 private:
  std::vector<std::byte> private_data_;
  EventFd done_;
  std::atomic<int> error_ = 0;
  std::optional<Thread> thread_;
};

// What is left of a connection whose peer has not answered. The kernel lets go of it only after its own
// timeout, which may outlast the endpoint, its zone and the adapter.
struct Remains {
  ~Remains() { destroy(); }
  void destroy() noexcept;

  // In the order of their destruction.
  std::unique_ptr<Connector> connector;
  CmId id;
  Owned<ibv_qp> pair;
  Parents parents;
};

// If there is no thread to be had, it waits after all.
void destroy_in_background(std::shared_ptr<Remains> remains) noexcept;

}  // namespace redat::ia::verbs
