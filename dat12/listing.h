// Which adapters a DAT 1.2 program is told of. Such programs open all that are listed, or the first, and
// spread their traffic over what they opened. So the listing holds only adapters that open, of the best kind.
#pragma once

#include <functional>

#include "dat/catalog.h"

namespace redat::dat12 {

inline constexpr conf::Version kApi{1, 2};

void choose_listed(dat::Listing& listing, const std::function<bool(const dat::Key& key)>& opens);

}  // namespace redat::dat12
