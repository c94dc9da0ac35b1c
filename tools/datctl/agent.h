// `datctl --agent MODE`: the far end of a tunnel. It serves the admin API on its standard streams, with the
// rights of the user who started it, until its input ends.
#pragma once

#include <string>
#include <string_view>

namespace redat::datctl {

inline constexpr const char* kAgentOption = "--agent";

enum class AgentMode { usual, without_datd, under_srun };

std::string agent_argument(AgentMode mode);
// Throws admin::Failure for an argument that agent_argument() did not give.
void run_agent(std::string_view argument);

}  // namespace redat::datctl
