// The guest's network, which these tests extend and damage.
#pragma once

#include "tests/support/fixture.h"

#include <cstdlib>

namespace redat::test {

constexpr const char* kAdapter = "redat-verbs-ib0";

class InGuest : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("REDAT_TEST_GUEST") == nullptr) GTEST_SKIP() << "needs scripts/rxe-guest --guest";
  }
};

// Two endpoints, connected.
struct Pair {
  Pair(const Side& a, const Side& b, const EndpointOptions& options = {}, Where where = {})
      : client(a.endpoint(options)), server(b.endpoint(options)) {
    establish(client, b.listen(), server, where);
  }
  // Not yet connected.
  Pair(const Endpoint& active, const Endpoint& passive) : client(active), server(passive) {}

  Endpoint client;
  Endpoint server;
};

// Introduces two datagram endpoints, and returns the active one's handle for the other.
inline DAT_IB_ADDR_HANDLE introduce(const Endpoint& active, const Listener& listener, const Endpoint& passive,
                                    DAT_IB_ADDR_HANDLE* way_back = nullptr) {
  active.connect(listener);
  passive.accept(expect_datagram_request(listener.evd));
  const auto handle_of = [](const Endpoint& endpoint) {
    return extension_of(expect_event(endpoint.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)).remote_ah;
  };
  const DAT_IB_ADDR_HANDLE back = handle_of(passive);
  if (way_back != nullptr) *way_back = back;
  return handle_of(active);
}

}  // namespace redat::test
