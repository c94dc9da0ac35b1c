#include "tools/fabric/counters.h"

#include <infiniband/mad.h>

#include <charconv>

namespace redat::fabric {
namespace {

constexpr size_t kErrorCountersSize = 24;  // PortCounters, up to the first traffic counter.

struct Layout {
  const char* name;
  MAD_FIELDS field;
  unsigned bits;
  bool link_fault;
  const char* file = name;
};

// link_downed is no fault here: every reboot at the other end of the cable counts.
constexpr std::array<Layout, 12> kLayouts{{
    {"symbol_error", IB_PC_ERR_SYM_F, 16, true},
    {"link_error_recovery", IB_PC_LINK_RECOVERS_F, 8, true},
    {"link_downed", IB_PC_LINK_DOWNED_F, 8, false},
    {"port_rcv_errors", IB_PC_ERR_RCV_F, 16, true},
    {"port_rcv_remote_physical_errors", IB_PC_ERR_PHYSRCV_F, 16, false},
    {"port_rcv_switch_relay_errors", IB_PC_ERR_SWITCH_REL_F, 16, false},
    {"port_xmit_discards", IB_PC_XMT_DISCARDS_F, 16, false},
    {"port_xmit_constraint_errors", IB_PC_ERR_XMTCONSTR_F, 8, false},
    {"port_rcv_constraint_errors", IB_PC_ERR_RCVCONSTR_F, 8, false},
    {"local_link_integrity_errors", IB_PC_ERR_LOCALINTEG_F, 4, true},
    {"excessive_buffer_overrun_errors", IB_PC_ERR_EXCESS_OVR_F, 4, true},
    {"vl15_dropped", IB_PC_VL15_DROPPED_F, 16, false, "VL15_dropped"},
}};

Counter make_counter(const Layout& layout, uint32_t value) {
  return {layout.name, value, value == (1U << layout.bits) - 1, layout.link_fault};
}

}  // namespace

Counters query_counters(Channel& channel, Lid lid, unsigned port, uint8_t sl, uint16_t pkey) {
  Request request;
  request.service = Service::performance;
  request.attribute = IB_GSI_PORT_COUNTERS;
  request.lid = lid;
  request.sl = sl;
  request.pkey = pkey;
  mad_set_field(request.data.data(), 0, IB_PC_PORT_SELECT_F, port);
  Reply reply = channel.ask(request);
  uint8_t* data = reply.data(kErrorCountersSize).data();
  Counters counters;
  for (const Layout& layout : kLayouts) {
    counters.push_back(make_counter(layout, mad_get_field(data, 0, layout.field)));
  }
  return counters;
}

std::optional<Counters> kernel_counters(const LocalPort& port) {
  Counters counters;
  for (const Layout& layout : kLayouts) {
    const std::string text = read_attribute(port.directory + "/counters/" + layout.file).value_or("");
    uint32_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
    counters.push_back(make_counter(layout, value));
  }
  return counters;
}

std::string link_faults(const Counters& counters) {
  std::string text;
  for (const Counter& counter : counters) {
    if (!counter.link_fault || counter.value == 0) continue;
    text.append(text.empty() ? "" : ", ").append(counter.name).append(" ");
    text.append(std::to_string(counter.value)).append(counter.saturated ? " or more" : "");
  }
  return text;
}

}  // namespace redat::fabric
