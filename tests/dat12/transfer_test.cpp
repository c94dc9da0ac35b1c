// Moving data, and waiting for it.
#include <future>

#include "tests/dat12/fixture.h"

namespace redat::test12 {
namespace {

using Transfer = TwoSides;

TEST_F(Transfer, SendsGatherAndScatter) {
  connect();
  DAT_LMR_TRIPLET into[] = {b.local(0, 7), b.local(100, 70000)};
  DAT_LMR_TRIPLET from[] = {a.local(0, 10), a.local(10, 69000)};
  OK(dat_ep_post_recv(b.ep, 2, into, cookie(1), kPlain));
  OK(dat_ep_post_recv(b.ep, 0, nullptr, cookie(2), kPlain));
  OK(dat_ep_post_send(a.ep, 2, from, cookie(3), DAT_COMPLETION_SUPPRESS_FLAG));
  OK(dat_ep_post_send(a.ep, 0, nullptr, cookie(4), kPlain));
  SAME(expect_done(b.receives, 1), 69010);
  SAME(expect_done(b.receives, 2), 0);
  expect_done(a.requests, 4);
  SAME(memcmp(&b.memory[0], &a.memory[0], 7), 0);
  SAME(memcmp(&b.memory[100], &a.memory[7], 69003), 0);
}

TEST_F(Transfer, RdmaWritesAndReads) {
  connect();
  DAT_LMR_TRIPLET from = a.local(0, 5000), back = a.local(8000, 5000);
  const DAT_RMR_TRIPLET target = b.remote(64, 5000);
  OK(dat_lmr_sync_rdma_read(a.ia, &from, 1));
  OK(dat_ep_post_rdma_write(a.ep, 1, &from, cookie(1), &target, kPlain));
  OK(dat_ep_post_rdma_read(a.ep, 1, &back, cookie(2), &target, kPlain));
  expect_done(a.requests, 1);
  SAME(expect_done(a.requests, 2), 5000);
  std::vector<DAT_LMR_TRIPLET> many(600, b.local(64, 5000));
  OK(dat_lmr_sync_rdma_write(b.ia, many.data(), many.size()));
  many.back() = b.local(1, b.memory.size());
  SAME(dat_lmr_sync_rdma_write(b.ia, many.data(), many.size()),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  SAME(memcmp(&b.memory[64], &a.memory[0], 5000), 0);
  SAME(memcmp(&a.memory[8000], &a.memory[0], 5000), 0);
}

TEST_F(Transfer, WhatDoesNotFitIsRefused) {
  connect();
  constexpr DAT_VLEN kTooLong = (DAT_VLEN{1} << 32) + 8;
  DAT_LMR_TRIPLET segments[] = {a.local(0, 8), a.local(0, kTooLong)};
  const DAT_RMR_TRIPLET target = b.remote(0, 16), long_target = b.remote(0, kTooLong);
  const DAT_RETURN too_long = failure(DAT_LENGTH_ERROR);
  SAME(dat_ep_post_send(a.ep, 2, segments, cookie(0), kPlain), too_long);
  SAME(dat_ep_post_recv(a.ep, 1, segments + 1, cookie(0), kPlain), too_long);
  SAME(dat_ep_post_rdma_write(a.ep, 2, segments, cookie(0), &target, kPlain), too_long);
  SAME(dat_ep_post_rdma_read(a.ep, 1, segments, cookie(0), &long_target, kPlain), too_long);
  SAME(dat_lmr_sync_rdma_read(a.ia, segments, 2), too_long);
  SAME(dat_ep_post_rdma_read(a.ep, 1, segments, cookie(0), nullptr, kPlain),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));
  std::vector<DAT_LMR_TRIPLET> many(1000, segments[0]);
  for (const DAT_COUNT count : {-1, 256, 1000})
    EXPECT_NE(dat_ep_post_send(a.ep, count, many.data(), cookie(0), kPlain), DAT_SUCCESS);
  SAME(DAT_GET_TYPE(dat_ep_post_send(a.ep, 1, nullptr, cookie(0), kPlain)), DAT_INVALID_PARAMETER);
  Fenced<DAT_EVENT> event;
  SAME(dat_evd_dequeue(a.requests, event.get()), DAT_QUEUE_EMPTY);
}

TEST_F(Transfer, AnRmrIsBoundByTheContextAlone) {
  connect();
  DAT_RMR_HANDLE rmr = nullptr;
  DAT_RMR_CONTEXT context = 0;
  OK(dat_rmr_create(b.pz, &rmr));
  const auto bind = [&](DAT_LMR_TRIPLET range, DAT_RMR_CONTEXT* out) {
    return dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, b.ep, cookie(7), kPlain, out);
  };
  const DAT_LMR_TRIPLET range = b.local(4096, 100);
  SAME(bind({b.lmr_context + 1, 0, b.address, 100}, &context),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  SAME(bind(range, nullptr), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG7));
  SAME(bind(b.local(0, DAT_VLEN{1} << 32), &context), failure(DAT_LENGTH_ERROR));
  OK(dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, b.ep, cookie(7), kPlain, &context));
  const auto bound = expect_event(b.requests, DAT_RMR_BIND_COMPLETION_EVENT).rmr_completion_event_data;
  SAME(bound.rmr_handle, rmr);
  SAME(bound.status, DAT_RMR_BIND_SUCCESS);
  SAME(dat_lmr_free(b.lmr), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE));

  Fenced<DAT_RMR_PARAM> param;
  SAME(dat_rmr_query(rmr, static_cast<DAT_RMR_PARAM_MASK>(0x20), param.get()),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, param.get()));
  SAME(param->lmr_triplet.lmr_context, b.lmr_context);
  SAME(param->lmr_triplet.virtual_address, range.virtual_address);
  SAME(param->lmr_triplet.segment_length, 100);
  SAME(param->rmr_context, context);

  DAT_LMR_TRIPLET from = a.local(0, 100);
  const DAT_RMR_TRIPLET target{context, ~0U, range.virtual_address, 100};
  OK(dat_ep_post_rdma_write(a.ep, 1, &from, cookie(1), &target, kPlain));
  expect_done(a.requests, 1);
  OK(dat_rmr_free(rmr));
  SAME(memcmp(&b.memory[4096], &a.memory[0], 100), 0);
}

