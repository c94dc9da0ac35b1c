// The phrases that findings share.
#pragma once

#include <span>
#include <string>

#include "redat/admin/v1/admin.pb.h"

namespace redat::admin {

// "1 rank", "2 ranks"
std::string counted(uint64_t count, const char* one, const char* many);
// The first few names, and how many more there are.
std::string listed(std::span<const std::string> names);
// "3%", or below 2% "0.4%"
std::string percent(double share);

// "rank 3"
std::string short_name(const v1::Owner& owner);
// "rank 3 (pid 812 on n2)"
std::string name_of(const v1::Owner& owner);
// "; 8 ranks wait for it". Empty if nobody waits.
std::string waiting_for(const char* whom, size_t waiters, bool all_are_ranks);

}  // namespace redat::admin
