// The datagram manager's own queue pair, with its buffers.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "ia/verbs/datagrams.h"
#include "ia/verbs/stock/routes.h"

namespace redat::ia::verbs::stock {

class Mailbox final : WorkOwner {
 public:
  // `depth` is how many messages may arrive at once.
  Mailbox(Device& device, const Routes& routes, std::uint32_t depth, std::function<void(Bytes)> deliver);

  std::uint32_t queue_pair() const { return queue_pair_; }
  // Returns 0, or the errno value for which there is no path. Without memory, the message is lost.
  int send(const Record& manager, Bytes message) noexcept;
  bool flushed() const { return requests.empty(); }

 private:
  struct Letter {
    DAT_IB_ADDR_HANDLE to;
    Buffer message;
  };

  Work& prepare(WorkQueue& queue, Op op, std::size_t slot, std::size_t size);
  void post(const Letter& letter);
  void post_receive(std::size_t slot);

  void complete_request(DAT_DTO_COMPLETION_STATUS status) override;
  void complete_receive(const Arrival& arrival) override;
  void complete(std::uint32_t /*requests_end*/, std::uint32_t /*messages*/) override {}
  bool take_shared_receive(std::uint32_t /*slot*/) override { return false; }
  void on_datagrams_dropped(const char* /*why*/, std::uint32_t /*count*/) override {}

  Device& device_;
  const Routes& routes_;
  std::function<void(Bytes)> deliver_;
  AddressBook addresses_;
  VerbsZone zone_;
  DevicePages slots_;  // those of the sends first
  Region region_;
  VerbsRegistration registration_;
  std::map<std::pair<std::uint16_t, Gid>, DAT_IB_ADDR_HANDLE> ports_;  // by LID and GID
  std::deque<Letter> waiting_;                                         // for room in the send queue
  std::optional<VerbsDatagrams> datagrams_;
  std::uint32_t queue_pair_ = 0;
};

}  // namespace redat::ia::verbs::stock
