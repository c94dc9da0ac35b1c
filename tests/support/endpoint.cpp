#include "tests/support/endpoint.h"

#include "tests/support/target.h"

namespace redat::test {
namespace {

void* bytes_of(std::string_view data) { return const_cast<char*>(data.data()); }

Completion expect_own(const Endpoint& endpoint, DAT_EVD_HANDLE evd, uint64_t id, Where where) {
  const Completion done = expect_done(evd, id, DAT_DTO_SUCCESS, where);
  require(done.ep_handle == endpoint.handle, "the completion names its endpoint", where);
  return done;
}

}  // namespace

DAT_RETURN Endpoint::try_connect(const Contact& to, std::string_view data, DAT_TIMEOUT timeout) const {
  const Visit visit(network);
  return dat_ep_connect(handle, to.socket_address(), to.qualifier, timeout, data.size(), bytes_of(data),
                        DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

DAT_RETURN Endpoint::try_accept(DAT_CR_HANDLE request, std::string_view data) const {
  return dat_cr_accept(request, handle, data.size(), bytes_of(data));
}

DAT_RETURN Endpoint::try_send(const Segments& from, uint64_t id, Flags flags) const {
  return dat_ep_post_send(handle, from.count(), from.data(), cookie(id), flags);
}

DAT_RETURN Endpoint::try_recv(const Segments& into, uint64_t id, Flags flags) const {
  return dat_ep_post_recv(handle, into.count(), into.data(), cookie(id), flags);
}

DAT_RETURN Endpoint::try_write(const Segments& from, DAT_RMR_TRIPLET to, uint64_t id, Flags flags) const {
  return dat_ep_post_rdma_write(handle, from.count(), from.data(), cookie(id), &to, flags);
}

DAT_RETURN Endpoint::try_read(const Segments& into, DAT_RMR_TRIPLET from, uint64_t id, Flags flags) const {
  return dat_ep_post_rdma_read(handle, into.count(), into.data(), cookie(id), &from, flags);
}

DAT_RETURN Endpoint::try_send_datagram(const Segments& from, DAT_IB_ADDR_HANDLE to, uint64_t id) const {
  return dat_ib_post_send_ud(handle, from.count(), from.data(), &to, cookie(id), kPlain);
}

void Endpoint::connect(const Contact& to, std::string_view data, Where where) const {
  require_success(try_connect(to, data), "dat_ep_connect", where);
}

void Endpoint::accept(DAT_CR_HANDLE request, std::string_view data, Where where) const {
  require_success(try_accept(request, data), "dat_cr_accept", where);
}

void Endpoint::disconnect(DAT_CLOSE_FLAGS how, Where where) const {
  require_success(dat_ep_disconnect(handle, how), "dat_ep_disconnect", where);
}

void Endpoint::send(const Segments& from, uint64_t id, Flags flags, Where where) const {
  require_success(try_send(from, id, flags), "dat_ep_post_send", where);
}

void Endpoint::recv(const Segments& into, uint64_t id, Flags flags, Where where) const {
  require_success(try_recv(into, id, flags), "dat_ep_post_recv", where);
}

void Endpoint::write(const Segments& from, DAT_RMR_TRIPLET to, uint64_t id, Flags flags, Where where) const {
  require_success(try_write(from, to, id, flags), "dat_ep_post_rdma_write", where);
}

void Endpoint::read(const Segments& into, DAT_RMR_TRIPLET from, uint64_t id, Flags flags, Where where) const {
  require_success(try_read(into, from, id, flags), "dat_ep_post_rdma_read", where);
}

void Endpoint::send_datagram(const Segments& from, DAT_IB_ADDR_HANDLE to, uint64_t id, Where where) const {
  require_success(try_send_datagram(from, to, id), "dat_ib_post_send_ud", where);
}

DAT_CONNECTION_EVENT_DATA Endpoint::expect(DAT_EVENT_NUMBER number, Where where) const {
  const auto data = expect_event(connect_evd, number, where).event_data.connect_event_data;
  require(data.ep_handle == handle, "the event names its endpoint", where);
  require(data.private_data != nullptr, "the private data can be read, even if there is none", where);
  return data;
}

void Endpoint::expect_final(Where where) const {
  const DAT_EVENT event = next_event(connect_evd, where);
  if (!is_final(event)) fail("expected DISCONNECTED or BROKEN, got " + describe(event), where);
  require(event.event_data.connect_event_data.ep_handle == handle, "the event names its endpoint", where);
}

Completion Endpoint::completed(uint64_t id, Where where) const {
  return expect_own(*this, request_evd, id, where);
}

Completion Endpoint::received(uint64_t id, Where where) const {
  return expect_own(*this, recv_evd, id, where);
}

void Endpoint::expect_silence(Where where) const {
  expect_quiet(connect_evd, where);
  expect_empty(request_evd, where);
  expect_empty(recv_evd, where);
}

DAT_EP_STATE Endpoint::state() const {
  DAT_EP_STATE state{};
  DAT_BOOLEAN recv_idle{};
  DAT_BOOLEAN request_idle{};
  OK(dat_ep_get_status(handle, &state, &recv_idle, &request_idle));
  return state;
}

DAT_EP_PARAM Endpoint::query() const {
  DAT_EP_PARAM param{};
  OK(dat_ep_query(handle, DAT_EP_FIELD_ALL, &param));
  return param;
}

void establish(const Endpoint& active, const Listener& listener, const Endpoint& passive, Where where) {
  active.connect(listener, {}, where);
  passive.accept(expect_request(listener.evd, where), {}, where);
  active.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  passive.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

DAT_EVENT await_outcome(const Endpoint& active, const Listener& listener,
                        const std::function<void(DAT_CR_HANDLE)>& answer, Where where) {
  DAT_EVENT outcome{};
  const auto has_come = [&] {
    if (DAT_EVENT request; dat_evd_dequeue(listener.evd, &request) == DAT_SUCCESS)
      answer(request.event_data.cr_arrival_event_data.cr_handle);
    return dat_evd_dequeue(active.connect_evd, &outcome) == DAT_SUCCESS;
  };
  eventually("the connect has an outcome", has_come, where);
  return outcome;
}

bool carries(const void* data, DAT_COUNT size, std::string_view expected) {
  const std::string_view got(static_cast<const char*>(data), size);
  return got.starts_with(expected) && got.find_first_not_of('\0', expected.size()) == std::string_view::npos;
}

}  // namespace redat::test
