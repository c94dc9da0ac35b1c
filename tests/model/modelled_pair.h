// Both ends of a connection beside a model of every operation on it. One thread posts, connects and
// disconnects; any thread may bring an event to check.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>

#include "tests/model/random_run.h"
#include "tests/support/side.h"

namespace redat::test {

constexpr int kTrafficThreads = 3;

// Where the two ends' events go, and how much each may post.
struct PairShape {
  size_t depth;
  size_t largest;
  DAT_EVD_HANDLE recv_evd;
  DAT_EVD_HANDLE request_evd;
  DAT_SRQ_HANDLE srq;  // If set, the passive end receives from it.
};

class ModelledPair {
 public:
  ModelledPair(Side& side, Tally& tally, const PairShape& shape);

  void connect();
  // Each posts on one end, now and then until its queue is full.
  void post_requests(Random& random);
  void post_receives(Random& random);
  void disconnect(Random& random);
  // True once both ends have had their final event.
  bool has_ended();
  // Once it has ended and every event has been checked: checks that nothing is owed, and starts afresh.
  void settle(Random& random);

  // False if the event is another pair's. `shared` is the SRQ's buffer that the event names, if any.
  bool check(const DAT_EVENT& event, int thread, const std::optional<Buffer>& shared);

 private:
  enum class Kind { send, write, read, atomic, bind };

  struct Request {
    uint64_t serial;
    Kind kind;
    Buffer memory;
    uint64_t value = 0;  // A send's number, a read's seed, an atomic's old word or a bind's key.
    bool suppressed = false;
    bool through_rmr = false;
    bool done = false;
  };
  // What is forgotten with each connection.
  struct Traffic {
    std::deque<Request> requests;
    uint64_t posted = 0;
    uint64_t last_success = 0;
    uint64_t first_failure = UINT64_MAX;
    uint64_t sent = 0;
    uint64_t last_delivered = 0;
    std::map<uint64_t, size_t> on_the_way;  // By number, the size of each message that the peer lacks.
    std::deque<bool> receives;              // Whether each has come back, from the oldest that has not.
    uint64_t receives_posted = 0;
    // Threads that dequeue at once know no order between them, but each must see a rising one.
    std::array<uint64_t, kTrafficThreads> last_request{}, last_message{};
    uint64_t write_seed = 0;
    size_t write_size = 0;
    bool read_since_write = false;
    uint64_t peer_word = 0;
    std::optional<DAT_RMR_CONTEXT> rmr_key;
    bool binding = false;
    bool may_flush = false;
    bool ended = false;
  };
  struct End : Traffic {
    Endpoint endpoint;
    DAT_SRQ_HANDLE srq = nullptr;
    DAT_RMR_HANDLE rmr = nullptr;
    Buffer request_slots, receive_slots, window, word;
  };

  End& peer_of(const End& end) { return &end == ends_.data() ? ends_[1] : ends_[0]; }
  void create(End& end);
  size_t burst(Random& random) const;
  Kind choose_kind(End& end, Random& random);
  DAT_RETURN post(End& end, Request& request, Random& random);
  void check_request(End& end, uint64_t serial, DAT_DTO_COMPLETION_STATUS status, int thread);
  void check_success(End& end, Request& request);
  void check_receive(End& end, const Completion& done, int thread, const std::optional<Buffer>& shared);
  void count_failure(DAT_DTO_COMPLETION_STATUS status, bool may_flush);

  Side& side_;
  Tally& tally_;
  const PairShape shape_;
  const bool has_atomics_;
  const Listener listener_;

  std::mutex model_;  // Guards what follows. Held across a post, since another thread may reap it at once.
  std::array<End, 2> ends_;
  bool ending_ = false;
};

}  // namespace redat::test
