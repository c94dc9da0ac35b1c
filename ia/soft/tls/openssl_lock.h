// Keeps a fork, and OpenSSL's clean-up at exit, from catching a handshake inside OpenSSL's own locks.
#pragma once

#include <mutex>

namespace redat::ia::tls {

// Held around a handshake's work. The result does not own the mutex after OpenSSL's clean-up, nor in a child
// whose fork could not wait for it.
std::unique_lock<std::timed_mutex> lock_openssl();

void before_clean_up();

// For the provider's fork handlers, outside its own locks: the handshake's allocator may call DAT. They are
// not installed on their own, since pthread_atfork can deadlock with a fork that waits for the caller's
// locks.
void before_fork();
void after_fork();
void after_fork_in_child();

}  // namespace redat::ia::tls
