#include "tools/admin/history_line.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>

#include "tools/common/escape.h"
#include "tools/common/number.h"

namespace redat::admin {
namespace {

using google::protobuf::util::TimeUtil;

constexpr std::string_view kOutcomePrefix = "OUTCOME_";

// Takes a line's fields, first to last. After a missing or malformed one, good() stays false.
class Fields {
 public:
  explicit Fields(std::string_view line) : rest_(line) {}
  bool good() const { return good_; }

  std::string_view next() {
    good_ &= !ended_;
    const size_t tab = rest_.find('\t');
    const std::string_view field = rest_.substr(0, tab);
    ended_ = tab == rest_.npos;
    rest_.remove_prefix(ended_ ? rest_.size() : tab + 1);
    return field;
  }

  // It was escaped when it was written, so escaping it again may only double its backslashes.
  std::string text() {
    const std::string_view field = next();
    if (!std::ranges::all_of(field, [](char byte) { return byte >= ' ' && byte <= '~'; }))
      good_ &= std::ssize(tools::escape(field)) == std::ssize(field) + std::ranges::count(field, '\\');
    return std::string(field);
  }

  template <class Number>
  std::optional<Number> number_if_any() {
    const std::string_view field = next();
    const auto number = tools::to_number<Number>(field);
    good_ &= number || field.empty();
    return number;
  }

  template <class Number>
  Number number() {
    const auto found = number_if_any<Number>();
    good_ &= found.has_value();
    return found.value_or(0);
  }

 private:
  std::string_view rest_;
  bool ended_ = false;
  bool good_ = true;
};

}  // namespace

// The API's strings are escaped, so none holds a tab or a newline.
std::string history_line(const RecordedFailure& failure) {
  using std::to_string;
  const v1::ClosedConnection& closed = failure.closed;
  const v1::Owner& owner = closed.owner();
  std::string line = 'v' + to_string(kHistoryVersion);
  for (const std::string& field :
       std::initializer_list<std::string>{TimeUtil::ToString(closed.close_time()),
                                          to_string(owner.uid()),
                                          owner.job(),
                                          owner.has_rank() ? to_string(owner.rank()) : "",
                                          owner.host(),
                                          to_string(owner.pid()),
                                          owner.program(),
                                          owner.adapter(),
                                          closed.id(),
                                          to_string(failure.number),
                                          closed.transport(),
                                          closed.local_address(),
                                          closed.remote_address(),
                                          to_string(closed.peer_pid()),
                                          closed.has_peer_rank() ? to_string(closed.peer_rank()) : "",
                                          v1::Outcome_Name(closed.outcome()).substr(kOutcomePrefix.size()),
                                          to_string(closed.dat_event()),
                                          to_string(closed.raw_status()),
                                          to_string(closed.bytes_sent()),
                                          to_string(closed.bytes_received()),
                                          closed.stage(),
                                          closed.reason()}) {
    line.append("\t").append(field);
  }
  return line;
}

std::optional<unsigned> history_version(std::string_view line) {
  const size_t tab = line.find('\t');
  if (!line.starts_with('v') || tab == line.npos) return std::nullopt;
  return tools::to_number<unsigned>(line.substr(1, tab - 1));
}

bool parse_history_line(std::string_view line, RecordedFailure& out) {
  if (history_version(line) != kHistoryVersion) return false;
  Fields fields(line.substr(line.find('\t') + 1));
  v1::ClosedConnection& closed = out.closed;
  closed.Clear();
  closed.set_failed(true);
  if (!TimeUtil::FromString(fields.text(), closed.mutable_close_time()) ||
      closed.close_time().seconds() < 0 || closed.close_time().seconds() > TimeUtil::kTimestampMaxSeconds) {
    return false;
  }
  v1::Owner& owner = *closed.mutable_owner();
  owner.set_uid(fields.number<uint32_t>());
  owner.set_job(fields.text());
  if (const auto rank = fields.number_if_any<uint32_t>()) owner.set_rank(*rank);
  owner.set_host(fields.text());
  owner.set_pid(fields.number<int32_t>());
  owner.set_program(fields.text());
  owner.set_adapter(fields.text());
  closed.set_id(fields.text());
  const auto id = ObjectId::parse(closed.id());
  if (!id) return false;
  out.adapter = id->with_object(0);
  out.number = fields.number<uint64_t>();
  closed.set_transport(fields.text());
  closed.set_local_address(fields.text());
  closed.set_remote_address(fields.text());
  closed.set_peer_pid(fields.number<int32_t>());
  if (const auto rank = fields.number_if_any<uint32_t>()) closed.set_peer_rank(*rank);
  // An outcome that a later release has added stays unspecified.
  if (v1::Outcome outcome{}; v1::Outcome_Parse(std::string(kOutcomePrefix) + fields.text(), &outcome))
    closed.set_outcome(outcome);
  closed.set_dat_event(fields.number<uint32_t>());
  closed.set_raw_status(fields.number<int32_t>());
  closed.set_bytes_sent(fields.number<uint64_t>());
  closed.set_bytes_received(fields.number<uint64_t>());
  closed.set_stage(fields.text());
  closed.set_reason(fields.text());
  return fields.good();
}

}  // namespace redat::admin
