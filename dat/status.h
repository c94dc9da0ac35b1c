// Return codes, and the barrier between exceptions and the C interface.
#pragma once

#include <dat2/udat.h>
#include <poll.h>
#include <pthread.h>

#include <exception>
#include <new>
#include <string>

namespace redat::dat {

constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

// The stock registry gives this one code for every kind of miss, and programs compare with it.
inline constexpr DAT_RETURN kNotFound = error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
inline constexpr DAT_RETURN kOutOfMemory = error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);

// Thrown where an adapter cannot be opened.
struct Failure {
  DAT_RETURN code;
  std::string reason;
};

// There is no catch (...), because a thread that calls pthread_exit has to unwind through here.
template <class Body>
[[gnu::noinline]] DAT_RETURN without_exceptions(const Body& body) {
  try {
    return body();
  } catch (const Failure& failure) {
    return failure.code;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::exception&) {
    return error(DAT_INTERNAL_ERROR);
  }
}

// Runs the body of a call that locks or allocates. A cancellation waits until it is over. This frame and the
// caller's must hold no destructor and no try block: an asynchronous cancellation between two calls of such a
// frame ends the process.
template <class Body>
DAT_RETURN guarded(const Body& body) {
  int type = PTHREAD_CANCEL_DEFERRED;
  int state = PTHREAD_CANCEL_ENABLE;
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
  // glibc acts on a cancellation signal that is already under way at the next cancellation point, disabled or
  // not. This one waits for it.
  if (type == PTHREAD_CANCEL_ASYNCHRONOUS) poll(nullptr, 0, 0);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  const DAT_RETURN result = without_exceptions(body);
  pthread_setcancelstate(state, nullptr);
  pthread_setcanceltype(type, nullptr);
  return result;
}

}  // namespace redat::dat
