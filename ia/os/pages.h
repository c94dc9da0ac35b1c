// What the kernel allows of this process's pages. A device finds that out when it pins them; the software
// transports must ask, since a fault in their own copy would kill the process.
#pragma once

#include <cstdint>

#include "ia/os/fd.h"
#include "ia/os/memcheck.h"
#include "ia/os/sandbox.h"

namespace redat::ia {

// Faults the pages in for writing, and changes no byte. It takes a system call for each page.
bool pages_take_writes(std::uint64_t address, std::uint64_t length);

// It needs no lock.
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

}  // namespace redat::ia
