#pragma once

#include <optional>
#include <string_view>

#include "redat/admin/v1/admin.pb.h"
#include "state/layout.h"

namespace redat::admin {

// The Shortfall::lacks of an shm connection. The others are names of transports.
inline constexpr std::string_view kCrossMemoryAttach = "cross-memory attach";

// The faster way that a connected endpoint does not take, if there is one, with the reason and the remedy.
std::optional<v1::Shortfall> shortfall_of(const state::Card& adapter, const state::EndpointRecord& endpoint);

}  // namespace redat::admin
