#pragma once

#include <functional>

#include "tools/admin/folder.h"
#include "tools/admin/history_line.h"

namespace redat::admin {

// Visits the failures in a scope's history, in no order, and some twice if datd starts a new file meanwhile.
// It may leave out those before `since`, in nanoseconds. What it cannot read costs a warning.
void read_history(const Scope& scope, uint64_t since, Warnings& warnings,
                  const std::function<void(const RecordedFailure&)>& visit);

}  // namespace redat::admin
