// Memory windows (RMRs): binding, scope and invalidation.
#include <cstring>

#include "tests/api/remote_access.h"

namespace redat::test {
namespace {

constexpr auto kRemotePrivileges = join(DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

class Window : public RemoteAccess {
 protected:
  void SetUp() override {
    if (b.limits.max_rmrs == 0) {
      GIVES(DAT_MODEL_NOT_SUPPORTED, dat_rmr_create(b.pz, &rmr));
      excuse_functions(GetParam(), "rmr");
      excuse_functions(GetParam(), "invalidate");
    }
    SKIP_WITHOUT(b.limits.max_rmrs);
    OK(dat_rmr_create(b.pz, &rmr));
    connect();
  }

  bool has_endpoint_scope() const {
    if (b.provider.rmr_scope_supported == DAT_RMR_SCOPE_ANY) return true;
    excuse_functions(GetParam(), "for_ep");
    excuse_functions(GetParam(), "invalidate");
    return false;
  }

  DAT_RETURN try_bind(const Endpoint& through, const Buffer& range, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_COMPLETION_FLAGS flags = Endpoint::kPlain) {
    const DAT_LMR_TRIPLET triplet = range.local();
    name = range.remote();
    return dat_rmr_bind(rmr, range.lmr, &triplet, privileges, DAT_VA_TYPE_VA, through.handle, cookie(77),
                        flags, &name.rmr_context);
  }

  void expect_bind_event(const Endpoint& through, DAT_DTO_COMPLETION_STATUS status, Where where = {}) const {
    const auto done = expect_event(through.request_evd, DAT_RMR_BIND_COMPLETION_EVENT, where)
                          .event_data.rmr_completion_event_data;
    expect_equal(done.rmr_handle, rmr, "rmr_handle", where);
    expect_equal(done.user_cookie.as_64, 77, "the cookie", where);
    expect_equal(done.status, status, "the status", where);
  }

  void bind(const Buffer& range, DAT_MEM_PRIV_FLAGS privileges = kRemotePrivileges, Where where = {}) {
    require_success(try_bind(server, range, privileges), "dat_rmr_bind", where);
    expect_bind_event(server, DAT_DTO_SUCCESS, where);
  }

  DAT_RMR_PARAM query() const {
    DAT_RMR_PARAM param;
    std::memset(&param, 0xee, sizeof param);
    OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
    return param;
  }

  void send_invalidating(DAT_BOOLEAN invalidate) {
    DAT_LMR_TRIPLET message = a.buffer(8).fill(1).local();
    OK(dat_ep_post_send_with_invalidate(client.handle, 1, &message, cookie(5), Endpoint::kPlain, invalidate,
                                        name.rmr_context));
  }

  DAT_RMR_HANDLE rmr = nullptr;
  DAT_RMR_TRIPLET name{};
  Buffer region = b.buffer(256 * kKiB, kLocalPrivileges);
  Buffer range = region.slice(kKiB, 100 * kKiB);
};

TEST_P(Window, OpensPartOfARegion) {
  bind(range);
  const DAT_RMR_PARAM param = query();
  SAME(param.ia_handle, b.ia);
  SAME(param.pz_handle, b.pz);
  SAME(param.lmr_triplet.virtual_address, range.local().virtual_address);
  SAME(param.lmr_triplet.segment_length, range.size);
  SAME(param.lmr_triplet.lmr_context, range.lmr_context);
  SAME(param.mem_priv, kRemotePrivileges);
  SAME(param.rmr_context, name.rmr_context);
  SAME(param.rmr_scope, DAT_RMR_SCOPE_PZ);
  SAME(param.va_type, DAT_VA_TYPE_VA);
  expect_access(name, range);

  connect();  // Any endpoint of the zone may use it.
  expect_access(name, range);
  ++name.virtual_address;
  expect_denied(name);
}

TEST_P(Window, GrantsOnlyItsOwnPrivileges) {
  bind(range, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  expect_write_denied(name);
  connect();
  bind(range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  expect_read_denied(name);
}

TEST_P(Window, RebindUnbindAndFreeEachKillTheKey) {
  bind(range);
  const DAT_RMR_TRIPLET first = name;
  bind(range);
  HOLDS(name.rmr_context != first.rmr_context);
  expect_access(name, range);
  expect_write_denied(first);

  connect();
  const DAT_RMR_TRIPLET second = name;
  bind(range.first(0));
  expect_write_denied(second);

  connect();
  bind(range);
  OK(dat_rmr_free(rmr));
  expect_write_denied(name);
}

TEST_P(Window, HoldsItsRegionAndZone) {
  const Buffer other = b.buffer(64);
  bind(range);
  GIVES(DAT_INVALID_STATE, dat_lmr_free(region.lmr));
  bind(other);
  OK(dat_lmr_free(region.lmr));
  GIVES(DAT_INVALID_STATE, dat_lmr_free(other.lmr));
  OK(dat_rmr_free(rmr));
  OK(dat_lmr_free(other.lmr));

  DAT_PZ_HANDLE zone = b.zone();
  OK(dat_rmr_create(zone, &rmr));
  GIVES(DAT_INVALID_STATE, dat_pz_free(zone));
}

TEST_P(Window, ItsKeyMayBeSentRightBehindTheBind) {
  client.recv({}, 1);
  OK(try_bind(server, range, kRemotePrivileges, DAT_COMPLETION_SUPPRESS_FLAG));
  server.send({}, 2);
  client.received(1);
  expect_access(name, range);
  server.completed(2);
}

TEST_P(Window, ABindCompletesInItsTurnOrIsFlushed) {
  server.send({}, 1);
  OK(try_bind(server, range, kRemotePrivileges));
  expect_quiet(server.request_evd);
  client.recv({}, 1);
  server.completed(1);
  expect_bind_event(server, DAT_DTO_SUCCESS);

  server.disconnect();
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  OK(try_bind(server, range, kRemotePrivileges));
  expect_bind_event(server, DAT_RMR_BIND_FAILURE);
  expect_denied(name);
}

TEST_P(Window, BadBindsChangeNothing) {
  bind(range);
  const DAT_RMR_TRIPLET bound = name;
  GIVES(DAT_INVALID_STATE, try_bind(b.endpoint(), range, kRemotePrivileges));
  GIVES(DAT_INVALID_PARAMETER,
        try_bind(server, {region.data + 1, region.size, region.lmr, region.lmr_context}, kRemotePrivileges));
  GIVES(DAT_PROTECTION_VIOLATION, try_bind(server, b.buffer(8, kAllPrivileges, b.zone()), kRemotePrivileges));
  GIVES(DAT_PRIVILEGES_VIOLATION,
        try_bind(server, b.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG), DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
  GIVES(DAT_PRIVILEGES_VIOLATION,
        try_bind(server, b.buffer(8, DAT_MEM_PRIV_LOCAL_WRITE_FLAG), DAT_MEM_PRIV_REMOTE_READ_FLAG));
  GIVES(DAT_INVALID_PARAMETER, dat_rmr_create(b.pz, nullptr));
  server.expect_silence();
  expect_access(bound, range);
}

TEST_P(Window, OneForAnEndpointServesThatEndpointAlone) {
  SKIP_WITHOUT(has_endpoint_scope());
  OK(dat_rmr_create_for_ep(b.pz, &rmr));
  SAME(query().rmr_scope, DAT_RMR_SCOPE_EP);
  bind(range);
  expect_access(name, range);
  expect_denied(name);
}

TEST_P(Window, ThePeerInvalidatesItWithASend) {
  SKIP_WITHOUT(has_endpoint_scope());
  OK(dat_rmr_create_for_ep(b.pz, &rmr));
  bind(range);
  const Buffer message = b.buffer(8);
  server.recv(message, 1);
  send_invalidating(DAT_FALSE);
  SAME(server.received(1).operation, DAT_DTO_RECEIVE);
  client.completed(5);
  expect_access(name, range);

  message.clear();
  server.recv(message, 2);
  send_invalidating(DAT_TRUE);
  const Completion received = server.received(2);
  SAME(received.operation, DAT_DTO_RECEIVE_WITH_INVALIDATE);
  SAME(received.rmr_context, name.rmr_context);
  HOLDS(message.holds(1));
  client.completed(5);
  expect_write_denied(name);
}

TEST_P(Window, ThePeerCannotInvalidateARegion) {
  SKIP_WITHOUT(has_endpoint_scope());
  const Buffer kept = b.buffer(64);
  name = kept.remote();
  server.recv(b.buffer(8), 1);
  send_invalidating(DAT_TRUE);
  const bool acknowledged = completion_of(next_event(client.request_evd)).status == DAT_DTO_SUCCESS;
  if (acknowledged && target.is_verbs()) {
    // Soft-RoCE acknowledges the message, and only then fails its receive.
    HOLDS(completion_of(next_event(server.recv_evd)).status != DAT_DTO_SUCCESS);
    server.expect(DAT_CONNECTION_EVENT_BROKEN);
    client.expect_final();
  } else {
    HOLDS(!acknowledged);
    client.expect(DAT_CONNECTION_EVENT_BROKEN);
  }
  connect();
  expect_access(name, kept);
}

TEST_P(Window, AReadCanLandInAWindowOrARegion) {
  const Buffer source = a.buffer(range.size).fill(1);
  const DAT_RMR_TRIPLET from = source.remote();
  const auto read_into = [&](DAT_RMR_TRIPLET into) {
    return dat_ep_post_rdma_read_to_rmr(server.handle, &into, cookie(3), &from, Endpoint::kPlain);
  };
  bind(range);
  require_success(read_into(name), "dat_ep_post_rdma_read_to_rmr");
  SAME(server.completed(3).operation, DAT_DTO_RDMA_READ);
  HOLDS(range.holds(1));

  const Buffer plain = b.buffer(range.size);
  OK(read_into(plain.remote()));
  server.completed(3);
  HOLDS(plain.holds(1));

  ++name.virtual_address;
  GIVES(DAT_INVALID_PARAMETER, read_into(name));
  bind(range, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  GIVES(DAT_PRIVILEGES_VIOLATION, read_into(name));
}

ON_EVERY_ADAPTER(Window);

}  // namespace
}  // namespace redat::test
