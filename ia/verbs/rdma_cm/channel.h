// An adapter's rdma_cm event channel.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <unordered_map>

#include "ia/link.h"
#include "ia/progress/engine.h"
#include "ia/verbs/objects.h"

namespace redat::ia::verbs {

using CmId = Owned<rdma_cm_id>;

// A copy of an event that has already been acknowledged, so its handler may destroy any id.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;  // a negative errno value, or the transport's own positive code
  rdma_conn_param connection{};
  rdma_ud_param datagram{};
  CmId request;  // the new id of a connection request
  std::array<std::byte, 256> data{};
  std::size_t data_size = 0;

  Bytes private_data() const { return {data.data(), data_size}; }
};

class CmHandler {
 public:
  virtual void on_cm_event(CmEvent& event) = 0;

 protected:
  ~CmHandler() = default;
};

class CmChannel {
 public:
  // `on_removal` is called in place of an id's handler when its device is being removed.
  CmChannel(Engine& engine, std::function<void()> on_removal);

  const std::shared_ptr<rdma_event_channel>& handle() const { return channel_; }

  // An id with a null handler has its events dropped.
  CmId create_id(CmHandler* handler, rdma_port_space space);

  // Tells the peer, and keeps the id until it answers: the kernel repeats a lost disconnect request only
  // while the id lives.
  void disconnect(CmId id) noexcept;
  // Handles the events that are queued now.
  void dispatch_all() {
    while (dispatch_one()) continue;
  }
  void forget_disconnects() noexcept { disconnecting_.clear(); }

 private:
  bool dispatch_one();

  std::function<void()> on_removal_;
  std::shared_ptr<rdma_event_channel> channel_;
  std::unordered_map<rdma_cm_id*, CmId> disconnecting_;
  Watch watch_;
};

Address local_address(rdma_cm_id& id);
Address remote_address(rdma_cm_id& id);

// Both throw if there is more private data than `limit`. The parameters carry nothing else.
void check_fits(Bytes data, std::size_t limit);
rdma_conn_param carrying(Bytes data, std::size_t limit);

}  // namespace redat::ia::verbs
