// Making, querying and connecting objects.
#include "tests/dat12/fixture.h"

extern "C" DAT_RETURN dats_get_ia_handle(unsigned long number, DAT_IA_HANDLE* object);

namespace redat::test12 {
namespace {

using Objects = TwoSides;

TEST_F(Objects, TheAdapterDescribesItselfAs12) {
  Fenced<DAT_IA_ATTR> adapter;
  Fenced<DAT_PROVIDER_ATTR> provider;
  OK(dat_ia_query(a.ia, nullptr, DAT_IA_ALL, adapter.get(), DAT_PROVIDER_FIELD_ALL, provider.get()));
  SAME(adapter->ia_address_ptr->sa_family, AF_INET);
  for (const DAT_VLEN size : {adapter->max_mtu_size, adapter->max_rdma_size, adapter->max_lmr_block_size}) {
    EXPECT_TRUE(size >= 1 << 23 && size <= UINT32_MAX) << size;
  }
  SAME(adapter->max_rmr_target_address, UINTPTR_MAX);
  SAME(adapter->max_rdma_read_per_ep_out_guaranteed, DAT_TRUE);
  SAME(adapter->num_transport_attr, 0);
  SAME(adapter->vendor_attr, nullptr);
  SAME(provider->dapl_version_major, 1);
  SAME(provider->dapl_version_minor, 2);
  SAME(provider->srq_supported, DAT_TRUE);
  SAME(provider->completion_flags_supported, 0x1f);
  ASSERT_GT(provider->num_provider_specific_attr, 0);
  for (DAT_COUNT i = 0; i < provider->num_provider_specific_attr; ++i) {
    EXPECT_STRNE(provider->provider_specific_attr[i].name, "DAT_EXTENSION_INTERFACE");
  }
  SAME(dat_ia_query(a.ia, nullptr, DAT_IA_ALL + 1, adapter.get(), 0, nullptr),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  SAME(dat_ia_query(a.ia, nullptr, DAT_IA_ALL, nullptr, 0, nullptr),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
}

TEST_F(Objects, HandlesHaveATypeAndAContextUntilTheyAreFreed) {
  DAT_CONTEXT context{};
  DAT_HANDLE_TYPE type{};
  DAT_IA_HANDLE object = nullptr;
  OK(dat_set_consumer_context(a.ia, cookie(42)));
  OK(dats_get_ia_handle(DAT_IA_HANDLE_TO_UL(a.ia), &object));
  OK(dat_get_consumer_context(object, &context));
  SAME(context.as_64, 42);
  OK(dat_get_handle_type(a.lmr, &type));
  SAME(type, DAT_HANDLE_TYPE_LMR);
  Fenced<DAT_PZ_PARAM> zone;
  OK(dat_pz_query(a.pz, DAT_PZ_FIELD_ALL, zone.get()));
  SAME(zone->ia_handle, a.ia);

  OK(dat_ep_free(a.ep));
  OK(dat_lmr_free(a.lmr));
  OK(dat_pz_free(a.pz));
  for (DAT_EVD_HANDLE evd : {a.receives, a.requests, a.connections}) OK(dat_evd_free(evd));
  OK(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG));
  DAT_EVENT event;
  SAME(dat_evd_dequeue(a.receives, &event), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1));
  SAME(dat_evd_dequeue(nullptr, &event), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1));
  SAME(dat_ep_post_send(a.ep, 0, nullptr, context, kPlain),
       failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP));
  SAME(dat_pz_create(a.ia, &a.pz), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA));
}

TEST_F(Objects, AnLmrReportsItsContexts) {
  Fenced<DAT_LMR_PARAM> param;
  OK(dat_lmr_query(a.lmr, DAT_LMR_FIELD_ALL, param.get()));
  SAME(param->lmr_context, a.lmr_context);
  SAME(param->rmr_context, a.rmr_context);
  SAME(param->registered_size, a.memory.size());
  SAME(param->registered_address, a.memory.data());
  SAME(dat_lmr_query(a.lmr, static_cast<DAT_LMR_PARAM_MASK>(0x400), param.get()),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  SAME(dat_lmr_query(a.lmr, DAT_LMR_FIELD_ALL, nullptr), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  SAME(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, {a.memory.data()}, 8, a.pz, DAT_MEM_PRIV_ALL_FLAG, nullptr,
                      nullptr, nullptr, nullptr, nullptr),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG7));
}

TEST_F(Objects, AnEvdTakesSoftwareEvents) {
  DAT_EVD_HANDLE evd = a.make_evd(DAT_EVD_SOFTWARE_FLAG);
  DAT_EVENT posted;
  posted.event_number = DAT_SOFTWARE_EVENT;
  posted.event_data.software_event_data.pointer = this;
  OK(dat_evd_post_se(evd, &posted));
  OK(dat_evd_resize(evd, 100));
  OK(dat_evd_disable(evd));
  OK(dat_evd_set_unwaitable(evd));
  Fenced<DAT_EVD_PARAM> param;
  OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, param.get()));
  EXPECT_GE(param->evd_qlen, 100);
  SAME(param->evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE);
  OK(dat_evd_enable(evd));
  OK(dat_evd_clear_unwaitable(evd));
  SAME(dat_evd_dequeue(evd, nullptr), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  Fenced<DAT_EVENT> event;
  OK(dat_evd_dequeue(evd, event.get()));
  SAME(event->event_data.software_event_data.pointer, this);
}

