#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "tools/common/dat_objects.h"
#include "tools/datperf/session.h"

namespace redat::datperf {

using Memory = std::unique_ptr<uint8_t, std::function<void(uint8_t*)>>;

// Page-aligned heap memory. Every page has been written, so none is the kernel's shared page of zeros.
Memory heap_memory(size_t length);

// This side's registered memory, and where the peer's lies. Both sides construct it together.
class Buffers {
 public:
  Buffers(const Session& session, size_t length);

  uint8_t* bytes(size_t offset) const { return memory_.get() + start_ + offset; }
  DAT_LMR_TRIPLET local(size_t offset, size_t length) const {
    return region_->local(start_ + offset, length);
  }
  DAT_RMR_TRIPLET remote(size_t offset, size_t length) const {
    return {peer_address_ + offset, static_cast<DAT_SEG_LENGTH>(length), peer_context_};
  }

 private:
  Memory memory_;
  size_t start_ = 0;  // In shared memory, the client's half comes first and the server's second.
  std::optional<tools::Region> region_;
  DAT_VADDR peer_address_ = 0;
  DAT_RMR_CONTEXT peer_context_ = 0;
};

}  // namespace redat::datperf
