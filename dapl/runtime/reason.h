// Why the calling thread's last failed call failed.
#pragma once

#include <dat2/udat.h>

namespace redat::dapl {

const char* last_reason();
// Both record the reason for this thread, and return the failure's code. refuse() keeps only the pointer, so
// pass a literal.
DAT_RETURN refuse(DAT_RETURN code, const char* reason) noexcept;
DAT_RETURN refuse_current_exception() noexcept;
// Logs the reason, if one was kept since the last time.
void log_refusal(const char* call, DAT_RETURN code) noexcept;

}  // namespace redat::dapl
