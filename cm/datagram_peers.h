#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "cm/connection.h"

namespace redat::cm {

class DatagramOwner {
 public:
  // The private data stays in place until release(context).
  virtual void on_peer_event(DAT_IB_EVENT_NUMBER event, const DAT_IB_EXTENSION_EVENT_DATA& extension,
                             ia::Bytes private_data) = 0;

 protected:
  ~DatagramOwner() = default;
};

// The connects and accepts of a datagram endpoint. Each gives one address handle, and many may run at once.
class DatagramPeers {
 public:
  DatagramPeers(const Context& context, Connection& connection, DatagramOwner& owner, ia::WorkOwner& work);
  ~DatagramPeers();

  ia::Datagrams& datagrams() { return *datagrams_; }

  void connect(const Destination& remote, DAT_TIMEOUT timeout, ia::Bytes private_data);
  void accept(PendingRequest& request, ia::Bytes private_data);
  // False if no event carried this context.
  bool release(std::uint64_t context);
  // Before it is destroyed. False while posted datagrams are leaving, or the device is stopping.
  bool quiesce() noexcept;

 private:
  class Exchange;

  const Context& context_;
  Connection& connection_;
  DatagramOwner& owner_;
  const ia::WorkQueue& sends_;
  std::unique_ptr<ia::Datagrams> datagrams_;
  std::map<std::uint64_t, std::unique_ptr<Exchange>> exchanges_;
  std::uint64_t last_id_ = 0;
  std::optional<ia::Clock::time_point> linger_end_;
};

}  // namespace redat::cm
