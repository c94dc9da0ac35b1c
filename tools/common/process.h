// What a tool asks about, or changes in, its own process.
#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

namespace redat::tools {

// Resident memory, shared pages included.
uint64_t resident_bytes();

std::string host_name();

// Lifts the soft limit on open descriptors to the hard one.
void raise_descriptor_limit();

// A new thread's stack is as large as the limit on the first one's, which a job may set above its limit on
// memory. This keeps it to the usual size.
void limit_thread_stacks();

// The failure's words, and the limit to raise if the process ran into one.
std::string explain(const std::exception& error);

// Keeps the calling thread, and those that it starts later, on these CPUs. An empty list changes nothing.
void pin_to(std::span<const unsigned> cpus);

// Becomes the command, which is looked up in PATH. Returns only if it cannot, with the errno.
int execute(std::vector<std::string>& command);
// The exit status that shells give for that errno.
int status_of_failed_execute(int error);

}  // namespace redat::tools
