#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "conf/key_file.h"
#include "ia/os/thread.h"
#include "ia/progress/reactor.h"

namespace redat::ia::tls {

// The keys of a key file. The first is used to call, and any of them is accepted. The file is read again for
// each handshake, so that a running job follows a rotation. It may lie on slow storage, so a thread of its
// own reads it, and a handshake waits only briefly.
class KeyRing {
 public:
  // Throws if the file cannot be used.
  explicit KeyRing(const std::string& path);
  KeyRing(const KeyRing&) = delete;
  ~KeyRing();

  // The keys for a handshake that began at this time. If the file cannot be read, the earlier ones stay.
  const std::vector<conf::SharedKey>& current(Clock::time_point since);

 private:
  struct Reading;

  void start_reading();
  void take_reading();

  std::string path_;
  std::vector<conf::SharedKey> keys_;
  Clock::time_point good_until_ = Clock::now();  // for the handshakes that began before this
  Clock::duration last_took_{};
  std::shared_ptr<Reading> reading_;  // the thread keeps it, since it may outlive the ring
  std::optional<Thread> reader_;
};

}  // namespace redat::ia::tls
