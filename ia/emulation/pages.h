// What the kernel allows of this process's pages. A device finds that out when it pins them; the software
// transports must ask, since a fault in their own copy would kill the process.
#pragma once

#include <cstdint>

#include "ia/fd.h"
#include "ia/memcheck.h"
#include "ia/sandbox.h"

namespace redat::ia::emulation {

// A place in a shared mapping, which is the same in every process that maps it. An inode of 0 means private.
struct Backing {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t offset = 0;
};

// Private unless the range lies in one shared, writable mapping.
Backing backing_of(std::uint64_t address, std::uint64_t length);

// Faults the pages in for writing, and changes no byte. It takes a system call for each page.
bool pages_take_writes(std::uint64_t address, std::uint64_t length);

class Pages {
 public:
  enum class Access {
    none,   // some page cannot be read
    read,   // some may not be writable
    write,  // all are
  };

  Pages();

  // Gives at most `read` unless `for_writing`.
  Access access(std::uint64_t address, std::uint64_t length, bool for_writing) const;

 private:
  OptionalCalls queries_;
  bool under_memcheck_ = under_memcheck();  // it would report each try of a page that is uninitialised
  Fd maps_;                                 // open only if it answers queries
};

}  // namespace redat::ia::emulation
