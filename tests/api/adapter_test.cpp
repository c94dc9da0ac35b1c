// Opening, querying and closing adapters; the registry's own calls; protection zones.
#include "tests/support/fixture.h"

#include <dat2/dat_registry.h>

#include <cstring>

#include "tests/support/providers.h"

namespace redat::test {
namespace {

using Adapter = TwoSides;

char* name_of(const Place& place) { return const_cast<char*>(place.adapter.c_str()); }

TEST_P(Adapter, IsListed) {
  const Visit visit(target.near);
  const std::vector<DAT_PROVIDER_INFO> entries = listed_providers();
  int matches = 0;
  for (const DAT_PROVIDER_INFO& entry : entries) {
    if (entry.ia_name != target.near.adapter) continue;
    ++matches;
    SAME(entry.dapl_version_major, 2);
    SAME(entry.dapl_version_minor, 0);
  }
  SAME(matches, 1);

  DAT_COUNT total = 0;
  DAT_PROVIDER_INFO unused{};
  DAT_PROVIDER_INFO* room = &unused;
  GIVES(DAT_INVALID_PARAMETER, dat_registry_list_providers(0, &total, &room));
  SAME(total, entries.size());
  SAME(listed_providers(1).size(), 1);
}

TEST_P(Adapter, BadOpensAreRefused) {
  const Visit visit(target.near);
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  GIVES(DAT_PROVIDER_NOT_FOUND, try_open({"no-such-adapter"}, &evd, &ia));
  GIVES(DAT_PROVIDER_NOT_FOUND, dat_ia_openv(name_of(target.near), 8, &evd, &ia, 1, 2, DAT_FALSE));
  GIVES(DAT_INVALID_PARAMETER, dat_ia_open(nullptr, 8, &evd, &ia));
  GIVES(DAT_INVALID_PARAMETER, try_open(target.near, &evd, nullptr));
  GIVES(DAT_INVALID_PARAMETER, try_open(target.near, nullptr, &ia));
  GIVES(DAT_INVALID_PARAMETER, try_open(target.near, &evd, &ia, -1));
  evd = a.pz;
  GIVES(DAT_INVALID_HANDLE, try_open(target.near, &evd, &ia));
  SAME(ia, nullptr);
}

TEST_P(Adapter, AProviderCanBeAddedAndRemoved) {
  DAT_PROVIDER_INFO info{"added-by-the-test", 2, 0, DAT_FALSE};
  DAT_PROVIDER table{};
  table.device_name = info.ia_name;
  table.ia_open_func = [](DAT_NAME_PTR, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE*) -> DAT_RETURN {
    return DAT_CLASS_ERROR | DAT_RETURN{DAT_INVALID_ADDRESS};
  };
  table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) -> DAT_RETURN { return DAT_SUCCESS; };
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  OK(dat_registry_add_provider(&table, &info));
  GIVES(DAT_PROVIDER_ALREADY_REGISTERED, dat_registry_add_provider(&table, &info));
  GIVES(DAT_INVALID_ADDRESS, try_open({info.ia_name}, &evd, &ia));
  OK(dat_registry_remove_provider(&table, &info));
  GIVES(DAT_PROVIDER_NOT_FOUND, try_open({info.ia_name}, &evd, &ia));
}

TEST_P(Adapter, IsNoFailoverPartner) {
  const Visit visit(target.near);
  char other[] = "redat-tcp";
  char unknown[] = "no-such-adapter";
  const Place partner{target.near.adapter == other ? "redat-shm" : other};

  DAT_HA_RELATIONSHIP related = DAT_HA_CONFLICTING;
  OK(dat_registry_providers_related(name_of(target.near), name_of(partner), &related));
  SAME(related, DAT_HA_FALSE);
  GIVES(DAT_PROVIDER_NOT_FOUND, dat_registry_providers_related(name_of(target.near), unknown, &related));
  GIVES(DAT_INVALID_PARAMETER, dat_registry_providers_related(name_of(target.near), other, nullptr));
}

TEST_P(Adapter, ErrorsHaveNames) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  OK(dat_strerror(dat_pz_free(nullptr), &type, &subtype));
  SAME(std::string(type), "DAT_INVALID_HANDLE");
  SAME(std::string(subtype), "DAT_INVALID_HANDLE_PZ");
  OK(dat_strerror(DAT_QUEUE_EMPTY, &type, &subtype));
  SAME(std::string(type) + subtype, "DAT_QUEUE_EMPTY");
  GIVES(DAT_INVALID_PARAMETER, dat_strerror(0x8abc0000, &type, &subtype));
}

