// Follows a call instruction by instruction, with the trap flag of an x86-64 processor.
#pragma once

#include <functional>
#include <span>
#include <string>

namespace redat::test {

// The address of each instruction that this thread runs. It is valid until the next trace.
std::span<void* const> trace_of(const std::function<void()>& call);

// The name of the program or library, without its folder.
std::string library_at(const void* address);

}  // namespace redat::test
