// Handles are safe: null, wrong-type and freed ones are refused by every call.
#include "tests/support/fixture.h"

#include <map>
#include <unordered_set>

namespace redat::test {
namespace {

using Objects = std::map<DAT_HANDLE_TYPE, DAT_HANDLE>;

class Handles : public TwoSides {
 protected:
  // One object of each type on side b.
  Objects make_objects() {
    const Listener service = b.listen();
    a.endpoint().connect(service);
    Objects made{{DAT_HANDLE_TYPE_IA, b.ia},
                 {DAT_HANDLE_TYPE_PZ, b.zone()},
                 {DAT_HANDLE_TYPE_EVD, b.evd(DAT_EVD_SOFTWARE_FLAG)},
                 {DAT_HANDLE_TYPE_CNO, b.cno()},
                 {DAT_HANDLE_TYPE_LMR, b.buffer(8).lmr},
                 {DAT_HANDLE_TYPE_EP, b.endpoint().handle},
                 {DAT_HANDLE_TYPE_PSP, service.handle},
                 {DAT_HANDLE_TYPE_CR, expect_request(service.evd)}};
    OK(dat_rsp_create(b.ia, b.vacant().qualifier, b.endpoint().handle, service.evd,
                      &made[DAT_HANDLE_TYPE_RSP]));
    Contact common = b.vacant();
    common.address.sin6_port = htons(common.qualifier);
    DAT_COMM comm{common.address.sin6_family, SOCK_STREAM, 0};
    OK(dat_csp_create(b.ia, &comm, common.socket_address(), service.evd, &made[DAT_HANDLE_TYPE_CSP]));
    if (b.provider.srq_supported) made[DAT_HANDLE_TYPE_SRQ] = b.srq(4);
    if (b.limits.max_rmrs > 0) OK(dat_rmr_create(b.pz, &made[DAT_HANDLE_TYPE_RMR]));
    return made;
  }

  static DAT_RETURN release(DAT_HANDLE_TYPE type, DAT_HANDLE handle) {
    switch (type) {
      case DAT_HANDLE_TYPE_CR:
        return dat_cr_reject(handle, 0, nullptr);
      case DAT_HANDLE_TYPE_IA:
        return dat_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
      default:
        const std::map<DAT_HANDLE_TYPE, DAT_RETURN (*)(DAT_HANDLE)> calls{
            {DAT_HANDLE_TYPE_EP, dat_ep_free},   {DAT_HANDLE_TYPE_EVD, dat_evd_free},
            {DAT_HANDLE_TYPE_LMR, dat_lmr_free}, {DAT_HANDLE_TYPE_PSP, dat_psp_free},
            {DAT_HANDLE_TYPE_PZ, dat_pz_free},   {DAT_HANDLE_TYPE_RMR, dat_rmr_free},
            {DAT_HANDLE_TYPE_RSP, dat_rsp_free}, {DAT_HANDLE_TYPE_CNO, dat_cno_free},
            {DAT_HANDLE_TYPE_SRQ, dat_srq_free}, {DAT_HANDLE_TYPE_CSP, dat_csp_free}};
        return calls.at(type)(handle);
    }
  }

