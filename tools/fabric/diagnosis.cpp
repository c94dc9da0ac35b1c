#include "tools/fabric/diagnosis.h"

namespace redat::fabric {
namespace {

Diagnosis link_down(const LocalPort& port) {
  const std::string summary = port.name() + " has no link (" + to_text(port.physical_state) + ")";
  switch (port.physical_state) {
    case PhysicalState::disabled:
      return {Verdict::link_down, summary,
              "The port was switched off. Enable it with ibportstate, or reload its driver."};
    case PhysicalState::training:
    case PhysicalState::recovering:
      return {Verdict::link_down, summary,
              "There is a signal, but it does not hold. Reseat or replace the cable, and check that both "
              "ends allow the same speed and width."};
    default:
      return {Verdict::link_down, summary,
              "Check the cable, and that the switch port at its other end is powered and enabled."};
  }
}

}  // namespace

Diagnosis no_subnet(const std::vector<LocalPort>& ports) {
  std::string reason;
  for (const LocalPort& port : ports) {
    reason.append(reason.empty() ? "" : ", ")
        .append(port.name())
        .append(" is ")
        .append(to_text(port.link_layer));
  }
  if (ports.empty()) {
    return {Verdict::no_subnet, "there is no InfiniBand subnet to ask: this host has no RDMA device",
            "If an adapter is fitted, load its driver. The shared-memory and TCP adapters need no subnet."};
  }
  return {Verdict::no_subnet, "there is no InfiniBand subnet to ask: " + reason,
          "Such a port has no subnet manager. Look at the IP network instead: `ip route get`, `ip neighbour` "
          "and `ping`."};
}

Diagnosis diagnose_port(const LocalPort& port) {
  if (port.link_layer != LinkLayer::infiniband) return no_subnet({port});
  if (!port.readable) {
    return {Verdict::no_access, "cannot read the state of " + port.name(),
            "The device may be resetting or going away. Look in the kernel's log."};
  }
  if (port.state == PortState::armed) {
    return {Verdict::no_subnet_manager,
            "a subnet manager began to configure " + port.name() + ", but has not activated it",
            "Try again in a few seconds. If the port stays armed, read the subnet manager's log."};
  }
  if (!port.active() && port.state != PortState::initializing) return link_down(port);
  if (!port.active() || port.lid == 0 || port.sm_lid == 0) {
    return {Verdict::no_subnet_manager, port.name() + " has a link, but no subnet manager has configured it",
            "Start a subnet manager on this subnet: opensm on one host, or the one in a managed switch."};
  }
  return {Verdict::ok, port.name() + " is active", ""};
}

Diagnosis diagnose_error(const Error& error) {
  switch (error.fault()) {
    case Fault::no_access:
      return {Verdict::no_access, error.what(),
              "Subnet queries need the ib_umad module (`modprobe ib_umad`) and access to "
              "/dev/infiniband/umad*, which usually only root has."};
    case Fault::timeout:
      return {Verdict::no_subnet_manager, error.what(),
              "Ports stay active after their subnet manager stops, but no new connection can find its path. "
              "Restart the manager. If it is running, it is overloaded or cut off: try a longer --timeout."};
    case Fault::busy:
      return {Verdict::manager_busy, error.what(),
              "Try again later. If this lasts, look for a job that floods the SA with queries, or for a "
              "flapping link that keeps the manager sweeping."};
    case Fault::refused:
      return {Verdict::query_refused, error.what(), "The subnet manager's log should give its reason."};
    case Fault::bad_reply:
      break;
  }
  return {Verdict::bad_reply, error.what(),
          "None of that reply is shown. Try again; if it recurs, check the links to the subnet manager, and "
          "read its log."};
}

}  // namespace redat::fabric
