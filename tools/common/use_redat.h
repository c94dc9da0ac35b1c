// Puts the programs that a tool starts on the redat that the tool itself uses.
#pragma once

#include <string>
#include <vector>

namespace redat::tools {

// The adapters that the registry offers, whatever REDAT_ADAPTERS says.
std::vector<std::string> adapter_names();
bool has_adapter(const std::string& name);

// Sets the variables in this process's environment. With an adapter, every open opens that one. `preload` is
// for programs whose run path names another DAT library. Throws std::runtime_error.
void use_redat(const std::string& adapter, bool preload);

}  // namespace redat::tools