  // Passes `bad` as the first argument of every call that wants a handle of this type. The others are sound.
  void expect_refused_as(DAT_HANDLE_TYPE type, DAT_HANDLE bad) {
    SCOPED_TRACE("as handle type " + std::to_string(type));
    GIVES(DAT_INVALID_HANDLE, release(type, bad));
    union {
      DAT_EVENT event;
      DAT_EP_PARAM ep;
      DAT_EVD_PARAM evd;
      DAT_CNO_PARAM cno;
      DAT_CR_PARAM cr;
      DAT_LMR_PARAM lmr;
      DAT_RMR_PARAM rmr;
      DAT_PZ_PARAM pz;
      DAT_PSP_PARAM psp;
      DAT_RSP_PARAM rsp;
      DAT_CSP_PARAM csp;
      DAT_SRQ_PARAM srq;
    } out{};
    DAT_HANDLE made = nullptr;
    DAT_COUNT count = 0;
    DAT_LMR_TRIPLET local = memory_.local();
    const DAT_RMR_TRIPLET remote = memory_.remote();
    const Endpoint endpoint{bad};
#define REFUSED(call) GIVES(DAT_INVALID_HANDLE, call)
    switch (type) {
      case DAT_HANDLE_TYPE_IA: {
        DAT_CONN_QUAL qualifier = 0;
        DAT_COMM comm{AF_INET, SOCK_STREAM, 0};
        DAT_SRQ_ATTR srq{4, 1, 0};
        const DAT_EP_ATTR attributes = EndpointOptions{}.attributes();
        REFUSED(dat_ia_query(bad, &made, 0, nullptr, 0, nullptr));
        REFUSED(dat_pz_create(bad, &made));
        REFUSED(dat_evd_create(bad, 4, nullptr, DAT_EVD_DTO_FLAG, &made));
        REFUSED(dat_cno_create(bad, {}, &made));
        REFUSED(dat_cno_fd_create(bad, &count, &made));
        REFUSED(dat_ep_create(bad, b.pz, nullptr, nullptr, nullptr, nullptr, &made));
        REFUSED(dat_ep_create_with_srq(bad, b.pz, nullptr, nullptr, nullptr, nullptr, &attributes, &made));
        REFUSED(dat_psp_create(bad, listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &made));
        REFUSED(dat_psp_create_any(bad, &qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &made));
        REFUSED(dat_rsp_create(bad, listener.qualifier, server.handle, listener.evd, &made));
        REFUSED(dat_csp_create(bad, &comm, listener.socket_address(), listener.evd, &made));
        REFUSED(dat_srq_create(bad, b.pz, &srq, &made));
        REFUSED(dat_lmr_create(bad, DAT_MEM_TYPE_VIRTUAL, {memory_.data}, 8, b.pz, kAllPrivileges,
                               DAT_VA_TYPE_VA, &made, nullptr, nullptr, nullptr, nullptr));
        REFUSED(dat_lmr_sync_rdma_read(bad, &local, 1));
        REFUSED(dat_lmr_sync_rdma_write(bad, &local, 1));
        break;
      }
      case DAT_HANDLE_TYPE_EP: {
        DAT_EP_STATE state{};
        DAT_BOOLEAN idle{};
        REFUSED(dat_ep_query(bad, DAT_EP_FIELD_ALL, &out.ep));
        REFUSED(dat_ep_modify(bad, DAT_EP_FIELD_RECV_EVD_HANDLE, &out.ep));
        REFUSED(dat_ep_get_status(bad, &state, &idle, &idle));
        REFUSED(endpoint.try_connect(listener));
        REFUSED(dat_ep_dup_connect(bad, server.handle, 1000, 0, nullptr, DAT_QOS_BEST_EFFORT));
        REFUSED(dat_ep_common_connect(bad, listener.socket_address(), 1000, 0, nullptr));
        REFUSED(dat_ep_disconnect(bad, DAT_CLOSE_ABRUPT_FLAG));
        REFUSED(dat_ep_reset(bad));
        REFUSED(endpoint.try_send(memory_, 0));
        REFUSED(endpoint.try_recv(memory_, 0));
        REFUSED(endpoint.try_write(memory_, remote, 0));
        REFUSED(endpoint.try_read(memory_, remote, 0));
        REFUSED(dat_ep_post_send_with_invalidate(bad, 1, &local, {}, Endpoint::kPlain, DAT_FALSE, 0));
        REFUSED(dat_ep_post_rdma_read_to_rmr(bad, &remote, {}, &remote, Endpoint::kPlain));
        REFUSED(dat_ep_recv_query(bad, &count, &count));
        REFUSED(dat_ep_set_watermark(bad, 1, 2));
        REFUSED(dat_ib_post_fetch_and_add(bad, 1, &local, cookie(0), &remote, Endpoint::kPlain));
        break;
      }
      case DAT_HANDLE_TYPE_EVD:
        REFUSED(dat_evd_query(bad, DAT_EVD_FIELD_ALL, &out.evd));
        REFUSED(dat_evd_dequeue(bad, &out.event));
        REFUSED(dat_evd_wait(bad, 0, 1, &out.event, &count));
        REFUSED(try_post_software_event(bad, 0));
        REFUSED(dat_evd_resize(bad, 8));
        REFUSED(dat_evd_modify_cno(bad, nullptr));
        REFUSED(dat_evd_enable(bad));
        REFUSED(dat_evd_disable(bad));
        REFUSED(dat_evd_set_unwaitable(bad));
        REFUSED(dat_evd_clear_unwaitable(bad));
        break;
      case DAT_HANDLE_TYPE_CNO:
        REFUSED(dat_cno_query(bad, DAT_CNO_FIELD_ALL, &out.cno));
        REFUSED(dat_cno_modify_agent(bad, {}));
        REFUSED(dat_cno_wait(bad, 0, &made));
        REFUSED(dat_cno_trigger(bad, &made));
        break;
      case DAT_HANDLE_TYPE_CR:
        REFUSED(dat_cr_query(bad, DAT_CR_FIELD_ALL, &out.cr));
        REFUSED(server.try_accept(bad));
        REFUSED(dat_cr_handoff(bad, listener.qualifier));
        break;
      case DAT_HANDLE_TYPE_LMR:
        REFUSED(dat_lmr_query(bad, DAT_LMR_FIELD_ALL, &out.lmr));
        break;
      case DAT_HANDLE_TYPE_RMR:
        REFUSED(dat_rmr_query(bad, DAT_RMR_FIELD_ALL, &out.rmr));
        REFUSED(dat_rmr_bind(bad, memory_.lmr, &local, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
                             server.handle, {}, Endpoint::kPlain, &out.rmr.rmr_context));
        break;
      case DAT_HANDLE_TYPE_PZ:
        REFUSED(dat_pz_query(bad, DAT_PZ_FIELD_ALL, &out.pz));
        REFUSED(dat_rmr_create(bad, &made));
        REFUSED(dat_rmr_create_for_ep(bad, &made));
        break;
      case DAT_HANDLE_TYPE_PSP:
        REFUSED(dat_psp_query(bad, DAT_PSP_FIELD_ALL, &out.psp));
        break;
      case DAT_HANDLE_TYPE_RSP:
        REFUSED(dat_rsp_query(bad, DAT_RSP_FIELD_ALL, &out.rsp));
        break;
      case DAT_HANDLE_TYPE_CSP:
        REFUSED(dat_csp_query(bad, DAT_CSP_FIELD_ALL, &out.csp));
        break;
      default:
        REFUSED(dat_srq_query(bad, DAT_SRQ_FIELD_ALL, &out.srq));
        REFUSED(dat_srq_post_recv(bad, 1, &local, {}));
        REFUSED(dat_srq_resize(bad, 8));
        REFUSED(dat_srq_set_lw(bad, 1));
    }
    SAME(made, nullptr);
  }

