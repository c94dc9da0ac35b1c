// A view of an endpoint and its EVDs. The try_ calls return the library's answer; the others require success.
#pragma once

#include "tests/support/buffer.h"
#include "tests/support/events.h"

#include <string_view>

namespace redat::test {

// What comes before the payload in a datagram's receive buffer.
constexpr size_t kRoutingHeader = 40;

// Where to connect. Plain data, so that it can be sent to another process.
struct Contact {
  sockaddr_in6 address{};  // Room for either family.
  DAT_CONN_QUAL qualifier = 0;

  sockaddr* socket_address() const {
    return reinterpret_cast<sockaddr*>(const_cast<sockaddr_in6*>(&address));
  }
};

struct Listener : Contact {
  DAT_PSP_HANDLE handle = nullptr;
  DAT_EVD_HANDLE evd = nullptr;
};

struct Endpoint {
  using Flags = DAT_COMPLETION_FLAGS;
  static constexpr Flags kPlain = DAT_COMPLETION_DEFAULT_FLAG;

  DAT_EP_HANDLE handle = nullptr;
  DAT_EVD_HANDLE recv_evd = nullptr;
  DAT_EVD_HANDLE request_evd = nullptr;
  DAT_EVD_HANDLE connect_evd = nullptr;
  int network = -1;  // As in Place.

  DAT_RETURN try_connect(const Contact& to, std::string_view data = {},
                         DAT_TIMEOUT timeout = microseconds(kPatience)) const;
  DAT_RETURN try_accept(DAT_CR_HANDLE request, std::string_view data = {}) const;
  DAT_RETURN try_send(const Segments& from, uint64_t id, Flags flags = kPlain) const;
  DAT_RETURN try_recv(const Segments& into, uint64_t id, Flags flags = kPlain) const;
  DAT_RETURN try_write(const Segments& from, DAT_RMR_TRIPLET to, uint64_t id, Flags flags = kPlain) const;
  DAT_RETURN try_read(const Segments& into, DAT_RMR_TRIPLET from, uint64_t id, Flags flags = kPlain) const;
  DAT_RETURN try_send_datagram(const Segments& from, DAT_IB_ADDR_HANDLE to, uint64_t id) const;

  void connect(const Contact& to, std::string_view data = {}, Where where = {}) const;
  void accept(DAT_CR_HANDLE request, std::string_view data = {}, Where where = {}) const;
  void disconnect(DAT_CLOSE_FLAGS how = DAT_CLOSE_ABRUPT_FLAG, Where where = {}) const;
  void send(const Segments& from, uint64_t id, Flags flags = kPlain, Where where = {}) const;
  void recv(const Segments& into, uint64_t id, Flags flags = kPlain, Where where = {}) const;
  void write(const Segments& from, DAT_RMR_TRIPLET to, uint64_t id, Flags flags = kPlain,
             Where where = {}) const;
  void read(const Segments& into, DAT_RMR_TRIPLET from, uint64_t id, Flags flags = kPlain,
            Where where = {}) const;
  void send_datagram(const Segments& from, DAT_IB_ADDR_HANDLE to, uint64_t id, Where where = {}) const;

  // Each waits for the next event of its stream, which must be this endpoint's and as described.
  DAT_CONNECTION_EVENT_DATA expect(DAT_EVENT_NUMBER number, Where where = {}) const;
  void expect_final(Where where = {}) const;
  Completion completed(uint64_t id, Where where = {}) const;
  Completion received(uint64_t id, Where where = {}) const;
  // After a pause, none of the three EVDs holds an event.
  void expect_silence(Where where = {}) const;

  DAT_EP_STATE state() const;
  DAT_EP_PARAM query() const;
};

// Connects the two through the listener, and takes both ESTABLISHED events.
void establish(const Endpoint& active, const Listener& listener, const Endpoint& passive, Where where = {});

// Waits for the event that ends a connect, whose request may or may not reach the listener and `answer`.
DAT_EVENT await_outcome(const Endpoint& active, const Listener& listener,
                        const std::function<void(DAT_CR_HANDLE)>& answer, Where where = {});

// True if the private data is the expected bytes followed by nothing but zeros, which is how verbs pads it.
bool carries(const void* data, DAT_COUNT size, std::string_view expected);

}  // namespace redat::test
