// The counters of the IB extension, on an IA, an endpoint or an EVD. An id of *_ALL_COUNTERS means all of
// them.
#pragma once

#include <cstdint>
#include <string>

#include "dapl/objects/object.h"

namespace redat::dapl {

void query_counters(Object& object, int id, std::uint64_t* values, bool reset);
// A line for each. Of all the counters it gives those that redat keeps.
std::string format_counters(Object& object, int id, bool reset);

}  // namespace redat::dapl