  static void expect_refused_as_any(DAT_HANDLE bad) {
    DAT_HANDLE_TYPE type{};
    DAT_CONTEXT context{};
    REFUSED(dat_get_handle_type(bad, &type));
    REFUSED(dat_set_consumer_context(bad, context));
    REFUSED(dat_get_consumer_context(bad, &context));
  }

  void SetUp() override { create(); }

 private:
  Buffer memory_ = b.buffer(8);
};

TEST_P(Handles, HaveATypeAndAContext) {
  const Objects objects = make_objects();
  for (const auto& [type, handle] : objects) {
    DAT_HANDLE_TYPE reported{};
    OK(dat_get_handle_type(handle, &reported));
    SAME(reported, type);
    DAT_CONTEXT context = cookie(1);
    OK(dat_get_consumer_context(handle, &context));
    SAME(context.as_64, 0);
    OK(dat_set_consumer_context(handle, cookie(~uint64_t{type})));
    GIVES(DAT_INVALID_PARAMETER, dat_get_handle_type(handle, nullptr));
    GIVES(DAT_INVALID_PARAMETER, dat_get_consumer_context(handle, nullptr));
  }
  for (const auto& [type, handle] : objects) {
    DAT_CONTEXT context{};
    OK(dat_get_consumer_context(handle, &context));
    SAME(context.as_64, ~uint64_t{type});
  }
}

TEST_P(Handles, NullIsRefused) {
  for (int type = DAT_HANDLE_TYPE_CR; type <= DAT_HANDLE_TYPE_CSP; ++type) {
    expect_refused_as(static_cast<DAT_HANDLE_TYPE>(type), nullptr);
  }
  expect_refused_as_any(nullptr);
}

TEST_P(Handles, WrongTypeIsRefused) {
  const Objects objects = make_objects();
  for (const auto& [type, handle] : objects) {
    SCOPED_TRACE("a handle of type " + std::to_string(type));
    for (const auto& wanted : objects) {
      if (wanted.first != type) expect_refused_as(wanted.first, handle);
    }
  }
}

TEST_P(Handles, FreedIsRefusedAfterOthersAreMade) {
  Objects freed = make_objects();
  freed.erase(DAT_HANDLE_TYPE_IA);
  for (const auto& [type, handle] : freed) OK(release(type, handle));
  freed[DAT_HANDLE_TYPE_IA] = Side(target.far).ia;
  const Side successor(target.far);
  make_objects();
  for (const auto& [type, handle] : freed) {
    expect_refused_as(type, handle);
    expect_refused_as_any(handle);
  }
}

TEST_P(Handles, DieWithTheirAdapter) {
  Objects objects = make_objects();
  b.close();
  for (const auto& [type, handle] : objects) expect_refused_as(type, handle);
}

TEST_P(Handles, BadOnesAmongLaterArgumentsAreRefused) {
  DAT_PZ_HANDLE freed = b.zone();
  OK(dat_pz_free(freed));
  a.endpoint().connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  DAT_HANDLE made = nullptr;
  // Objects of another adapter are as bad as freed ones.
  for (DAT_HANDLE bad : {freed, listener.handle, a.pz, client.handle, client.recv_evd, a.cno()}) {
    Buffer buffer{b.allocate(8), 8};
    REFUSED(b.try_register(buffer, kAllPrivileges, bad));
    REFUSED(dat_ep_create(b.ia, bad, nullptr, nullptr, nullptr, nullptr, &made));
    REFUSED(dat_ep_create(b.ia, b.pz, bad, nullptr, nullptr, nullptr, &made));
    REFUSED(dat_ep_create(b.ia, b.pz, nullptr, bad, nullptr, nullptr, &made));
    REFUSED(dat_ep_create(b.ia, b.pz, nullptr, nullptr, bad, nullptr, &made));
    REFUSED(dat_evd_create(b.ia, 4, bad, DAT_EVD_DTO_FLAG, &made));
    REFUSED(dat_evd_modify_cno(server.recv_evd, bad));
    REFUSED(dat_psp_create(b.ia, listener.qualifier + 1, bad, DAT_PSP_CONSUMER_FLAG, &made));
    REFUSED(dat_rsp_create(b.ia, listener.qualifier + 1, bad, listener.evd, &made));
    REFUSED(dat_cr_accept(request, bad, 0, nullptr));
  }
  SAME(made, nullptr);
  server.accept(request);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_P(Handles, AreNotReusedSoon) {
  std::unordered_set<DAT_HANDLE> seen(1 << 17);
  for (int i = 0; i <= 65536; ++i) {
    DAT_CNO_HANDLE cno = a.cno();
    REQUIRE(seen.insert(cno).second);
    OK(dat_cno_free(cno));
  }
}

ON_EVERY_ADAPTER(Handles);

}  // namespace
}  // namespace redat::test
