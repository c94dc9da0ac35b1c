// Linked into each library that has a C++ run-time of its own.
#include <unwind.h>

namespace {

// pthread_cancel and pthread_exit unwind with the system's libgcc_s, and call on our copy for our frames.
// That copy aborts unless it has filled its table of registers, which it does when it first walks a stack
// itself.
[[gnu::constructor]] void start_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

}  // namespace
