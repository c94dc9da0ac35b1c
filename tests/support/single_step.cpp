#include "tests/support/single_step.h"

#include <dlfcn.h>
#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace redat::test {
namespace {

std::array<void*, 100000> trace;
size_t steps = 0;

void record_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  constexpr greg_t kTrapFlag = 0x100;
  if (steps < trace.size()) trace[steps++] = reinterpret_cast<void*>(registers[REG_RIP]);
  registers[REG_EFL] =
      steps < trace.size() ? registers[REG_EFL] | kTrapFlag : registers[REG_EFL] & ~kTrapFlag;
}

}  // namespace

std::span<void* const> trace_of(const std::function<void()>& call) {
  struct sigaction action {};
  action.sa_sigaction = record_step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  steps = 0;
  raise(SIGTRAP);
  call();
  const size_t taken = std::exchange(steps, trace.size());
  if (taken == trace.size()) throw std::length_error("the call is too long to trace");
  return {trace.data(), taken};
}

std::string library_at(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? basename(info.dli_fname) : "";
}

}  // namespace redat::test
