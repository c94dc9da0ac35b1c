#include "ia/soft/tls/key_ring.h"

#include <algorithm>
#include <atomic>

#include "ia/os/settings.h"
#include "ia/os/survive.h"
#include "ia/progress/lock.h"
#include "ia/soft/tls/job_key.h"
#include "ia/soft/tls/key_file.h"

namespace redat::ia::tls {
namespace {

constexpr auto kLongestWait = std::chrono::milliseconds(250);
// A key file that takes longer than kSlowRead to read is not read for every handshake. Its keys are reused
// for 20 times as long as the read took, but for kLongestReuse at most.
constexpr auto kSlowRead = std::chrono::milliseconds(1);
constexpr Clock::duration kLongestReuse = std::chrono::seconds(10);

}  // namespace

struct KeyRing::Reading {
  const Clock::time_point started = Clock::now();
  Clock::duration took{};
  std::vector<conf::SharedKey> keys;   // empty after a failure
  std::atomic<std::uint32_t> done{0};  // releases the two above
};

KeyRing::KeyRing(const std::string& path)
    : path_(within_reach(absolute_key_path(path))), keys_(read_keys(path_)) {}

KeyRing::~KeyRing() {
  if (reader_ && reading_->done.load(std::memory_order_acquire) == 0) reader_->detach();
}

const std::vector<conf::SharedKey>& KeyRing::current(Clock::time_point since) {
  if (reader_) take_reading();
  if (!reader_ && since > good_until_ && survive([this] { start_reading(); })) take_reading();
  return keys_;
}

void KeyRing::start_reading() {
  reading_ = std::make_shared<Reading>();
  reader_.emplace("redat-keys", Thread::Stack::small, [path = path_, reading = reading_] {
    const Clock::time_point start = Clock::now();
    survive([&] {
      try {
        reading->keys = read_keys(path);
      } catch (const Error& error) {
        // Whatever the log level, since a key that was meant to be revoked still works.
        warn_once(std::string("the earlier keys stay: ") + error.what());
      }
    });
    reading->took = Clock::now() - start;
    reading->done.store(1, std::memory_order_release);
    futex_wake(reading->done);
  });
}

// Waits until the reading is done, or has taken too long.
void KeyRing::take_reading() {
  while (reading_->done.load(std::memory_order_acquire) == 0) {
    const Clock::duration left = reading_->started + kLongestWait - Clock::now();
    if (left <= left.zero()) return;
    futex_wait(reading_->done, 0, left.count());
  }
  reader_.reset();
  if (!reading_->keys.empty()) keys_ = std::move(reading_->keys);
  // One slow read may only mean that the thread was preempted.
  const Clock::duration took = std::min(reading_->took, std::exchange(last_took_, reading_->took));
  good_until_ = reading_->started + (took > kSlowRead ? std::min(20 * took, kLongestReuse) : took.zero());
}

}  // namespace redat::ia::tls
