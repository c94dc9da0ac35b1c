// REDAT_ADAPTERS: the patterns that narrow a listing.
#pragma once

#include <vector>

#include "dat/catalog.h"

namespace redat::dat {

// Removes the adapters that match no pattern. Returns whether there are any patterns.
bool keep_selected(std::vector<Key>& keys);

}  // namespace redat::dat
