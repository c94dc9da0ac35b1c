#include "ia/os/cancellation.h"

#include <dlfcn.h>

#include <bit>

namespace redat::ia {

// Finds the bit in glibc's thread descriptor that says "asynchronous". glibc publishes the place of the
// cancellation word for debuggers, as a size in bits, a count and an offset. The bit is found by experiment:
// it is the one that follows pthread_setcanceltype.
CancelType::Flag CancelType::find_flag() noexcept {
  static constinit thread_local std::uint32_t always = 1;
  const auto* const thread = thread_pointer();
  const Flag unknown{reinterpret_cast<const char*>(&always) - thread, 1};
  const auto* const field =
      static_cast<const std::uint32_t*>(dlsym(RTLD_DEFAULT, "_thread_db_pthread_cancelhandling"));
  if (field == nullptr || field[0] != 32) return unknown;

  const char* const address = reinterpret_cast<const char*>(pthread_self()) + field[2];
  const auto& word = *reinterpret_cast<const volatile std::uint32_t*>(address);
  const Uncancellable held;
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
  const std::uint32_t deferred = word;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
  const std::uint32_t mask = word & ~deferred;
  pthread_setcanceltype(type, nullptr);
  return std::has_single_bit(mask) ? Flag{address - thread, mask} : unknown;
}

const CancelType::Flag CancelType::flag_ = find_flag();

}  // namespace redat::ia