TEST_F(Transfer, ASharedQueueHasWatermarks) {
  DAT_SRQ_ATTR attributes{4, 1, DAT_SRQ_LW_DEFAULT};
  DAT_SRQ_HANDLE srq = nullptr;
  OK(dat_srq_create(b.ia, b.pz, &attributes, &srq));
  OK(dat_srq_resize(srq, 16));
  DAT_EP_PARAM defaults;
  OK(dat_ep_query(b.ep, DAT_EP_FIELD_ALL, &defaults));
  OK(dat_ep_create_with_srq(b.ia, b.pz, b.receives, b.requests, b.connections, srq, &defaults.ep_attr,
                            &b.ep));
  OK(dat_ep_set_watermark(b.ep, DAT_HW_DEFAULT, DAT_HW_DEFAULT));
  for (const uint64_t id : {1, 2}) {
    DAT_LMR_TRIPLET segment = b.local(id * 100, 100);
    OK(dat_srq_post_recv(srq, 1, &segment, cookie(id)));
  }
  OK(dat_srq_set_lw(srq, 2));
  Fenced<DAT_SRQ_PARAM> param;
  OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, param.get()));
  SAME(param->srq_state, DAT_SRQ_STATE_OPERATIONAL);
  SAME(param->pz_handle, b.pz);
  SAME(param->outstanding_dto_count, 2);

  connect();
  a.send(0, 33, 9);
  SAME(expect_done(b.receives, 1), 33);
  Fenced<DAT_EVENT> event;
  DAT_COUNT more = 0;
  OK(dat_evd_wait(b.async, kPatience, 1, event.get(), &more));
  SAME(event->event_data.asynch_error_event_data.dat_handle, srq);
  SAME(event->event_data.asynch_error_event_data.reason, DAT_SRQ_LOW_WATERMARK_EVENT);
  SAME(dat_srq_free(srq), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE));
  OK(dat_ep_free(b.ep));
  OK(dat_srq_free(srq));
}

TEST_F(Transfer, ACnoCallsItsAgentAndWakesItsWaiter) {
  static std::promise<DAT_EVD_HANDLE> called;
  called = {};
  std::future<DAT_EVD_HANDLE> triggered = called.get_future();
  const DAT_OS_WAIT_PROXY_AGENT agent{&called, [](void*, DAT_EVD_HANDLE evd) { called.set_value(evd); }};
  DAT_CNO_HANDLE cno = nullptr;
  OK(dat_cno_create(b.ia, agent, &cno));
  Fenced<DAT_CNO_PARAM> param;
  OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, param.get()));
  SAME(param->ia_handle, b.ia);
  SAME(param->agent.instance_data, &called);
  SAME(param->agent.proxy_agent_func, agent.proxy_agent_func);
  OK(dat_evd_modify_cno(b.receives, cno));
  connect();
  b.receive(0, 8, 1);
  a.send(0, 8, 1);
  ASSERT_EQ(triggered.wait_for(std::chrono::microseconds(kPatience)), std::future_status::ready);
  SAME(triggered.get(), b.receives);
  expect_done(b.receives, 1);

  OK(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
  OK(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, param.get()));
  SAME(param->agent.proxy_agent_func, nullptr);
  b.receive(0, 8, 2);
  a.send(0, 5, 2);
  Fenced<DAT_EVENT> event;
  DAT_EVD_HANDLE ready = nullptr;
  do {  // the first message's trigger may still stand
    OK(dat_cno_wait(cno, kPatience, &ready));
  } while (dat_evd_dequeue(ready, event.get()) == DAT_QUEUE_EMPTY);
  SAME(event->event_data.dto_completion_event_data.transfered_length, 5);
  SAME(dat_cno_free(cno), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE));
  OK(dat_evd_modify_cno(b.receives, nullptr));
  OK(dat_cno_free(cno));
}

}  // namespace
}  // namespace redat::test12
