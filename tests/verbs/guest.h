// The guest's network, which these tests extend and damage.
#pragma once

#include "tests/support/fixture.h"

#include <cstdlib>

namespace redat::test {

constexpr const char* kAdapter = "redat-verbs-ib0";

inline void run(const std::string& commands, Where where = {}) {
  const std::string script = "set -e; PATH=$PATH:/usr/sbin:/sbin; " + commands;
  if (std::system(script.c_str()) != 0) fail("failed: " + commands, where);
}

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

  Endpoint client;
  Endpoint server;
};

// Introduces two datagram endpoints, and returns the active one's handle for the other.
inline DAT_IB_ADDR_HANDLE introduce(const Endpoint& active, const Listener& listener, const Endpoint& passive,
                                    DAT_IB_ADDR_HANDLE* way_back = nullptr) {
  active.connect(listener);
  passive.accept(expect_event(listener.evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT)
                     .event_data.cr_arrival_event_data.cr_handle);
  const auto handle_of = [](const Endpoint& endpoint) {
    return extension_of(expect_event(endpoint.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)).remote_ah;
  };
  const DAT_IB_ADDR_HANDLE back = handle_of(passive);
  if (way_back != nullptr) *way_back = back;
  return handle_of(active);
}

inline void send_datagram(const Endpoint& from, const Segments& payload, DAT_IB_ADDR_HANDLE to, uint64_t id) {
  OK(dat_ib_post_send_ud(from.handle, payload.count(), payload.data(), &to, cookie(id), Endpoint::kPlain));
}

constexpr size_t kDatagramHeader = 40;

}  // namespace redat::test