// Shows up a field that a query leaves unset.
template <typename Attributes>
void poison(Attributes& attributes) {
  std::memset(static_cast<void*>(&attributes), 0xee, sizeof attributes);
}

void expect_boolean(const DAT_BOOLEAN& value, Where where = {}) {
  unsigned bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  expect_true(bits <= 1, "the field is DAT_TRUE or DAT_FALSE", where);
}

TEST_P(Adapter, ReportsItsLimits) {
  DAT_IA_ATTR ia;
  poison(ia);
  DAT_EVD_HANDLE async_evd = nullptr;
  OK(dat_ia_query(a.ia, &async_evd, DAT_IA_FIELD_ALL, &ia, 0, nullptr));
  SAME(async_evd, a.async_evd);
  for (const char* name : {ia.adapter_name, ia.vendor_name}) {
    HOLDS(name[0] != '\0' && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH);
  }
  for (const DAT_UINT32 version : {ia.hardware_version_major, ia.hardware_version_minor,
                                   ia.firmware_version_major, ia.firmware_version_minor}) {
    HOLDS(version != 0xeeeeeeee);
  }
  HOLDS(host_of(ia.ia_address_ptr) != "0.0.0.0");
  for (const DAT_COUNT limit :
       {ia.max_eps, ia.max_dto_per_ep, ia.max_rdma_read_per_ep_in, ia.max_rdma_read_per_ep_out, ia.max_evds,
        ia.max_evd_qlen, ia.max_iov_segments_per_dto, ia.max_lmrs, ia.max_pzs,
        ia.max_iov_segments_per_rdma_read, ia.max_iov_segments_per_rdma_write, ia.max_rdma_read_in,
        ia.max_rdma_read_out}) {
    HOLDS(limit > 0);
  }
  for (const DAT_COUNT limit : {ia.max_srqs, ia.max_ep_per_srq, ia.max_recv_per_srq}) {
    HOLDS(a.provider.srq_supported ? limit > 0 : limit == 0);
  }
  for (const DAT_SEG_LENGTH size : {ia.max_lmr_block_size, ia.max_message_size, ia.max_rdma_size}) {
    HOLDS(size >= 8 * kMiB && size != 0xeeeeeeee);
  }
  HOLDS(ia.max_rmrs >= 0);
  for (const DAT_VADDR highest : {ia.max_lmr_virtual_address, ia.max_rmr_target_address}) {
    HOLDS(highest >= reinterpret_cast<uintptr_t>(&ia) && highest != 0xeeeeeeeeeeeeeeee);
  }
  expect_boolean(ia.max_rdma_read_per_ep_in_guaranteed);
  expect_boolean(ia.max_rdma_read_per_ep_out_guaranteed);
  expect_boolean(ia.zb_supported);
  const bool extended = a.attribute(DAT_IB_ATTR_IMMED_DATA) == "TRUE";
  SAME(ia.extension_supported, extended ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE);
  SAME(ia.extension_version, extended ? DAT_IB_EXTENSION_VERSION : 0);
  HOLDS(ia.num_transport_attr >= 0 && ia.num_vendor_attr >= 0);
  for (DAT_COUNT i = 0; i < ia.num_transport_attr; ++i) HOLDS(*ia.transport_attr[i].name != '\0');
  for (DAT_COUNT i = 0; i < ia.num_vendor_attr; ++i) HOLDS(*ia.vendor_attr[i].name != '\0');
}

