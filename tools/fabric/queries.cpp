#include "tools/fabric/queries.h"

#include <infiniband/mad.h>

#include <algorithm>
#include <future>
#include <stdexcept>

namespace redat::fabric {
namespace {

constexpr size_t kNodeInfoSize = 40;

std::vector<LocalPort> matching_ports(const Options& options) {
  std::vector<LocalPort> ports = local_ports(options.sysfs);
  if (options.port.empty() || ports.empty()) return ports;
  std::string known;
  for (const LocalPort& port : ports) known.append(known.empty() ? "" : ", ").append(port.name());
  std::erase_if(ports, [&](const LocalPort& port) {
    return options.port != port.device && options.port != port.name();
  });
  if (ports.empty()) throw std::invalid_argument("there is no such port; this host has " + known);
  return ports;
}

// The first of the InfiniBand ports that have come furthest towards being active, or null.
const LocalPort* best_port(const std::vector<LocalPort>& ports) {
  const LocalPort* best = nullptr;
  for (const LocalPort& port : ports) {
    if (port.link_layer == LinkLayer::infiniband && (!best || port.state > best->state)) best = &port;
  }
  return best;
}

// Fills in a report through the best port, unless its state already tells what is wrong.
template <typename Report, typename Ask>
Report ask_subnet(const Options& options, const std::vector<LocalPort>& ports, Ask ask) {
  Report report;
  const LocalPort* port = best_port(ports);
  report.diagnosis = port ? diagnose_port(*port) : no_subnet(ports);
  if (port) report.port = port->name();
  if (!port || !report.diagnosis.ok()) return report;
  try {
    Channel channel(*port, options.patience);
    report.diagnosis = ask(channel, report);
  } catch (const Error& error) {
    report.diagnosis = diagnose_error(error);
  }
  return report;
}

// Counters add up from their last reset, so they are a warning and never the verdict.
void warn_of_faults(const std::string& whose, const Counters& counters, std::vector<std::string>& warnings) {
  const std::string faults = link_faults(counters);
  if (faults.empty()) return;
  warnings.push_back("the link of " + whose + " has had errors (" + faults +
                     "); if they are still rising, reseat or replace its cable");
}

Counters local_counters(const LocalPort& port, Channel* channel, std::vector<std::string>& warnings) {
  std::optional<Counters> counters;
  std::string failure = "its performance agent cannot be asked";
  try {
    if (channel) {
      counters = query_counters(*channel, port.lid, static_cast<unsigned>(port.number), 0, kDefaultPartition);
    }
  } catch (const Error& error) {
    failure = error.what();
  }
  if (!counters) counters = kernel_counters(port);
  if (!counters) {
    warnings.push_back("no error counters for " + port.name() + ": " + failure);
    return {};
  }
  warn_of_faults(port.name(), *counters, warnings);
  return *counters;
}

PortReport examine_port(const LocalPort& port, const Options& options) {
  PortReport report{port, diagnose_port(port), std::nullopt, {}, {}};
  if (!port.readable) return report;
  std::optional<Channel> channel;
  try {
    if (report.diagnosis.ok()) {
      channel.emplace(port, options.patience);
      // A port remembers a manager that has gone, so only an answer shows that there is one.
      report.manager = find_node(*channel, port.sm_lid);
      report.diagnosis.summary += ", and its subnet manager answers";
    }
  } catch (const Error& error) {
    report.diagnosis = diagnose_error(error);
  }
  report.counters = local_counters(port, channel ? &*channel : nullptr, report.warnings);
  return report;
}

std::string pkey_list(const LocalPort& port) {
  std::string text;
  for (const uint16_t pkey : port.pkeys()) text.append(text.empty() ? "" : ", ").append(hex(pkey, 4));
  return text.empty() ? "none" : text;
}

Diagnosis partition_not_shared(const std::string& summary) {
  return {Verdict::partition_not_shared, summary,
          "Use a partition that both ports are in, or put both in one in the subnet manager's configuration "
          "(OpenSM: partitions.conf). At least one of them must be a full member."};
}

// The SA gives the same answer for a port that is absent and for one outside our partitions. A port's own
// management agent is in no partition, so it tells the two apart.
enum class Presence { present, absent, unknown };

Presence presence_of(Channel& channel, const Destination& destination) {
  const Lid* lid = std::get_if<Lid>(&destination);
  if (!lid) return Presence::unknown;
  Request request;
  request.service = Service::node_agent;
  request.attribute = IB_ATTR_NODE_INFO;
  request.lid = *lid;
  try {
    channel.ask(request).data(kNodeInfoSize);
    return Presence::present;
  } catch (const Error& error) {
    return error.fault() == Fault::timeout ? Presence::absent : Presence::unknown;
  }
}

Diagnosis explain_unlisted(Channel& channel, const Destination& destination) {
  const std::string target = destination_text(destination);
  const Presence presence = presence_of(channel, destination);
  if (presence == Presence::present) {
    return partition_not_shared(target + " is on the subnet, but the SA hides it from " +
                                channel.port().name() +
                                ": they share no partition (keys here: " + pkey_list(channel.port()) + ")");
  }
  Diagnosis diagnosis{Verdict::unknown_destination, "the SA knows no port with " + target,
                      "Run `datctl fabric ports` on the peer: its link may be down, its address may have "
                      "changed, or it may be on another subnet."};
  if (presence == Presence::absent) {
    diagnosis.summary += ", and nothing answers there";
  } else {
    diagnosis.summary += ", or hides it because it shares no partition with " + channel.port().name();
    diagnosis.remedy += std::holds_alternative<Gid>(destination)
                            ? " If it is active, ask again with its LID, which tells the two cases apart."
                            : " If it is active, compare its partition keys with those here.";
  }
  return diagnosis;
}

Diagnosis explain_missing_path(Channel& channel, const Destination& destination, std::optional<uint16_t> pkey,
                               PathReport& report) {
  const std::string target = destination_text(destination);
  report.destination = find_node(channel, destination);
  if (pkey) {
    if (const auto other = find_path(channel, destination, std::nullopt)) {
      const bool limited = !(channel.port().pkey_table[*channel.port().pkey_index(*pkey)] & kFullMember);
      return partition_not_shared(target + " is not " + (limited ? "a full member of" : "in") +
                                  " partition " + hex(*pkey, 4) +
                                  (limited ? ", and neither is this port" : "") +
                                  "; there is a path in partition " + hex(other->pkey, 4));
    }
  }
  if (!report.destination) return explain_unlisted(channel, destination);
  return {Verdict::no_path, "the SA knows " + target + ", but has no path to it from " + report.port,
          "Check that a GID's prefix is this subnet's, and that the ports share a partition with a full "
          "member. Then look in the subnet manager's log for routing or QoS errors."};
}

// The SA answers from its last sweep, so try the path itself.
Diagnosis try_path(Channel& channel, const Destination& destination, PathReport& report) {
  const Path& path = *report.path;
  const std::string target = destination_text(destination);
  try {
    report.destination = find_node(channel, path.destination_lid);
  } catch (const Error& error) {
    report.warnings.push_back("no node record for " + target + ": " + error.what());
  }
  try {
    const unsigned port = report.destination ? report.destination->port : 1;
    const Counters counters = query_counters(channel, path.destination_lid, port, path.sl, path.pkey);
    if (report.destination && path.destination_lid != path.source_lid) {
      warn_of_faults(target, counters, report.warnings);
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::no_access) throw;
    if (error.fault() == Fault::timeout) {
      return {Verdict::destination_silent, "the SA has a path to " + target + ", but " + error.what(),
              "The peer or a link on the way has failed since the subnet manager's last sweep, or the peer "
              "ignores performance queries. Run `datctl fabric ports` there, and ibtracert from here."};
    }
    // Any reply, even a refusal, has travelled the path both ways.
    report.warnings.push_back("no error counters for " + target + ": " + error.what());
  }
  return {Verdict::ok, target + " is reachable from " + report.port, ""};
}

Diagnosis trace(Channel& channel, const Destination& destination, std::optional<uint16_t> pkey,
                PathReport& report) {
  const LocalPort& port = channel.port();
  if (pkey && !port.pkey_index(*pkey)) {
    return partition_not_shared(port.name() + " is not in partition " + hex(*pkey, 4) +
                                " (its keys: " + pkey_list(port) + ")");
  }
  local_counters(port, &channel, report.warnings);
  report.path = find_path(channel, destination, pkey);
  return report.path ? try_path(channel, destination, report)
                     : explain_missing_path(channel, destination, pkey, report);
}

}  // namespace

PortsReport query_ports(const Options& options) {
  const std::vector<LocalPort> ports = matching_ports(options);
  const LocalPort* best = best_port(ports);
  PortsReport report{no_subnet(ports), {}};
  // All at once, so that a host with many ports waits only once for a manager that has gone.
  std::vector<std::future<PortReport>> pending;
  pending.reserve(ports.size());
  for (const LocalPort& port : ports) {
    pending.push_back(std::async(std::launch::async, [&] { return examine_port(port, options); }));
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const Diagnosis& diagnosis = report.ports.emplace_back(pending[i].get()).diagnosis;
    if (!report.diagnosis.ok() && (diagnosis.ok() || &ports[i] == best)) report.diagnosis = diagnosis;
  }
  return report;
}

PathReport query_path(const Options& options, const Destination& destination, std::optional<uint16_t> pkey) {
  const std::vector<LocalPort> ports = matching_ports(options);
  auto report = ask_subnet<PathReport>(options, ports, [&](Channel& channel, PathReport& partial) {
    return trace(channel, destination, pkey, partial);
  });
  if (report.diagnosis.ok()) return report;
  for (const LocalPort& port : ports) {
    if (port.active() && port.name() != report.port) {
      report.warnings.push_back(port.name() + " is active too, and was not tried: --port " + port.name());
    }
  }
  return report;
}

NodesReport query_nodes(const Options& options) {
  return ask_subnet<NodesReport>(options, matching_ports(options), [](Channel& channel, NodesReport& report) {
    report.nodes = node_table(channel);
    return Diagnosis{Verdict::ok, "ports known to the SA: " + std::to_string(report.nodes.size()), ""};
  });
}

}  // namespace redat::fabric
