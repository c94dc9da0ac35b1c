#pragma once

#include <string>
#include <vector>

namespace redat::datrun {

// Plus the signal, this is the status of what a signal has ended, as shells give it.
constexpr int kKilledBy = 128;

// "SIGTERM"
std::string signal_name(int signal);

// Those that datrun passes on to a job.
std::vector<int> handled_signals();

// "exited with status 3" or "was killed by SIGSEGV"
std::string describe_ending(int wait_status);
int status_of_ending(int wait_status);

}  // namespace redat::datrun
