// Puts the programs that a tool starts on the redat that the tool itself uses.
#pragma once

#include <dat2/udat.h>

#include <string>
#include <vector>

namespace redat::tools {

std::vector<std::string> listed_names(decltype(&dat_registry_list_providers) list);

// The adapters that the 2.0 registry offers, whatever REDAT_ADAPTERS says.
std::vector<std::string> adapter_names();
// Whether it is one of those, a name by address, or a line for DAT 1.2.
bool has_adapter(const std::string& name);

// Sets the variables in this process's environment. With an adapter, every open opens that one. `preload` is
// for programs whose run path names another DAT library. Throws std::runtime_error.
void use_redat(const std::string& adapter, bool preload);

}  // namespace redat::tools
