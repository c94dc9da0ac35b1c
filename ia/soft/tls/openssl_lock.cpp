#include "ia/soft/tls/openssl_lock.h"

#include <atomic>

namespace redat::ia::tls {
namespace {

constinit std::timed_mutex in_use;
constinit std::atomic<bool> unusable{false};
constinit thread_local bool held_for_fork = false;

// Not for ever: the handshake may need an allocator that the caller has locked.
bool lock_patiently() {
  return in_use.try_lock_until(std::chrono::system_clock::now() + std::chrono::seconds(1));
}

}  // namespace

std::unique_lock<std::timed_mutex> lock_openssl() {
  if (unusable) return {};
  std::unique_lock held(in_use);
  if (unusable) held.unlock();
  return held;
}

void before_clean_up() {
  unusable = true;
  if (lock_patiently()) in_use.unlock();
}

void before_fork() { held_for_fork = !unusable && lock_patiently(); }

void after_fork() {
  if (held_for_fork) in_use.unlock();
}

void after_fork_in_child() {
  if (!held_for_fork) unusable = true;
  after_fork();
}

}  // namespace redat::ia::tls