TEST_P(Adapter, ReportsItsProvider) {
  DAT_PROVIDER_ATTR provider{};
  poison(provider);
  OK(dat_ia_query(a.ia, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &provider));
  HOLDS(provider.provider_name[0] != '\0' &&
        strnlen(provider.provider_name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH);
  HOLDS(provider.provider_version_major < 1000 && provider.provider_version_minor < 1000);
  SAME(provider.dapl_version_major, 2);
  SAME(provider.dapl_version_minor, 0);
  SAME(provider.lmr_mem_types_supported, join(DAT_MEM_TYPE_LMR, DAT_MEM_TYPE_SHARED_VIRTUAL));
  SAME(provider.iov_ownership_on_return, DAT_IOV_CONSUMER);
  SAME(provider.dat_qos_supported, DAT_QOS_BEST_EFFORT);
  const auto flags = join(DAT_COMPLETION_SUPPRESS_FLAG, DAT_COMPLETION_SOLICITED_WAIT_FLAG,
                          DAT_COMPLETION_UNSIGNALLED_FLAG, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  SAME(provider.completion_flags_supported & flags, flags);
  HOLDS(provider.max_private_data_size >= 56);
  if (target.near.network < 0) SAME(provider.supports_multipath, DAT_FALSE);
  SAME(provider.ep_creator, DAT_PSP_CREATES_EP_IFASKED);
  HOLDS(provider.pz_support == DAT_PZ_UNIQUE || provider.pz_support == DAT_PZ_SHAREABLE);
  HOLDS(provider.optimal_buffer_alignment > 0 && 256 % provider.optimal_buffer_alignment == 0);
  for (const auto& row : provider.evd_stream_merging_supported) {
    for (const DAT_BOOLEAN merges : row) SAME(merges, DAT_TRUE);
  }
  for (const DAT_BOOLEAN* field :
       {&provider.is_thread_safe, &provider.srq_supported, &provider.srq_ep_pz_difference_supported,
        &provider.lmr_sync_req, &provider.dto_async_return_guaranteed, &provider.rdma_write_for_rdma_read_req,
        &provider.rdma_read_lmr_rmr_context_exposure, &provider.is_signal_safe}) {
    expect_boolean(*field);
  }
  for (const DAT_COUNT support :
       {provider.srq_watermarks_supported, provider.srq_info_supported, provider.ep_recv_info_supported}) {
    HOLDS(provider.srq_supported ? support > 0 : support >= 0);
  }
  const bool offloads = target.is_verbs() && GetParam().starts_with("redat-auto");
  if (a.limits.max_rmrs > 0)
    SAME(provider.rmr_scope_supported, offloads ? DAT_RMR_SCOPE_PZ : DAT_RMR_SCOPE_ANY);
  SAME(provider.ha_supported, DAT_FALSE);
  SAME(provider.ha_loadbalancing, DAT_HA_LB_NONE);
}

TEST_P(Adapter, ReportsTheNamedAttributesThatProgramsRead) {
  for (const char* name : {"DAT_IB_PROVIDER_NAME", "DAT_IB_DEVICE_NAME", "DAT_IB_CONNECTIVITY_MODE",
                           "DAT_IB_NODE_GUID", "DAT_IB_GID", "DAT_IB_PORT_NUMBER"}) {
    expect_true(!a.attribute(name).empty(), name);
  }
  for (const char* name : {DAT_IB_ATTR_FETCH_AND_ADD, DAT_IB_ATTR_CMP_AND_SWAP, DAT_IB_ATTR_IMMED_DATA}) {
    expect_true(a.attribute(name) == "TRUE" || a.attribute(name) == "FALSE", name);
  }
  SAME(a.attribute("DAT_EXTENSION_INTERFACE"), "TRUE");
  SAME(a.attribute("DAT_IB_RDMA_READ"), "TRUE");
  SAME(a.attribute(DAT_IB_ATTR_COUNTERS), "TRUE");
  SAME(a.attribute("DAT_IB_PORT_STATUS"), "ACTIVE");
  HOLDS(std::stoi(a.attribute("DAT_IB_TRANSPORT_MTU")) >= 256);
}

TEST_P(Adapter, BadQueriesAreRefused) {
  GIVES(DAT_INVALID_PARAMETER, dat_ia_query(a.ia, nullptr, DAT_IA_FIELD_ALL, nullptr, 0, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_ia_query(a.ia, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_pz_query(a.pz, DAT_PZ_FIELD_ALL, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_pz_create(a.ia, nullptr));
}

TEST_P(Adapter, GracefulCloseWaitsForEachKindOfObject) {
  const auto expect_holds_open = [&](DAT_HANDLE object, DAT_RETURN (*release)(DAT_HANDLE), Where where = {}) {
    expect_type(DAT_INVALID_STATE, dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG), "dat_ia_close", where);
    require_success(release(object), "freeing", where);
  };
  GIVES(DAT_INVALID_PARAMETER, dat_ia_close(a.ia, static_cast<DAT_CLOSE_FLAGS>(7)));
  expect_holds_open(a.pz, dat_pz_free);
  expect_holds_open(a.evd(DAT_EVD_SOFTWARE_FLAG), dat_evd_free);
  expect_holds_open(a.cno(), dat_cno_free);
  DAT_EP_HANDLE ep = nullptr;
  OK(dat_ep_create(a.ia, nullptr, nullptr, nullptr, nullptr, nullptr, &ep));
  expect_holds_open(ep, dat_ep_free);

  DAT_IA_HANDLE closed = std::exchange(a.ia, nullptr);
  OK(dat_ia_close(closed, DAT_CLOSE_GRACEFUL_FLAG));
  GIVES(DAT_INVALID_HANDLE, dat_ia_close(closed, DAT_CLOSE_ABRUPT_FLAG));
  GIVES(DAT_INVALID_HANDLE, dat_evd_free(a.async_evd));
}

TEST_P(Adapter, AbruptCloseEndsConnectionsAndRequests) {
  connect();
  const Endpoint waiting = a.endpoint();
  waiting.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  client.recv(a.buffer(8), 1);
  b.close();
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_flushed(client.recv_evd, 1);
  waiting.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  GIVES(DAT_INVALID_HANDLE, dat_cr_reject(request, 0, nullptr));
  GIVES(DAT_INVALID_HANDLE, dat_ep_free(server.handle));
  GIVES(DAT_INVALID_HANDLE, dat_psp_free(listener.handle));
  GIVES(DAT_INVALID_HANDLE, dat_pz_free(b.pz));
}

TEST_P(Adapter, AsyncEvdIsMadeByOpenAndHeldUntilClose) {
  DAT_EVD_PARAM param{};
  OK(dat_evd_query(a.async_evd, DAT_EVD_FIELD_ALL, &param));
  SAME(param.ia_handle, a.ia);
  HOLDS(param.evd_qlen >= 64);
  HOLDS((param.evd_flags & DAT_EVD_ASYNC_FLAG) != 0);
  expect_empty(a.async_evd);
  GIVES(DAT_INVALID_STATE, dat_evd_free(a.async_evd));
}

TEST_P(Adapter, AsyncEvdCanBeShared) {
  DAT_EVD_HANDLE shared = b.evd(DAT_EVD_ASYNC_FLAG);
  Side second(target.far, shared);
  SAME(second.async_evd, shared);
  GIVES(DAT_INVALID_STATE, dat_evd_free(shared));

  const Listener narrow = second.listen(1);
  for (int i = 0; i < 2; ++i) a.endpoint().connect(narrow);
  const DAT_EVENT event = expect_event(shared, DAT_ASYNC_ERROR_EVD_OVERFLOW);
  SAME(event.event_data.asynch_error_event_data.dat_handle, narrow.evd);
  second.close();
  OK(dat_evd_free(shared));
}

TEST_P(Adapter, OpensWithoutAnAsyncEvd) {
  Side second(target.near, DAT_EVD_ASYNC_EXISTS);
  connect();
  client = second.endpoint();
  server = b.endpoint();
  establish(client, listener, server);
  expect_delivery(second, client, b, server);
  second.close();
  expect_empty(a.async_evd);
}

TEST_P(Adapter, ConnectsToItself) {
  const Endpoint active = a.endpoint();
  const Endpoint passive = a.endpoint();
  establish(active, a.listen(), passive);
  expect_delivery(a, active, a, passive);
  expect_delivery(a, passive, a, active);
}

TEST_P(Adapter, ZoneIsFreedOnlyWhenUnused) {
  DAT_PZ_HANDLE zone = a.zone();
  DAT_PZ_PARAM param{};
  OK(dat_pz_query(zone, DAT_PZ_FIELD_ALL, &param));
  SAME(param.ia_handle, a.ia);

  const Buffer buffer = a.buffer(8, kAllPrivileges, zone);
  GIVES(DAT_INVALID_STATE, dat_pz_free(zone));
  OK(dat_lmr_free(buffer.lmr));
  const Endpoint endpoint = a.endpoint({.pz = zone});
  GIVES(DAT_INVALID_STATE, dat_pz_free(zone));
  OK(dat_ep_free(endpoint.handle));
  OK(dat_pz_free(zone));
}

ON_EVERY_ADAPTER(Adapter);

// Covers the whole program, not this file alone.
[[maybe_unused]] const bool kEveryFunctionRequired = require_every_function();

}  // namespace
}  // namespace redat::test
