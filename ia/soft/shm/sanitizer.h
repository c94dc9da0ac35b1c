// When one process holds both ends of a connection, each has its own mapping of the shared memory. The thread
// sanitizer goes by address, so it misses that a release in one pairs with an acquire in the other.
#pragma once

#if defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

namespace redat::ia::shm {

#if defined(__SANITIZE_THREAD__)
inline char every_mapping;
inline void note_release() { __tsan_release(&every_mapping); }
inline void note_acquire() { __tsan_acquire(&every_mapping); }
#else
inline void note_release() {}
inline void note_acquire() {}
#endif

}  // namespace redat::ia::shm
