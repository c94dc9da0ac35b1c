#include "tools/admin/fabric_service.h"

#include <atomic>

#include "redat/admin/v1/fabric.grpc.pb.h"
#include "tools/admin/messages.h"
#include "tools/common/escape.h"
#include "tools/fabric/queries.h"

namespace redat::admin {
namespace {

using Context = grpc::ServerContext;
using grpc::Status;
using tools::escape;

// The SA serves the whole subnet, so this server's clients must not be able to flood it.
constexpr int kMostQueries = 8;

static_assert(static_cast<int>(fabric::Verdict::ok) == v1::FABRIC_VERDICT_OK &&
              static_cast<int>(fabric::Verdict::bad_reply) == v1::FabricVerdict_MAX);

void fill(const fabric::Diagnosis& diagnosis, v1::FabricDiagnosis& out) {
  out.set_verdict(static_cast<v1::FabricVerdict>(diagnosis.verdict));
  out.set_summary(escape(diagnosis.summary));
  out.set_remedy(escape(diagnosis.remedy));
}

void fill(const fabric::Node& node, v1::FabricNode& out) {
  out.set_lid(node.lid);
  out.set_type(to_text(node.type));
  out.set_port(node.port);
  out.set_port_count(node.port_count);
  out.set_node_guid(fabric::hex(node.node_guid, 16));
  out.set_port_guid(fabric::hex(node.port_guid, 16));
  out.set_system_guid(fabric::hex(node.system_guid, 16));
  out.set_vendor_id(node.vendor_id);
  out.set_device_id(node.device_id);
  out.set_description(escape(node.description));
}

void fill(const fabric::Path& path, v1::FabricPath& out) {
  out.set_source_lid(path.source_lid);
  out.set_source_gid(fabric::gid_text(path.source_gid));
  out.set_destination_lid(path.destination_lid);
  out.set_destination_gid(fabric::gid_text(path.destination_gid));
  out.set_sl(path.sl);
  out.set_mtu_bytes(path.mtu_bytes);
  out.set_rate_gbps(path.rate_gbps);
  out.set_rate_code(path.rate_code);
  out.set_pkey(fabric::hex(path.pkey, 4));
  out.set_packet_lifetime_seconds(static_cast<double>(path.packet_lifetime_ns) / 1e9);
  out.set_hop_limit(path.hop_limit);
  out.set_traffic_class(path.traffic_class);
}

void fill(const fabric::PortReport& report, v1::FabricPort& out) {
  const fabric::LocalPort& port = report.port;
  out.set_name(escape(port.name()));
  out.set_link_layer(to_text(port.link_layer));
  fill(report.diagnosis, *out.mutable_diagnosis());
  if (!port.readable) return;
  out.set_state(to_text(port.state));
  out.set_physical_state(to_text(port.physical_state));
  out.set_rate(escape(port.rate));
  out.set_lid(port.lid);
  out.set_lmc(port.lmc);
  out.set_gid(fabric::gid_text(port.gid));
  out.set_sm_lid(port.sm_lid);
  out.set_sm_sl(port.sm_sl);
  if (report.manager) fill(*report.manager, *out.mutable_manager());
  for (const uint16_t pkey : port.pkeys()) out.add_pkeys(fabric::hex(pkey, 4));
  for (const fabric::Counter& counter : report.counters) {
    v1::FabricCounter& added = *out.add_counters();
    added.set_name(counter.name);
    added.set_value(counter.value);
    added.set_saturated(counter.saturated);
  }
  for (const std::string& warning : report.warnings) out.add_warnings(escape(warning));
}

class FabricService final : public v1::Fabric::Service {
 public:
  Status ListFabricPorts(Context* context, const v1::ListFabricPortsRequest* request,
                         v1::ListFabricPortsResponse* out) override {
    return answer(*context, request->port(), *out, [&](const fabric::Options& options) {
      const fabric::PortsReport report = fabric::query_ports(options);
      for (const fabric::PortReport& port : report.ports) fill(port, *out->add_ports());
      return report.diagnosis;
    });
  }

  Status GetFabricPath(Context* context, const v1::GetFabricPathRequest* request,
                       v1::GetFabricPathResponse* out) override {
    return answer(*context, request->port(), *out, [&](const fabric::Options& options) {
      std::optional<uint16_t> pkey;
      if (!request->pkey().empty()) pkey = fabric::parse_pkey(request->pkey());
      const fabric::PathReport report =
          fabric::query_path(options, fabric::parse_destination(request->destination()), pkey);
      out->set_port(escape(report.port));
      if (report.path) fill(*report.path, *out->mutable_path());
      if (report.destination) fill(*report.destination, *out->mutable_destination());
      for (const std::string& warning : report.warnings) out->add_warnings(escape(warning));
      return report.diagnosis;
    });
  }

  Status ListFabricNodes(Context* context, const v1::ListFabricNodesRequest* request,
                         v1::ListFabricNodesResponse* out) override {
    return answer(*context, request->port(), *out, [&](const fabric::Options& options) {
      const fabric::NodesReport report = fabric::query_nodes(options);
      out->set_port(escape(report.port));
      for (const fabric::Node& node : report.nodes) fill(node, *out->add_nodes());
      return report.diagnosis;
    });
  }

 private:
  template <class Response, class Query>
  Status answer(const Context& context, const std::string& port, Response& out, const Query& query) {
    Status status(grpc::StatusCode::RESOURCE_EXHAUSTED, "the server has too many fabric queries under way");
    if (++queries_ <= kMostQueries) {
      try {
        fabric::Options options;
        options.port = port;
        options.patience = fabric::Patience::within(context.deadline() - std::chrono::system_clock::now());
        out.set_host(host_name());
        fill(query(options), *out.mutable_diagnosis());
        status = Status::OK;
      } catch (const std::invalid_argument& error) {
        status = {grpc::StatusCode::INVALID_ARGUMENT, escape(error.what())};
      } catch (const std::exception& error) {
        status = {grpc::StatusCode::INTERNAL, escape(error.what())};
      }
    }
    --queries_;
    return status;
  }

  static inline std::atomic<int> queries_{0};  // of all this process's servers
};

}  // namespace

std::unique_ptr<grpc::Service> make_fabric_service() { return std::make_unique<FabricService>(); }

}  // namespace redat::admin
