#include "dapl/api/attributes.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>

#include "dapl/objects/evd.h"
#include "dapl/runtime/call.h"

namespace redat::dapl {
namespace {

void set_name(char (&field)[DAT_NAME_MAX_LENGTH], const std::string& text) {
  std::snprintf(field, sizeof field, "%s", text.c_str());
}

DAT_COUNT total(DAT_COUNT each, DAT_COUNT count) {
  return static_cast<DAT_COUNT>(std::min<std::int64_t>(std::int64_t{each} * count, INT_MAX));
}

// The application keeps pointers into these for as long as the adapter is open, so they are made once.
void make_named_attributes(Ia& ia, const ia::Capabilities& device) {
  if (!ia.named_attributes.empty()) return;
  const auto truth = [](bool value) { return value ? "TRUE" : "FALSE"; };
  const std::pair<const char*, std::string> attributes[] = {
      {"DAT_IB_PROVIDER_NAME", device.provider_name},
      {"DAT_IB_DEVICE_NAME", device.device_name},
      {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
      {"DAT_IB_RDMA_READ", truth(device.max_reads_out > 0)},
      {"DAT_IB_NODE_GUID", device.node_guid},
      {"DAT_IB_GID", device.gid},
      {"DAT_IB_TRANSPORT_MTU", std::to_string(device.mtu)},
      {"DAT_IB_PORT_STATUS", device.port_status},
      {"DAT_IB_PORT_NUMBER", std::to_string(device.port_number)},
      {"DAT_EXTENSION_INTERFACE", "TRUE"},
      {DAT_IB_ATTR_FETCH_AND_ADD, truth(device.atomics)},
      {DAT_IB_ATTR_CMP_AND_SWAP, truth(device.atomics)},
      {DAT_IB_ATTR_IMMED_DATA, truth(device.immediate_data)},
      {DAT_IB_ATTR_UD, truth(device.datagrams)},
      {DAT_IB_ATTR_COUNTERS, "TRUE"},
      {"REDAT_DRIVER", device.driver},
      {"REDAT_FIRMWARE", device.firmware},
      {"REDAT_CIPHER", device.cipher},
  };
  std::vector<std::string> text;
  std::vector<DAT_NAMED_ATTR> named;
  text.reserve(std::size(attributes));
  for (const auto& [name, value] : attributes) {
    // Programs test whether these two attributes exist, whatever their value. So a stock line omits them
    // where the stock library did.
    const bool stock_lacks = name == std::string_view(DAT_IB_ATTR_COUNTERS) ||
                             (name == std::string_view(DAT_IB_ATTR_UD) && !device.stock_datagrams);
    if (!stock_lacks || !ia.is_stock_line()) named.push_back({name, text.emplace_back(value).c_str()});
  }
  ia.attribute_text = std::move(text);
  ia.named_attributes = std::move(named);
}

void describe_adapter(Ia& ia, const ia::Capabilities& device, DAT_IA_ATTR& out) {
  out = {};
  set_name(out.adapter_name, device.device_name);
  set_name(out.vendor_name, device.vendor_name);
  out.hardware_version_major = device.hardware_version;
  out.firmware_version_major = device.firmware_major;
  out.firmware_version_minor = device.firmware_minor;
  out.ia_address_ptr = ia.address().get();
  out.max_eps = device.max_endpoints;
  out.max_dto_per_ep = device.max_queue_depth;
  out.max_rdma_read_per_ep_in = device.max_reads_in;
  out.max_rdma_read_per_ep_out = device.max_reads_out;
  out.max_rdma_read_in = total(device.max_reads_in, device.max_endpoints);
  out.max_rdma_read_out = total(device.max_reads_out, device.max_endpoints);
  out.max_rdma_read_per_ep_in_guaranteed = out.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE;
  out.max_evds = Arena::kMostObjects;
  out.max_evd_qlen = Evd::kMostEvents;
  out.max_iov_segments_per_dto = out.max_iov_segments_per_rdma_write = device.max_segments;
  out.max_iov_segments_per_rdma_read = device.max_read_segments;
  out.max_lmrs = device.max_regions;
  out.max_lmr_block_size =
      static_cast<DAT_SEG_LENGTH>(std::min<std::uint64_t>(device.max_region_size, UINT32_MAX));
  out.max_lmr_virtual_address = out.max_rmr_target_address = UINTPTR_MAX;
  out.max_pzs = device.max_zones;
  out.max_message_size = out.max_rdma_size = device.max_message_size;
  out.max_rmrs = device.max_windows;
  out.max_srqs = device.max_shared_queues;
  out.max_ep_per_srq = device.max_shared_queues > 0 ? device.max_endpoints : 0;
  out.max_recv_per_srq = device.max_shared_depth;
  out.zb_supported = dat_boolean(device.zero_based);
  // Programs take DAT_EXTENSION_IB as a promise of immediate data, so a device without that reports none.
  if (!device.immediate_data) return;
  out.extension_supported = DAT_EXTENSION_IB;
  out.extension_version = DAT_IB_EXTENSION_VERSION;
}

void describe_provider(Ia& ia, const ia::Capabilities& device, DAT_PROVIDER_ATTR& out) {
  make_named_attributes(ia, device);
  std::memset(static_cast<void*>(&out), 0, sizeof out);  // it has a const member, so it cannot be assigned
  set_name(out.provider_name, "redat");
  out.provider_version_major = REDAT_MAJOR;
  out.provider_version_minor = REDAT_MINOR;
  // At dat_ia_close the stock registry looks the adapter's line up by these three, so they must match it.
  out.dapl_version_major = ia.info().dapl_version_major;
  out.dapl_version_minor = ia.info().dapl_version_minor;
  out.is_thread_safe = ia.info().is_thread_safe;
  out.lmr_mem_types_supported = static_cast<DAT_MEM_TYPE>(DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL);
  out.iov_ownership_on_return = DAT_IOV_CONSUMER;
  out.dat_qos_supported = DAT_QOS_BEST_EFFORT;
  out.completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
      DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
      DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
      DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  out.max_private_data_size = device.max_private_data;
  out.supports_multipath = dat_boolean(device.multipath);
  out.ep_creator = DAT_PSP_CREATES_EP_IFASKED;
  out.pz_support = DAT_PZ_UNIQUE;
  out.optimal_buffer_alignment = 64;
  for (const auto& row : out.evd_stream_merging_supported) {
    std::fill_n(const_cast<DAT_BOOLEAN*>(row), std::size(row), DAT_TRUE);
  }
  const bool srq = device.max_shared_queues > 0;
  out.srq_supported = out.srq_ep_pz_difference_supported = dat_boolean(srq);
  // These attributes are sets, which the standard encodes with one hexadecimal digit for each member.
  out.srq_watermarks_supported = srq ? 0x111 : 0x110;
  out.srq_info_supported = srq ? 0x11 : 0;
  out.ep_recv_info_supported = 0x11;
  out.rmr_scope_supported = device.link_windows ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ;
  out.num_provider_specific_attr = static_cast<DAT_COUNT>(ia.named_attributes.size());
  out.provider_specific_attr = ia.named_attributes.data();
}

// Where the stock library said something else on this line, a program may have come to rely on it.
void describe_as_stock(const ia::Capabilities& device, DAT_IA_ATTR& out) {
  out.max_evd_qlen = std::min(out.max_evd_qlen, device.max_completions);
  out.max_rdma_read_in = device.max_reads_in;
  out.max_rdma_read_out = device.max_reads_out;
  out.max_srqs = out.max_ep_per_srq = out.max_recv_per_srq = 0;
}

void describe_as_stock(const Ia& ia, DAT_PROVIDER_ATTR& out) {
  set_name(out.provider_name, ia.provider().name);
  out.provider_version_major = ia.info().dapl_version_major;
  out.provider_version_minor = ia.info().dapl_version_minor;
  out.optimal_buffer_alignment = 256;
  out.srq_supported = out.srq_ep_pz_difference_supported = DAT_FALSE;
  out.srq_watermarks_supported = out.srq_info_supported = 0;
}

}  // namespace

void query_attributes(Ia& ia, DAT_IA_ATTR_MASK adapter_mask, DAT_IA_ATTR* adapter,
                      DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR* provider, int position) {
  if (adapter_mask != 0) required(adapter, position + 1);
  if (provider_mask != 0) required(provider, position + 3);
  const ia::Capabilities& device = ia.adapter().capabilities();
  if (provider_mask != 0) describe_provider(ia, device, *provider);
  if (adapter_mask != 0) describe_adapter(ia, device, *adapter);
  if (!ia.is_stock_line()) return;
  if (provider_mask != 0) describe_as_stock(ia, *provider);
  if (adapter_mask != 0) describe_as_stock(device, *adapter);
}

}  // namespace redat::dapl
