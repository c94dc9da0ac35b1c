// The calls that only pass their arguments on, and have the same ones in DAT 2.0 and 1.2. Each library
// compiles this with its own way to the provider.
#include REDAT_DISPATCH

using namespace redat::dispatch;

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  return on_object<&DAT_PROVIDER::set_consumer_context_func, DAT_INVALID_HANDLE1>(object_of(handle), context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  return on_object<&DAT_PROVIDER::get_consumer_context_func, DAT_INVALID_HANDLE1>(object_of(handle), context);
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  return on_object<&DAT_PROVIDER::get_handle_type_func, DAT_INVALID_HANDLE1>(object_of(handle), type);
}

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz) {
  return on_ia<&DAT_PROVIDER::pz_create_func>(ia, pz);
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* param) {
  return on_object<&DAT_PROVIDER::pz_query_func, DAT_INVALID_HANDLE_PZ>(pz, mask, param);
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz) {
  return on_object<&DAT_PROVIDER::pz_free_func, DAT_INVALID_HANDLE_PZ>(pz);
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr) {
  return on_object<&DAT_PROVIDER::lmr_free_func, DAT_INVALID_HANDLE_LMR>(lmr);
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return on_object<&DAT_PROVIDER::rmr_create_func, DAT_INVALID_HANDLE_PZ>(pz, rmr);
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr) {
  return on_object<&DAT_PROVIDER::rmr_free_func, DAT_INVALID_HANDLE_RMR>(rmr);
}

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS streams,
                          DAT_EVD_HANDLE* evd) {
  return on_ia<&DAT_PROVIDER::evd_create_func>(ia, min_length, cno, streams, evd);
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_length) {
  return on_object<&DAT_PROVIDER::evd_resize_func, DAT_INVALID_HANDLE1>(evd, min_length);
}

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_set_unwaitable_func, DAT_INVALID_HANDLE1>(evd);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_clear_unwaitable_func, DAT_INVALID_HANDLE1>(evd);
}

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno) {
  return on_object<&DAT_PROVIDER::evd_modify_cno_func, DAT_INVALID_HANDLE1>(evd, cno);
}

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_disable_func, DAT_INVALID_HANDLE1>(evd);
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_enable_func, DAT_INVALID_HANDLE1>(evd);
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* param) {
  return on_object<&DAT_PROVIDER::evd_query_func, DAT_INVALID_HANDLE1>(evd, mask, param);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_free_func, DAT_INVALID_HANDLE1>(evd);
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno) {
  return on_ia<&DAT_PROVIDER::cno_create_func>(ia, agent, cno);
}

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  return on_object<&DAT_PROVIDER::cno_wait_func, DAT_INVALID_HANDLE_CNO>(cno, timeout, evd);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent) {
  return on_object<&DAT_PROVIDER::cno_modify_agent_func, DAT_INVALID_HANDLE_CNO>(cno, agent);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno) {
  return on_object<&DAT_PROVIDER::cno_free_func, DAT_INVALID_HANDLE_CNO>(cno);
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle,
                             DAT_BOOLEAN* request_idle) {
  return on_object<&DAT_PROVIDER::ep_get_status_func, DAT_INVALID_HANDLE_EP>(ep, state, recv_idle,
                                                                             request_idle);
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT* buffers_held, DAT_COUNT* span) {
  return on_object<&DAT_PROVIDER::ep_recv_query_func, DAT_INVALID_HANDLE_EP>(ep, buffers_held, span);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft_high, DAT_COUNT hard_high) {
  return on_object<&DAT_PROVIDER::ep_set_watermark_func, DAT_INVALID_HANDLE_EP>(ep, soft_high, hard_high);
}

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep) {
  return on_object<&DAT_PROVIDER::ep_free_func, DAT_INVALID_HANDLE_EP>(ep);
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_size, DAT_PVOID private_data, DAT_QOS qos,
                          DAT_CONNECT_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_connect_func, DAT_INVALID_HANDLE_EP>(
      ep, address, qualifier, timeout, private_size, private_data, qos, flags);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
                              DAT_COUNT private_size, DAT_PVOID private_data, DAT_QOS qos) {
  return on_object<&DAT_PROVIDER::ep_dup_connect_func, DAT_INVALID_HANDLE_EP>(
      ep, connected_ep, timeout, private_size, private_data, qos);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_disconnect_func, DAT_INVALID_HANDLE_EP>(ep, flags);
}

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep) {
  return on_object<&DAT_PROVIDER::ep_reset_func, DAT_INVALID_HANDLE_EP>(ep);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE* psp) {
  return on_ia<&DAT_PROVIDER::psp_create_func>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp) {
  return on_ia<&DAT_PROVIDER::psp_create_any_func>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* param) {
  return on_object<&DAT_PROVIDER::psp_query_func, DAT_INVALID_HANDLE_PSP>(psp, mask, param);
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp) {
  return on_object<&DAT_PROVIDER::psp_free_func, DAT_INVALID_HANDLE_PSP>(psp);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE* rsp) {
  return on_ia<&DAT_PROVIDER::rsp_create_func>(ia, qualifier, ep, evd, rsp);
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* param) {
  return on_object<&DAT_PROVIDER::rsp_query_func, DAT_INVALID_HANDLE_RSP>(rsp, mask, param);
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp) {
  return on_object<&DAT_PROVIDER::rsp_free_func, DAT_INVALID_HANDLE_RSP>(rsp);
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* param) {
  return on_object<&DAT_PROVIDER::cr_query_func, DAT_INVALID_HANDLE_CR>(cr, mask, param);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_size, DAT_PVOID private_data) {
  return on_object<&DAT_PROVIDER::cr_accept_func, DAT_INVALID_HANDLE_CR>(cr, ep, private_size, private_data);
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier) {
  return on_object<&DAT_PROVIDER::cr_handoff_func, DAT_INVALID_HANDLE_CR>(cr, qualifier);
}

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR* attr, DAT_SRQ_HANDLE* srq) {
  return on_ia<&DAT_PROVIDER::srq_create_func>(ia, pz, attr, srq);
}

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark) {
  return on_object<&DAT_PROVIDER::srq_set_lw_func, DAT_INVALID_HANDLE_SRQ>(srq, low_watermark);
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos) {
  return on_object<&DAT_PROVIDER::srq_resize_func, DAT_INVALID_HANDLE_SRQ>(srq, max_recv_dtos);
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq) {
  return on_object<&DAT_PROVIDER::srq_free_func, DAT_INVALID_HANDLE_SRQ>(srq);
}
