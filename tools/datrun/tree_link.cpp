#include "tools/datrun/tree_link.h"

#include <utility>

#include "tools/datrun/wire.h"

namespace redat::datrun {

TreeLink::TreeLink(const tools::Adapter& adapter, const tools::Evd& transfers, const tools::Evd& connections)
    : memory_(2 * kDepth * kMaxFrame),
      region_(adapter, memory_.data(), memory_.size(),
              DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG),
      endpoint_(adapter, transfers, transfers, connections, {.receives = kDepth, .requests = kDepth}) {
  for (size_t slot = 0; slot < kDepth; ++slot) post_receive(slot);
}

void TreeLink::establish() {
  established_ = true;
  transmit();
}

void TreeLink::send(std::string frame) {
  unsent_.push_back(std::move(frame));
  transmit();
}

void TreeLink::complete(const DAT_DTO_COMPLETION_EVENT_DATA& completion) {
  const size_t slot = completion.user_cookie.as_64;
  if (slot >= kDepth) {
    --in_flight_;
    return transmit();
  }
  received_.emplace_back(&memory_[slot * kMaxFrame], completion.transfered_length);
  post_receive(slot);
}

std::optional<std::string> TreeLink::next_frame() {
  if (!established_ || received_.empty()) return std::nullopt;
  std::string frame = std::move(received_.front());
  received_.pop_front();
  return frame;
}

void TreeLink::post_receive(size_t slot) {
  DAT_LMR_TRIPLET buffer = region_.local(slot * kMaxFrame, kMaxFrame);
  endpoint_.post_recv(buffer, slot);
}

void TreeLink::transmit() {
  // Sends complete in order, so the slots come free in rotation.
  for (; established_ && in_flight_ < kDepth && !unsent_.empty(); unsent_.pop_front()) {
    const size_t slot = kDepth + posted_++ % kDepth;
    DAT_LMR_TRIPLET buffer =
        region_.local(slot * kMaxFrame, unsent_.front().copy(&memory_[slot * kMaxFrame], kMaxFrame));
    endpoint_.post_send(buffer, slot);
    ++in_flight_;
  }
}

}  // namespace redat::datrun
