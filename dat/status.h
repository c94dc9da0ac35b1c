// Return codes, and the barrier between exceptions and the C interface.
#pragma once

#include <dat2/udat.h>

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

// There is no catch (...), because a cancelled thread has to unwind through here.
template <class Body>
DAT_RETURN guarded(const Body& body) {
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

}  // namespace redat::dat
