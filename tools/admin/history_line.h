// One failure as a line of datd's history. This is stored data: docs/history.md is its specification.
// Free of I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/object_id.h"

namespace redat::admin {

// A new field may go at the end of the line. Any other change needs a new version.
inline constexpr unsigned kHistoryVersion = 1;

struct RecordedFailure {
  v1::ClosedConnection closed;
  ObjectId adapter = {};
  uint64_t number = 0;  // in that adapter's journal, which tells a failure that is also still on its card
};

// Without the newline.
std::string history_line(const RecordedFailure& failure);

// The version that a line claims, if it starts as the lines of every version do.
std::optional<unsigned> history_version(std::string_view line);
// False unless it is a whole line of today's version.
bool parse_history_line(std::string_view line, RecordedFailure& out);

}  // namespace redat::admin
