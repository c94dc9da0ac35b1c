#include "tools/datctl/api.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "tools/common/escape.h"

namespace redat::datctl {
namespace {

constexpr std::string_view kStatePrefix = "ENDPOINT_STATE_";

// A newer server may send a value that has no name here.
std::string short_name(const std::string& name, std::string_view prefix) {
  return name.empty() || name.ends_with("_UNSPECIFIED") ? "UNKNOWN" : name.substr(prefix.size());
}

}  // namespace

std::string json_line(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) throw std::runtime_error("cannot write JSON: " + status.ToString());
  return json.insert(1, json == "{}" ? R"("version":1)" : R"("version":1,)").append("\n");
}

v1::Filter to_filter(const Selection& selection) {
  v1::Filter filter;
  filter.set_pid(selection.pid);
  filter.set_program(printable(selection.program));
  filter.set_adapter(printable(selection.adapter));
  filter.set_transport(printable(selection.transport));
  filter.set_address(printable(selection.address));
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
  return text;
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

ObjectTable::ObjectTable(const Session& session, const Table::Row& headings)
    : with_host_(session.clients().size() > 1), table_(joined("HOST", "ID", "PROGRAM", headings)) {}

void ObjectTable::add(const std::string& id, const v1::Owner& owner, const Table::Row& cells) {
  table_.add(joined(owner.host(), id, owner.program(), cells));
}

Table::Row ObjectTable::joined(const std::string& host, const std::string& id, const std::string& program,
                               const Table::Row& rest) const {
  Table::Row row = with_host_ ? Table::Row{host, id, program} : Table::Row{id, program};
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

}  // namespace redat::datctl
