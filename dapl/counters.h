// The counters of the IB extension, on an IA, an endpoint or an EVD. An id of *_ALL_COUNTERS means all of
// them.
#pragma once

#include <cstdint>

#include "dapl/object.h"

namespace redat::dapl {

void query_counters(Object& object, int id, std::uint64_t* values, bool reset);
// To standard output. Of all the counters it prints those that redat keeps.
void print_counters(Object& object, int id, bool reset);

}  // namespace redat::dapl
