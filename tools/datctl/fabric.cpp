#include "tools/datctl/fabric.h"

#include <cstdio>

#include "redat/admin/v1/fabric.pb.h"
#include "tools/datctl/api.h"
#include "tools/fabric/address.h"

namespace redat::datctl {
namespace {

using std::to_string;
using Texts = google::protobuf::RepeatedPtrField<std::string>;

std::string number_text(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.4g", value);
  return text;
}

std::string lifetime_text(double seconds) {
  if (seconds < 1e-3) return number_text(seconds * 1e6) + " us";
  return seconds < 1 ? number_text(seconds * 1e3) + " ms" : number_text(seconds) + " s";
}

std::string pkey_text(const std::string& pkey) {
  const bool full = std::strtoul(pkey.c_str(), nullptr, 16) & fabric::kFullMember;
  return pkey + (full ? " (full)" : " (limited)");
}

void add_item(std::string& list, const std::string& item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

std::string counters_text(const v1::FabricPort& port) {
  std::string text;
  for (const v1::FabricCounter& counter : port.counters()) {
    if (counter.value() == 0) continue;
    add_item(text,
             counter.name() + ' ' + to_string(counter.value()) + (counter.saturated() ? " or more" : ""));
  }
  return text.empty() && !port.counters().empty() ? "all zero" : text;
}

std::string node_name(const v1::FabricNode& node) {
  return node.description().empty() ? "" : " (" + node.description() + ')';
}

// "no subnet manager: what was seen", then the remedy and the warnings.
std::string diagnosis_text(const v1::FabricDiagnosis& diagnosis, const Texts& warnings = {}) {
  constexpr std::string_view kPrefix = "FABRIC_VERDICT_";
  // A newer server may send a verdict that has no name here.
  std::string verdict = v1::FabricVerdict_Name(diagnosis.verdict());
  verdict = verdict.empty() ? "unknown" : verdict.substr(kPrefix.size());
  for (char& letter : verdict) letter = letter == '_' ? ' ' : static_cast<char>(std::tolower(letter));
  std::string text = wrapped(verdict + ": " + printable(diagnosis.summary()), 0);
  if (!diagnosis.remedy().empty()) text += wrapped("remedy: " + printable(diagnosis.remedy()), 0);
  for (const std::string& warning : warnings) text += wrapped("warning: " + printable(warning), 0);
  return text;
}

std::string port_text(const v1::FabricPort& port) {
  if (port.state().empty()) return diagnosis_text(port.diagnosis());
  std::string pkeys;
  for (const std::string& pkey : port.pkeys()) add_item(pkeys, pkey_text(pkey));
  Table table;
  table.add({"port", port.name()});
  table.add({"state", port.state() + ", " + port.physical_state()});
  table.add({"rate", port.rate()});
  table.add({"LID", port.lid() == 0 ? "" : to_string(port.lid()) + ", LMC " + to_string(port.lmc())});
  table.add({"GID", port.gid()});
  table.add({"subnet manager",
             port.sm_lid() == 0 ? "" : "LID " + to_string(port.sm_lid()) + node_name(port.manager())});
  table.add({"partition keys", pkeys});
  table.add({"error counters", counters_text(port)});
  return table.text() + diagnosis_text(port.diagnosis(), port.warnings());
}

std::string as_text(const v1::ListFabricPortsResponse& answer) {
  if (answer.diagnosis().verdict() == v1::FABRIC_VERDICT_NO_SUBNET) return diagnosis_text(answer.diagnosis());
  std::string text;
  for (const v1::FabricPort& port : answer.ports())
    text.append(text.empty() ? "" : "\n").append(port_text(port));
  return text;
}

std::string as_text(const v1::GetFabricPathResponse& answer) {
  Table table;
  if (answer.has_path()) {
    const v1::FabricPath& path = answer.path();
    const auto end = [](uint32_t lid, const std::string& gid) {
      return "LID " + to_string(lid) + ", GID " + gid;
    };
    table.add({"from", end(path.source_lid(), path.source_gid()) + " (" + answer.port() + ')'});
    table.add({"to", end(path.destination_lid(), path.destination_gid()) + node_name(answer.destination())});
    table.add({"SL", to_string(path.sl())});
    table.add({"MTU", to_string(path.mtu_bytes()) + " bytes"});
    table.add({"rate", path.rate_gbps() > 0 ? number_text(path.rate_gbps()) + " Gb/s"
                                            : "unknown (code " + to_string(path.rate_code()) + ')'});
    table.add({"partition", path.pkey()});
    table.add({"packet lifetime", lifetime_text(path.packet_lifetime_seconds())});
  }
  return table.text() + diagnosis_text(answer.diagnosis(), answer.warnings());
}

std::string as_text(const v1::ListFabricNodesResponse& answer) {
  if (answer.diagnosis().verdict() != v1::FABRIC_VERDICT_OK) return diagnosis_text(answer.diagnosis());
  Table table({">LID", "TYPE", ">PORT", "PORT GUID", "NODE GUID", "DESCRIPTION"});
  for (const v1::FabricNode& node : answer.nodes()) {
    table.add({to_string(node.lid()), node.type(), to_string(node.port()), node.port_guid(), node.node_guid(),
               node.description()});
  }
  return table.text();
}

template <class Response, class Request>
Exit ask(const Options& options, const FabricQuestion& question, Request request) {
  request.set_port(printable(question.port));
  Session session(options);
  const auto answers = session.collect<Response>([&](const Client& client) {
    Response answer;
    client.call(request, answer);
    return answer;
  });
  Exit status = session.status();
  for (const std::optional<Response>& answer : answers) {
    if (!answer) continue;
    if (!options.json && answers.size() > 1) print("== " + printable(answer->host()) + '\n');
    print(options.json ? json_line(*answer) : as_text(*answer));
    const v1::FabricVerdict verdict = answer->diagnosis().verdict();
    if (status == kSuccess && verdict != v1::FABRIC_VERDICT_OK) {
      status = verdict == v1::FABRIC_VERDICT_NO_ACCESS ? kDenied : kFailed;
    }
  }
  return status;
}

}  // namespace

Exit fabric_ports(const Options& options, const FabricQuestion& question) {
  return ask<v1::ListFabricPortsResponse>(options, question, v1::ListFabricPortsRequest());
}

Exit fabric_path(const Options& options, const FabricQuestion& question) {
  v1::GetFabricPathRequest request;
  request.set_destination(printable(question.destination));
  request.set_pkey(printable(question.pkey));
  return ask<v1::GetFabricPathResponse>(options, question, request);
}

Exit fabric_nodes(const Options& options, const FabricQuestion& question) {
  return ask<v1::ListFabricNodesResponse>(options, question, v1::ListFabricNodesRequest());
}

}  // namespace redat::datctl
