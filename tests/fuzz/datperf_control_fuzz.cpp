// A datperf server reads a plan, then a phase. What it accepts must fit the buffers that it would allocate.
#include <cstdlib>
#include <stdexcept>

#include "tools/datperf/plan.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace redat::datperf;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const size_t end = input.find('\n');
  try {
    const Plan plan = Plan::decode(Message::decode(input.substr(0, end)));
    if (!plan.transfers()) return 0;
    const Phase phase = Phase::decode(Message::decode(input.substr(end + 1)), plan);
    const uint64_t last_byte = (phase.slots(plan) - 1) * phase.stride() + phase.size;
    if (last_byte > plan.area || plan.area > kMaxBuffers / 2 / plan.lanes()) std::abort();
  } catch (const std::runtime_error&) {
  } catch (const std::invalid_argument&) {
  }
  return 0;
}
