#pragma once

#include <cstddef>
#include <cstdint>

namespace redat::ia::shm {

// A 32-bit process takes no part in cross-memory attach. It has too few addresses to hide a sentinel among,
// and cannot name those of a 64-bit peer.
constexpr bool kHasWideAddresses = sizeof(void*) == 8;

// A page at a random address, at which a peer begins each cross-memory copy. A copy stops at its first fault.
// So once the pid names other memory, after an exec or when it is used again, the copy moves nothing, however
// long the peer was suspended before it entered the kernel.
class Sentinel {
 public:
  Sentinel();
  Sentinel(const Sentinel&) = delete;
  ~Sentinel();

  // Peers get different lines of it, so that they do not contend for one.
  std::uint64_t byte_for(std::uint64_t link) const;

 private:
  void* page_;
};

}  // namespace redat::ia::shm
