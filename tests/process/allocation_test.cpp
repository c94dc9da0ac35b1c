// Makes each of the library's allocations fail in turn, on whichever thread it happens, during a whole
// session.
#include "tests/support/fixture.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "tests/support/usage.h"

namespace redat::test {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

// While one lives, `count` allocations fail after the first `granted`.
class Shortage {
 public:
  Shortage(long granted, long count) {
    count_.store(count, relaxed);
    next_.store(-granted, relaxed);
  }
  Shortage(const Shortage&) = delete;
  ~Shortage() { end(); }

  static void end() { count_.store(0, relaxed); }
  static bool has_begun() { return next_.load(relaxed) > 0; }
  static bool refuses_next() {
    const long index = next_.fetch_add(1, relaxed);
    return index >= 0 && index < count_.load(relaxed);
  }

 private:
  static inline std::atomic<long> next_ = 0;
  static inline std::atomic<long> count_ = 0;
};

// Ends a session early, and rightly.
struct Refused {};

void or_refused(DAT_RETURN result, Where where = {}) {
  if (DAT_GET_TYPE(result) == DAT_INSUFFICIENT_RESOURCES) throw Refused();
  require_success(result, "a call", where);
}

// The objects are made before the shortage, so that what fails is the handshake, a transfer or the ending.
class Conversation {
 public:
  explicit Conversation(const Target& target) : near_(target.near), far_(target.far) {}

  bool run() {
    if (!connect()) return false;
    const bool intact = transfer();
    OK(dat_ep_disconnect(client_.handle, DAT_CLOSE_GRACEFUL_FLAG));
    client_.expect_final();
    server_.expect_final();
    return intact;
  }

  void expect_nothing_more() const {
    for (const Endpoint& end : {client_, server_}) {
      for (DAT_EVD_HANDLE evd : {end.recv_evd, end.request_evd}) expect_empty(evd);
    }
  }

 private:
  static constexpr size_t kLarge = 3 * kMiB;

  // There is no deadline to hide a lost answer behind.
  bool connect() const {
    or_refused(client_.try_connect(listener_, "request", DAT_TIMEOUT_INFINITE));
    bool accepted = false;
    const DAT_EVENT outcome = await_outcome(client_, listener_, [&](DAT_CR_HANDLE request) {
      or_refused(server_.try_accept(request, "answer"));
      accepted = true;
    });
    const bool client_is_up = outcome.event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
    const bool server_is_up =
        accepted && next_event(server_.connect_evd).event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
    if (client_is_up != server_is_up) (client_is_up ? client_ : server_).expect_final();
    return client_is_up && server_is_up;
  }

  // A post that is refused never completes, and any other does so once.
  bool transfer() const {
    const auto taken = [](DAT_RETURN result) {
      if (DAT_GET_TYPE(result) == DAT_INSUFFICIENT_RESOURCES) return false;
      OK(result);
      return true;
    };
    bool intact = true;
    for (const size_t size : {size_t{100}, kLarge}) {
      const Buffer message = far_memory_.first(size);
      const Buffer written = far_memory_.slice(kLarge, size);
      const Buffer copy = copy_.first(size);
      uint64_t posted = 0;
      posted += taken(client_.try_write(source_.first(size), written.remote(), posted));
      posted += taken(client_.try_read(copy, written.remote(), posted));
      const bool sent = taken(client_.try_send(source_.first(size), posted));
      posted += sent;
      if (sent) server_.recv(message, 0);
      const bool received = sent && expect_returned(server_.recv_evd, 0, 1) == 1;
      REQUIRE(!received || message.holds(1));
      const bool completed = expect_returned(client_.request_evd, 0, posted) == 3;
      REQUIRE(!completed || (received && copy.holds(1)));
      intact &= completed;
    }
    return intact;
  }

  Side near_;
  Side far_;
  Listener listener_ = far_.listen();
  Endpoint client_ = near_.endpoint();
  Endpoint server_ = far_.endpoint();
  Buffer source_ = near_.buffer(kLarge).fill(1);
  Buffer copy_ = near_.buffer(kLarge);
  Buffer far_memory_ = far_.buffer(2 * kLarge);
};

// A handshake that is rejected, one that is accepted, and a datagram each way.
class DatagramConversation {
 public:
  explicit DatagramConversation(const Target& target) : near_(target.near), far_(target.far) {}

  bool run() {
    if (!be_rejected()) return false;
    or_refused(client_.try_connect(listener_, "request", DAT_TIMEOUT_INFINITE));
    std::string_view answer;
    const DAT_EVENT outcome =
        await_outcome(client_, listener_, [&](DAT_CR_HANDLE request) { answer = accept(request); });
    const DAT_EVENT passive = answer.empty() ? DAT_EVENT{} : next_event(server_.connect_evd);
    REQUIRE(answer.empty() || is(passive, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, "request"));
    if (has_failed(outcome)) return false;
    REQUIRE(is(outcome, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, answer));
    pass(client_, near_memory_, extension_of(outcome).remote_ah, server_, far_memory_);
    pass(server_, far_memory_, extension_of(passive).remote_ah, client_, near_memory_);
    return true;
  }

  void expect_nothing_more() const {
    for (const Endpoint& end : {client_, server_}) {
      for (DAT_EVD_HANDLE evd : {end.recv_evd, end.request_evd, end.connect_evd}) expect_empty(evd);
    }
  }

 private:
  static constexpr size_t kPayload = 100;

