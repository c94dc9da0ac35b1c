#include "dapl/reason.h"

#include <dat2/redat.h>

#include <array>
#include <atomic>
#include <new>
#include <string_view>
#include <utility>

#include "ia/error.h"
#include "ia/log.h"

namespace redat::dapl {
namespace {

constinit thread_local const char* reason_text = "";
constinit thread_local bool reason_is_new = false;

// The text is not in thread-local storage, because all the libraries that a process loads late share about
// 1,600 bytes of that. No hook at a thread's exit is free of malloc, so a copy is never freed. The next
// thread whose storage has the same address takes it over.
struct ReasonCopy {
  const void* owner;
  ReasonCopy* next;
  std::array<char, 512> text{};
};
constinit std::atomic<ReasonCopy*> reason_copies = nullptr;

const char* kept(std::string_view reason) noexcept {
  ReasonCopy* copy = reason_copies.load(std::memory_order_acquire);
  while (copy != nullptr && copy->owner != &reason_text) copy = copy->next;
  if (copy == nullptr) {
    copy = new (std::nothrow) ReasonCopy{&reason_text, nullptr};
    if (copy == nullptr) return REDAT_REASON_NO_MEMORY;
    while (!reason_copies.compare_exchange_weak(copy->next, copy, std::memory_order_acq_rel)) continue;
  }
  copy->text[reason.copy(copy->text.data(), copy->text.size() - 1)] = '\0';
  return copy->text.data();
}

}  // namespace

const char* last_reason() { return reason_text; }

DAT_RETURN refuse(DAT_RETURN code, const char* reason) noexcept {
  reason_text = reason;
  reason_is_new = true;
  return code;
}

void log_refusal(const char* call, DAT_RETURN code) noexcept {
  if (!std::exchange(reason_is_new, false) || ia::log_level == ia::Level::off) return;
  const char* type = "an unknown code";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  const bool detailed = DAT_GET_SUBTYPE(code) != DAT_NO_SUBTYPE;
  ia::log(ia::Level::error, call, " failed with ", type, detailed ? ", " : "", detailed ? subtype : "", ": ",
          reason_text);
}

DAT_RETURN refuse_current_exception() noexcept {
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
