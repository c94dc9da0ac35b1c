#include "ia/os/seccomp.h"

#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>

#include "ia/os/cancellation.h"
#include "ia/os/kernel.h"
#include "ia/os/proc.h"

namespace redat::ia {
namespace {

constexpr std::string_view kFilterCount = "\nSeccomp_filters:\t";

// Empty unless the whole line is there.
std::optional<std::uint64_t> status_field(std::string_view status, std::string_view name, int base = 10) {
  const std::size_t at = status.find(name);
  std::uint64_t value = 0;
  if (at == status.npos ||
      std::from_chars(status.begin() + at + name.size(), status.end(), value, base).ptr == status.end())
    return {};
  return value;
}

}  // namespace

Filters thread_filters() {
  const std::string status = read_file(thread_proc_path("status")).value_or("");
  if (status_field(status, "\nSeccomp:\t").value_or(0) == 0) return {};
  const std::optional<std::uint64_t> count = status_field(status, kFilterCount);
  const std::uint64_t capabilities = status_field(status, "\nCapPrm:\t", 16).value_or(~0U) |
                                     status_field(status, "\nCapBnd:\t", 16).value_or(~0U);
  return {count ? static_cast<int>(*count) : Filters::kUncounted,
          status_field(status, "\nNoNewPrivs:\t") == 0 && (capabilities & CAP_TO_MASK(CAP_SYS_ADMIN)) == 0};
}

int FilterCounter::count() {
  constexpr unsigned kOften = 64;
  const std::unique_lock held(mutex_, std::try_to_lock);
  if (!held || (!status_ && ++asked_ < kOften)) return thread_filters().count;
  const Uncancellable uninterrupted;
  if (const pid_t thread = thread_id(); !status_ || thread != thread_) {
    status_ = Fd::attempt(open, thread_proc_path("status").c_str(), O_RDONLY | O_CLOEXEC);
    thread_ = thread;
  }
  const auto size =
      static_cast<std::size_t>(std::max<ssize_t>(0, pread(status_.get(), text_.data(), text_.size(), 0)));
  if (const auto count = status_field({text_.data(), size}, kFilterCount)) return static_cast<int>(*count);
  // The file is long, or was that of a thread which has ended and left us its id.
  status_.reset();
  asked_ = 0;
  return thread_filters().count;
}

}  // namespace redat::ia