TEST_F(Objects, AnEndpointIsQueriedEditedAndMadeAgain) {
  Fenced<DAT_EP_PARAM> param;
  OK(dat_ep_query(a.ep, 0xffff, param.get()));
  SAME(param->pz_handle, a.pz);
  SAME(param->connect_evd_handle, a.connections);
  param->ep_attr.max_mtu_size = 12345;
  param->ep_attr.max_recv_dtos = 17;
  DAT_EP_HANDLE ep = nullptr;
  OK(dat_ep_create(a.ia, a.pz, a.receives, a.requests, a.connections, &param->ep_attr, &ep));

  Fenced<DAT_EP_PARAM> changes;  // only what the mask names is set
  changes->recv_evd_handle = a.requests;
  changes->ep_attr.max_rdma_size = 777;
  OK(dat_ep_modify(ep, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, changes.get()));
  SAME(dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, changes.get()),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  for (const DAT_EP_PARAM_MASK fixed :
       {DAT_EP_FIELD_REMOTE_PORT_QUAL, DAT_EP_FIELD_SRQ_HANDLE, UINT64_C(0x800)}) {
    SAME(dat_ep_modify(ep, fixed, changes.get()), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  }
  OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, param.get()));
  SAME(param->pz_handle, a.pz);
  SAME(param->recv_evd_handle, a.requests);
  SAME(param->ep_attr.max_message_size, 12345);
  SAME(param->ep_attr.max_rdma_size, 777);
  SAME(param->ep_attr.max_recv_dtos, 17);
  param->ep_attr.max_rdma_size = DAT_VLEN{1} << 32;
  SAME(dat_ep_create(a.ia, a.pz, a.receives, a.requests, a.connections, &param->ep_attr, &ep),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG6));
}

TEST_F(Objects, AQueueIsAsDeepAsTheAdapterAllows) {
  DAT_EP_PARAM param;
  OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &param));
  param.ep_attr.max_recv_dtos = 50000;
  OK(dat_ep_create(a.ia, a.pz, a.receives, a.requests, a.connections, &param.ep_attr, &a.ep));
  OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &param));
  SAME(param.ep_attr.max_recv_dtos, std::min(50000, a.attributes.max_dto_per_ep));
  param.ep_attr.max_recv_dtos = INT32_MAX;
  SAME(dat_ep_create(a.ia, a.pz, a.receives, a.requests, a.connections, &param.ep_attr, &a.ep),
       failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG6));
}

TEST_F(Objects, AnEndpointIsRejectedConnectedAndDisconnected) {
  DAT_CR_HANDLE cr = request(qualifier);
  Fenced<DAT_CR_PARAM> param;
  OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, param.get()));
  EXPECT_STREQ(static_cast<char*>(param->private_data), "hello");
  OK(dat_cr_reject(cr));
  SAME(expect_event(a.connections, DAT_CONNECTION_EVENT_PEER_REJECTED).connect_event_data.ep_handle, a.ep);
  OK(dat_ep_reset(a.ep));
  connect();
  SAME(dat_ep_reset(a.ep), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED));
  OK(dat_ep_dup_connect(a.make_endpoint(), a.ep, kPatience, 0, nullptr, DAT_QOS_BEST_EFFORT));
  accept(expect_event(b.connections, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle,
         b.make_endpoint());

  a.receive(0, 8, 1);
  DAT_EP_STATE state{};
  DAT_BOOLEAN receives_idle{}, requests_idle{};
  DAT_COUNT held = 0, span = 0;
  OK(dat_ep_get_status(a.ep, &state, &receives_idle, &requests_idle));
  SAME(state, DAT_EP_STATE_CONNECTED);
  SAME(receives_idle, DAT_FALSE);
  OK(dat_ep_recv_query(a.ep, &held, &span));
  SAME(held, 1);
  OK(dat_ep_disconnect(a.ep, DAT_CLOSE_GRACEFUL_FLAG));
  expect_event(b.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
  SAME(expect_event(a.receives, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data.status,
       DAT_DTO_ERR_FLUSHED);
}

TEST_F(Objects, ARequestIsHandedOffToAReservedServicePoint) {
  DAT_CONN_QUAL other = 0;
  DAT_PSP_HANDLE spare = nullptr;
  OK(dat_psp_create_any(b.ia, &other, b.connections, DAT_PSP_CONSUMER_FLAG, &spare));
  OK(dat_psp_free(spare));
  OK(dat_psp_create(b.ia, other, b.connections, DAT_PSP_CONSUMER_FLAG, &spare));
  Fenced<DAT_PSP_PARAM> open_point;
  OK(dat_psp_query(spare, DAT_PSP_FIELD_ALL, open_point.get()));
  SAME(open_point->conn_qual, other);
  OK(dat_psp_free(spare));
  DAT_RSP_HANDLE rsp = nullptr;
  OK(dat_rsp_create(b.ia, other, b.ep, b.connections, &rsp));
  Fenced<DAT_RSP_PARAM> reserved;
  OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, reserved.get()));
  SAME(reserved->ep_handle, b.ep);

  OK(dat_cr_handoff(request(qualifier), other));
  const auto arrival = expect_event(b.connections, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data;
  SAME(arrival.conn_qual, other);
  accept(arrival.cr_handle, nullptr);
  OK(dat_rsp_free(rsp));
}

}  // namespace
}  // namespace redat::test12
