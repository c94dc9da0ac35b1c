#include "cm/attempt.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace redat::cm {
namespace {

using std::chrono::microseconds;

constexpr microseconds kPatience{250'000};
constexpr microseconds kFirstPause{1'000};
constexpr ia::Clock::duration kLongestPause = microseconds{256'000};

}  // namespace

Cause cause_of(ia::EndReason why) {
  switch (why) {
    case ia::EndReason::rejected:
      return Cause::peer_rejected;
    case ia::EndReason::busy:
    case ia::EndReason::no_listener:
    case ia::EndReason::refused:
      return Cause::refused;
    case ia::EndReason::unreachable:
      return Cause::unreachable;
    case ia::EndReason::peer_closed:
      return Cause::peer_closed;
    case ia::EndReason::failed:
      break;
  }
  return Cause::failed;
}

Attempt::Attempt(ia::Engine& engine, DAT_TIMEOUT timeout, ia::Bytes private_data, Dial dial,
                 Unreached unreached, GiveUp give_up)
    : dial_(std::move(dial)),
      unreached_(std::move(unreached)),
      give_up_(std::move(give_up)),
      private_data_(private_data.begin(), private_data.end()),
      ends_at_(ia::Clock::now() + microseconds(timeout)),
      // Retries stop after half of a short timeout, so that the last try can still report "no listener" and
      // not a timeout.
      last_retry_(ia::Clock::now() + std::min(kPatience, microseconds(timeout / 2))),
      pause_(kFirstPause),
      deadline_(engine),
      retry_(engine) {
  if (timeout != DAT_TIMEOUT_INFINITE)
    deadline_.start(microseconds(timeout), [this, timeout] { on_deadline(timeout); });
  dial_(private_data_);
}

void Attempt::on_deadline(DAT_TIMEOUT timeout) {
  const GiveUp call = give_up_;
  std::array<char, 160> reason{};
  if (const char* const stage = unreached_()) {
    std::snprintf(reason.data(), reason.size(), "%s within the connect's timeout", stage);
    return call(Cause::unreachable, ia::ending_of(ia::EndReason::unreachable, ETIMEDOUT, reason.data()));
  }
  std::snprintf(reason.data(), reason.size(),
                "the connect timed out: no accept or reject within %u microseconds", timeout);
  call(Cause::timed_out, ia::ending_of(ia::EndReason::failed, ETIMEDOUT, reason.data()));
}

bool Attempt::schedule_retry(const ia::Ending& ending) {
  const bool busy = ending.why == ia::EndReason::busy;
  const ia::Clock::duration left = busy ? kLongestPause : last_retry_ - ia::Clock::now();
  if ((!busy && ending.why != ia::EndReason::no_listener) || left <= left.zero()) return false;
  try {
    retry_.start(std::min(pause_, left), [this] { redial(); });
  } catch (const std::bad_alloc&) {
    return false;
  }
  pause_ = std::min(2 * pause_, kLongestPause);
  return true;
}

void Attempt::redial() {
  try {
    dial_(private_data_);
  } catch (const std::exception& error) {
    const GiveUp call = give_up_;
    call(Cause::failed, ia::ending_of(ia::EndReason::failed, 0, error.what()));
  }
}

}  // namespace redat::cm
