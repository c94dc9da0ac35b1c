// From the names in the host list to addresses and this host's place.
#pragma once

#include <cstddef>
#include <string>

#include "tools/datrun/layout.h"

namespace redat::datrun {

// The name's IPv4 address, in numeric form. Throws if it has none.
std::string resolve(const std::string& name);

bool is_this_host(const std::string& name);

// The one entry that names this host. Throws std::invalid_argument if there is none, or several.
size_t find_own_index(const Layout& layout);

// The numeric address at which the tree's neighbours reach this host.
std::string own_address(const Layout& layout, size_t self);

}  // namespace redat::datrun
