#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/dat_objects.h"

namespace redat::datrun {

// One DAT connection of the tree: its endpoint, its buffers and the frames that wait for one.
class TreeLink {
 public:
  static constexpr size_t kDepth = 4;  // frames in flight, each way

  // Posts the receives. The caller connects or accepts.
  TreeLink(const tools::Adapter& adapter, const tools::Evd& transfers, const tools::Evd& connections);

  const tools::Endpoint& endpoint() const { return endpoint_; }
  bool established() const { return established_; }
  // Whether every frame has been placed in the neighbour's memory.
  bool delivered() const { return unsent_.empty() && in_flight_ == 0; }

  void establish();
  void send(std::string frame);
  // Takes a successful completion.
  void complete(const DAT_DTO_COMPLETION_EVENT_DATA& completion);
  // Frames can overtake the event that establishes the connection; they are kept until then.
  std::optional<std::string> next_frame();

 private:
  void post_receive(size_t slot);
  void transmit();

  std::vector<char> memory_;  // kDepth slots to receive, then kDepth to send
  tools::Region region_;
  tools::Endpoint endpoint_;
  std::deque<std::string> unsent_;
  std::deque<std::string> received_;
  size_t posted_ = 0;
  size_t in_flight_ = 0;
  bool established_ = false;
};

}  // namespace redat::datrun