  static bool is(const DAT_EVENT& event, int number, std::string_view data) {
    const DAT_CONNECTION_EVENT_DATA& connection = event.event_data.connect_event_data;
    return static_cast<int>(event.event_number) == number &&
           carries(connection.private_data, connection.private_data_size, data);
  }

  bool has_failed(const DAT_EVENT& outcome) const {
    if (!is(outcome, DAT_IB_UD_CONNECTION_ERROR_EVENT, {})) return false;
    require(client_.state() == DAT_EP_STATE_UNCONNECTED, "a failed handshake connects nothing");
    return true;
  }

  bool be_rejected() const {
    char reason[] = "not yet";
    or_refused(client_.try_connect(listener_, "early", DAT_TIMEOUT_INFINITE));
    const DAT_EVENT outcome = await_outcome(client_, listener_, [&](DAT_CR_HANDLE request) {
      or_refused(dat_cr_reject(request, sizeof reason, reason));
    });
    if (has_failed(outcome)) return false;
    REQUIRE(is(outcome, DAT_IB_UD_CONNECTION_REJECT_EVENT, reason));
    return true;
  }

  // Returns what the peer must hear. An accept that is refused has told it nothing, and can be made again.
  std::string_view accept(DAT_CR_HANDLE request) const {
    try {
      or_refused(server_.try_accept(request, "answer"));
      return "answer";
    } catch (const Refused&) {
      Shortage::end();
      require(server_.state() == DAT_EP_STATE_UNCONNECTED, "a refused accept connects nothing");
      server_.accept(request, "second answer");
      return "second answer";
    }
  }

  static void pass(const Endpoint& from, const Buffer& source, DAT_IB_ADDR_HANDLE route, const Endpoint& to,
                   const Buffer& sink) {
    sink.clear();
    to.recv(sink, 1);
    from.send_datagram(source.first(kPayload).fill(1), route, 2);
    from.completed(2);
    to.received(1);
    REQUIRE(sink.from(kRoutingHeader).holds(1));
  }

  Side near_;
  Side far_;
  Listener listener_ = far_.listen();
  Endpoint client_ = near_.endpoint({.service = kDatagram});
  Endpoint server_ = far_.endpoint({.service = kDatagram});
  Buffer near_memory_ = near_.buffer(kRoutingHeader + kPayload);
  Buffer far_memory_ = far_.buffer(kRoutingHeader + kPayload);
};

void make_one_of_each(const Place& place) {
  try {
    Side side(place);
    DAT_CNO_HANDLE cno = side.cno();
    OK(dat_evd_resize(side.evd(DAT_EVD_SOFTWARE_FLAG, 4, cno), 64));
    side.buffer(64);
    side.listen();
    side.endpoint();
    if (side.provider.srq_supported) side.endpoint({.srq = side.srq(4)});
    if (DAT_RMR_HANDLE rmr = nullptr; side.limits.max_rmrs > 0) OK(dat_rmr_create(side.pz, &rmr));
  } catch (const std::runtime_error& failure) {
    if (std::strstr(failure.what(), "DAT_INSUFFICIENT_RESOURCES") == nullptr) throw;
    throw Refused();
  }
}

class Allocation : public OnTarget {
 protected:
  // Calls attempt(granted, count), which returns whether the shortage began, until it comes too late.
  static void sweep(const std::function<bool(long, long)>& attempt) {
    attempt(LONG_MAX, 0);
    const size_t descriptors = Holdings::now().descriptors;
    for (const long count : {1L, LONG_MAX}) {
      for (long granted = 0;; ++granted) {
        try {
          if (attempt(granted, count)) continue;
        } catch (const std::runtime_error& failure) {
          fail(std::to_string(count) + " failing after " + std::to_string(granted) + ": " + failure.what());
        }
        require(granted > 0, "the shortage had an effect");
        break;
      }
    }
    SAME(Holdings::now().descriptors, descriptors);
  }

  template <typename Script>
  void sweep_over() const {
    sweep([&](long granted, long count) {
      Script conversation(target);
      const Shortage shortage(granted, count);
      try {
        REQUIRE(conversation.run() || Shortage::has_begun());
      } catch (const Refused&) {
        REQUIRE(Shortage::has_begun());
      }
      conversation.expect_nothing_more();
      return Shortage::has_begun();
    });
  }
};

TEST_P(Allocation, FailsWhileObjectsAreMade) {
  sweep([&](long granted, long count) {
    const Shortage shortage(granted, count);
    try {
      make_one_of_each(target.far);
    } catch (const Refused&) {
      REQUIRE(Shortage::has_begun());
    }
    return Shortage::has_begun();
  });
}

TEST_P(Allocation, FailsDuringAConnection) { sweep_over<Conversation>(); }
TEST_P(Allocation, FailsBetweenDatagramEndpoints) { sweep_over<DatagramConversation>(); }

ON_EVERY_ADAPTER(Allocation);

bool is_in_redat(void* code) {
  dl_find_object found{};
  if (_dl_find_object(code, &found) != 0) return false;
  const char* path = found.dlfo_link_map->l_name;
  return std::strstr(path, "/libredat.so") != nullptr || std::strstr(path, "/libdat2.so") != nullptr;
}

void* allocate_for(void* caller, size_t size) {
  void* memory = is_in_redat(caller) && Shortage::refuses_next() ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace
}  // namespace redat::test

// These replace the C++ run-time's in the libraries too.
void* operator new(size_t size) { return redat::test::allocate_for(__builtin_return_address(0), size); }
void* operator new[](size_t size) { return redat::test::allocate_for(__builtin_return_address(0), size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t) noexcept { std::free(memory); }
