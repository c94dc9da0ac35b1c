// An endpoint beside a model of what it owes: one final event for each connection, each cookie back once and
// in order, and intact data. Any thread may call any method at any time.
#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <shared_mutex>

#include "tests/model/random_run.h"
#include "tests/support/side.h"

namespace redat::test {

class ModelledEndpoint {
 public:
  ModelledEndpoint(Side& side, Tally& tally, bool peers_die);

  void connect(Random& random, const Contact& to);
  // False if the endpoint is in use.
  bool accept(Random& random, DAT_CR_HANDLE request);
  void post_receive();
  void post_request(Random& random);
  void reap(DAT_TIMEOUT timeout = 0);
  void disconnect(DAT_CLOSE_FLAGS how);
  // If the connection has ended: checks that nothing is owed, and resets.
  void reset();
  // Frees the endpoint in whatever state, under the other threads' feet, and makes a new one.
  void replace();
  // Ends the connection and waits for all that is owed.
  void settle();

  // Perhaps stale by the time it is used.
  DAT_EP_HANDLE handle() const { return handle_.load(std::memory_order_acquire); }

 private:
  static constexpr size_t kDepth = 8;
  static constexpr size_t kLargest = 96 * kKiB;

  enum class Phase { idle, connecting, accepting, established, ended };

  // The private data, both ways.
  struct Hello {
    uint64_t nonce;
    DAT_RMR_TRIPLET window;
  };
  struct Owed {
    uint64_t id;
    Buffer memory;
    std::optional<uint64_t> seed;  // What a read must bring back.
  };
  struct Queue {
    std::mutex posting;  // Makes the model's order the library's.
    std::deque<Owed> owed;
    uint64_t posted = 0;
    bool failed = false;
  };
  // What is forgotten with each connection.
  struct Connection {
    Phase phase = Phase::idle;
    bool leaving = false;
    uint64_t nonce = 0;
    Hello peer{};
    uint64_t sent = 0;
    uint64_t received = 0;
    Owed last_write{};
    bool read_since_write = false;
  };

  void create();
  void forget_connection();
  Hello greet(Random& random);
  std::optional<Owed> promise(Queue& queue, size_t first_slot, size_t length);
  void withdraw(Queue& queue, DAT_RETURN refusal, bool state_may_forbid);
  bool reap_one(DAT_TIMEOUT timeout);
  void check_completion(const Completion& done);
  void check_connection_event(const DAT_EVENT& event);
  void drain();

  Side& side_;
  Tally& tally_;
  const bool peers_die_;
  Buffer memory_;  // Slots for receives, slots for requests, and last the peer's window.
  Endpoint endpoint_;
  std::atomic<DAT_EP_HANDLE> handle_ = nullptr;
  std::atomic<bool> being_freed_ = false;

  // Held shared by calls that may race with each other, and alone by those that begin or forget a connection.
  std::shared_mutex life_;
  std::mutex reaping_;
  std::mutex model_;  // Guards what follows. Never held across a call into the library.
  Connection connection_;
  Queue receives_;
  Queue requests_;
};

}  // namespace redat::test
