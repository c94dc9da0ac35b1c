#include "tools/datctl/api.h"

#include <google/protobuf/util/json_util.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <set>

#include "tools/common/escape.h"
#include "tools/common/number.h"
#include "tools/common/resolved.h"
#include "tools/datctl/terminal.h"

namespace redat::datctl {
namespace {

constexpr std::string_view kStatePrefix = "ENDPOINT_STATE_";

// A newer server may send a value that has no name here.
std::string short_name(const std::string& name, std::string_view prefix) {
  return name.empty() || name.ends_with("_UNSPECIFIED") ? "UNKNOWN" : name.substr(prefix.size());
}

Table::Row joined(Table::Row row, const Table::Row& rest) {
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

admin::Failure bad_filter(const std::string& problem) { return {admin::Code::invalid_argument, problem}; }

void check_transport(const std::string& name) {
  constexpr std::array<std::string_view, 7> kKnown{"", "verbs", "shm", "tcp", "udp", "soft", "auto"};
  if (std::find(kKnown.begin(), kKnown.end(), name) != kKnown.end()) return;
  throw bad_filter("'" + name + "' is not a transport: use verbs, shm, tcp, udp or soft");
}

// A host's addresses, as servers spell them.
std::set<std::string> resolve(const std::string& host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (host.empty() || (bracketed && host.find('%') != host.npos)) return {host};
  const tools::Resolved found(bracketed ? host.substr(1, host.size() - 2) : host);
  if (!found) throw bad_filter("cannot resolve '" + host + "' in --address: " + found.problem());
  std::set<std::string> addresses;
  for (const addrinfo& one : found) {
    char text[NI_MAXHOST] = "";
    getnameinfo(one.ai_addr, one.ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
    addresses.insert(one.ai_family == AF_INET6 ? '[' + std::string(text) + ']' : text);
  }
  return addresses;
}

void set_address(const std::string& address, v1::Filter& filter) {
  const size_t colon = address.rfind(':');
  const bool qualified = colon != address.npos && (address.find(':') == colon || address[colon - 1] == ']');
  const std::string host = qualified ? address.substr(0, colon) : address;
  const auto qualifier = qualified ? tools::to_number<uint64_t>(address.substr(colon + 1)) : 0;
  if (!qualifier) throw bad_filter("'" + address + "' is not HOST, HOST:QUALIFIER or :QUALIFIER");
  std::string all;
  for (const std::string& one : resolve(host)) {
    *(all.empty() ? filter.mutable_address() : filter.add_other_addresses()) =
        printable(qualified ? one + ':' + std::to_string(*qualifier) : one);
    all += ' ' + one;
  }
  // A host's name often stands for another network than the job's.
  if (all != ' ' + host) std::fprintf(stderr, "datctl: %s is%s\n", printable(host).c_str(), all.c_str());
}

}  // namespace

std::string json_line(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) throw std::runtime_error("cannot write JSON: " + status.ToString());
  return json.insert(1, json == "{}" ? R"("version":1)" : R"("version":1,)").append("\n");
}

google::protobuf::Duration to_duration(double seconds) {
  google::protobuf::Duration duration;
  duration.set_seconds(static_cast<int64_t>(seconds));
  duration.set_nanos(static_cast<int32_t>((seconds - static_cast<double>(duration.seconds())) * 1e9));
  return duration;
}

v1::Filter to_filter(const Selection& selection) {
  check_transport(selection.transport);
  v1::Filter filter;
  filter.set_pid(selection.pid);
  filter.set_program(printable(selection.program));
  filter.set_adapter(printable(selection.adapter));
  filter.set_transport(printable(selection.transport));
  set_address(selection.address, filter);
  filter.set_job(printable(selection.job));
  if (selection.rank) filter.set_rank(*selection.rank);
  if (selection.stalled) *filter.mutable_stalled_for() = to_duration(selection.threshold);
  filter.set_id(printable(selection.id));
  return filter;
}

v1::EndpointState parse_state(const std::string& name) {
  std::string full(kStatePrefix);
  for (const unsigned char letter : name)
    full += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  v1::EndpointState state = v1::ENDPOINT_STATE_UNSPECIFIED;
  if (name.empty() || v1::EndpointState_Parse(full, &state)) return state;
  throw admin::Failure(
      admin::Code::invalid_argument,
      "'" + tools::escape(name) + "' is not a DAT endpoint state, such as connected or disconnected");
}

std::string state_text(v1::EndpointState state) {
  return short_name(v1::EndpointState_Name(state), kStatePrefix);
}

std::string outcome_text(v1::Outcome outcome) { return short_name(v1::Outcome_Name(outcome), "OUTCOME_"); }

std::string kind_text(v1::ServicePointKind kind) {
  return short_name(v1::ServicePointKind_Name(kind), "SERVICE_POINT_KIND_");
}

std::string api_versions_text(const v1::Process& process) {
  std::string text;
  for (const std::string& version : process.api_versions()) text += (text.empty() ? "" : ",") + version;
  return text;
}

std::string age_text(const google::protobuf::Duration& age) {
  return duration_text(static_cast<double>(age.seconds()) + age.nanos() / 1e9);
}

std::string time_text(const google::protobuf::Timestamp& time) {
  return clock_text(time.seconds(), time.nanos());
}

std::string reason_text(const v1::ClosedConnection& closed) {
  std::string text = closed.stage().empty() ? closed.reason() : closed.stage() + ": " + closed.reason();
  if (closed.raw_status() != 0) text += " (status " + std::to_string(closed.raw_status()) + ")";
  return closed.peer_pid() == 0 ? text : text + "; the peer was " + peer_text(closed);
}

std::string fill_text(const v1::EvdFill& evd) {
  return evd.length() == 0 ? "" : std::to_string(evd.fill()) + '/' + std::to_string(evd.length());
}

std::string idle_text(const v1::Endpoint& endpoint) {
  return endpoint.has_idle_duration() ? age_text(endpoint.idle_duration()) : "";
}

std::string qp_text(const v1::Endpoint& endpoint) {
  return endpoint.qp_number() == 0 ? "" : std::to_string(endpoint.qp_number());
}

std::string wait_text(const v1::Endpoint& endpoint) {
  if (endpoint.wait() == v1::WAIT_UNSPECIFIED) return "";
  return short_name(v1::Wait_Name(endpoint.wait()), "WAIT_") + ':' + age_text(endpoint.wait_age());
}

ObjectTable::ObjectTable(const Session& session, const Table::Row& headings)
    : with_host_(session.clients().size() > 1),
      table_(joined({"HOST", "ID", "PROGRAM", "JOB", ">RANK"}, headings)) {}

void ObjectTable::add(const std::string& id, const v1::Owner& owner, const Table::Row& cells) {
  with_job_ |= owner.has_rank() || !owner.job().empty();
  table_.add(joined(
      {owner.host(), id, owner.program(), owner.job(), owner.has_rank() ? std::to_string(owner.rank()) : ""},
      cells));
}

void ObjectTable::print(const Table::Row& expendable) {
  if (!with_host_) table_.hide("HOST");
  if (!with_job_) {
    table_.hide("JOB");
    table_.hide("RANK");
  }
  const size_t columns = screen().columns;
  std::string hidden;
  for (const std::string& heading : expendable) {
    if (table_.width_without("REASON") > columns && table_.hide(heading)) hidden += ' ' + heading;
  }
  table_.print();
  if (!hidden.empty()) datctl::print(wrapped("(no room for" + hidden + ')', 0));
}

}  // namespace redat::datctl
