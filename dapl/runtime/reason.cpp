#include "dapl/runtime/reason.h"

#include <dat2/redat.h>

#include <new>
#include <string_view>
#include <utility>

#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/progress/thread_record.h"

namespace redat::dapl {
namespace {

constinit thread_local const char* reason_text = "";
constinit thread_local bool reason_is_new = false;

const char* kept(std::string_view reason) noexcept {
  ia::ThreadRecord* const record = ia::ThreadRecord::get();
  if (record == nullptr) return REDAT_REASON_NO_MEMORY;
  record->reason[reason.copy(record->reason.data(), record->reason.size() - 1)] = '\0';
  return record->reason.data();
}

}  // namespace

const char* last_reason() { return reason_text; }

DAT_RETURN refuse(DAT_RETURN code, const char* reason) noexcept {
  reason_text = reason;
  reason_is_new = true;
  return code;
}

[[gnu::noinline]] void log_refusal(const char* call, DAT_RETURN code) noexcept {
  if (!std::exchange(reason_is_new, false) || ia::log_level == ia::Level::off) return;
  const char* type = "an unknown code";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  const bool detailed = DAT_GET_SUBTYPE(code) != DAT_NO_SUBTYPE;
  ia::log(ia::Level::error, call, " failed with ", type, detailed ? ", " : "", detailed ? subtype : "", ": ",
          reason_text);
}

[[gnu::noinline]] DAT_RETURN refuse_current_exception() noexcept {
  try {
    throw;
  } catch (const ia::Error& error) {
    return refuse(error.code(), kept(error.what()));
  } catch (const std::bad_alloc&) {
    return refuse(ia::failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY), REDAT_REASON_NO_MEMORY);
  } catch (const std::exception& error) {
    return refuse(ia::failure(DAT_INTERNAL_ERROR), kept(error.what()));
  } catch (...) {
    return refuse(ia::failure(DAT_INTERNAL_ERROR), "an unknown exception");
  }
}

}  // namespace redat::dapl
