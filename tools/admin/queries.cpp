#include "tools/admin/queries.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <tuple>

#include "tools/admin/diagnosis.h"
#include "tools/admin/failure.h"
#include "tools/admin/first_failure.h"
#include "tools/admin/folder.h"
#include "tools/admin/history_reader.h"
#include "tools/admin/messages.h"
#include "tools/admin/selector.h"
#include "tools/admin/snapshot.h"
#include "tools/admin/waits.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using state::Cell;
using state::Kind;

constexpr int kDefaultPage = 1000;

int page_size(int asked) {
  if (asked < 0) throw Failure(Code::invalid_argument, "page_size is negative");
  return asked == 0 ? kDefaultPage : std::min(asked, kLargestPage);
}

Failure bad_token() { return {Code::invalid_argument, "page_token is not one that this call gave"}; }

// A page of objects in order of id. Its token is its last id, so paging neither skips nor repeats an object
// when others come and go.
class Page {
 public:
  template <class Request>
  explicit Page(const Request& request) : room_(page_size(request.page_size())) {
    if (request.page_token().empty()) return;
    const auto after = ObjectId::parse(request.page_token());
    if (!after) throw bad_token();
    last_ = *after;
  }

  const ObjectId& last() const { return last_; }
  bool overflowed() const { return overflowed_; }
  // Whether the object goes on this page.
  bool admit(const ObjectId& id) {
    if (id <= last_) return false;
    overflowed_ = room_ == 0;
    if (overflowed_) return false;
    --room_;
    last_ = id;
    return true;
  }
  template <class Response>
  void finish(Warnings& warnings, Response& out) const {
    if (overflowed_) out.set_next_page_token(last_.text());
    for (std::string& warning : warnings) out.add_warnings(std::move(warning));
  }

 private:
  int room_;
  ObjectId last_;
  bool overflowed_ = false;
};

// Visits the open adapters that can add to the page, one at a time.
void each_open_adapter(const Scope& scope, const Selector& selector, const Page& page, Warnings& warnings,
                       const std::function<void(const AdapterReader&)>& visit) {
  const Folder folder(scope);
  for (const ObjectId& id : folder.list(warnings)) {
    if (page.overflowed()) return;
    if (id < page.last().with_object(0) || !selector.may_select(id)) continue;
    const auto adapter = folder.open(id, warnings);
    if (adapter && adapter->live() && selector.may_select(*adapter)) visit(*adapter);
  }
}

bool stalled_as_asked(const v1::Filter& filter, const Cells& cells, const Cell& cell) {
  if (!filter.has_stalled_for() || cell.kind == Kind::service_point) return true;
  return stall_of(cells, cell, now(), nanoseconds_in(filter.stalled_for())) != v1::WAIT_UNSPECIFIED;
}

template <class Request, class Response, class Item>
void list_cells(const Scope& scope, const Request& request, Kind kind, Response& out,
                google::protobuf::RepeatedPtrField<Item>& items, bool (*keep)(const Request&, const Cell&)) {
  const Selector selector(request.filter());
  Page page(request);
  Warnings warnings;
  each_open_adapter(scope, selector, page, warnings, [&](const AdapterReader& adapter) {
    const bool resumed = adapter.id() == page.last().with_object(0);
    const Cells cells = Cells::for_paging(adapter, resumed);
    const Describer describer(adapter);
    cells.each(kind, resumed ? page.last().object : 0, [&](const Cell& cell) {
      if (keep(request, cell) && selector.selects(adapter, cell) &&
          stalled_as_asked(request.filter(), cells, cell) && page.admit(adapter.id().with_object(cell.id))) {
        describer.describe(cells, cell, *items.Add());
      }
      return !page.overflowed();
    });
  });
  page.finish(warnings, out);
}

template <class Request>
bool any(const Request& /*request*/, const Cell& /*cell*/) {
  return true;
}

bool in_state(const v1::ListEndpointsRequest& request, const Cell& cell) {
  return request.state() == v1::ENDPOINT_STATE_UNSPECIFIED ||
         cell.endpoint.state + 1 == static_cast<uint32_t>(request.state());
}

Failure missing(const std::string& what, const ObjectId& id) {
  return {Code::not_found, "there is no " + what + " " + id.text()};
}

AdapterReader open_adapter(const Scope& scope, const std::string& what, const ObjectId& id) {
  Warnings warnings;
  auto adapter = Folder(scope).open(id.with_object(0), warnings);
  if (adapter && adapter->live() && adapter->has_table()) return std::move(*adapter);
  if (!warnings.empty()) throw Failure(Code::failed_precondition, warnings.front());
  throw missing(what, id);
}

// Describes a cell, and returns it.
template <class Item>
Cell get_cell(const Scope& scope, const std::string& text, Kind kind, const std::string& what, Item& out) {
  const ObjectId id = ObjectId::require(text);
  const AdapterReader adapter = open_adapter(scope, what, id);
  const Cells cells(adapter);
  const std::optional<Cell> cell = cells.find(id.object);
  if (!cell || cell->kind != kind) throw missing(what, id);
  Describer(adapter).describe(cells, *cell, out);
  return *cell;
}

bool is_stalled(const AdapterReader& adapter, const v1::Filter& filter) {
  bool found = is_stopped(adapter.pid());
  const Cells cells(adapter);
  for (const Kind kind : {Kind::request, Kind::endpoint}) {
    cells.each(kind, 0,
               [&](const Cell& cell) { return !(found = found || stalled_as_asked(filter, cells, cell)); });
  }
  return found;
}

void describe_process(const AdapterReader& adapter, v1::Process& out) {
  out.set_id(adapter.id().process().text());
  *out.mutable_owner() = owner_of(adapter);
  out.mutable_owner()->clear_adapter();
  out.set_stopped(is_stopped(adapter.pid()));
  out.set_provider_version(tools::escape(adapter.card().provider_version.view()));
  out.set_log_level(tools::escape(adapter.header().log_level.view()));
}

void add_api_version(const std::string& version, v1::Process& out) {
  auto& versions = *out.mutable_api_versions();
  if (std::find(versions.begin(), versions.end(), version) == versions.end()) out.add_api_versions(version);
  std::sort(versions.begin(), versions.end());
}

// Orders closed connections, and as text is their page token.
struct ClosedKey {
  uint64_t time = 0;
  uint64_t number = 0;
  ObjectId adapter;

  auto operator<=>(const ClosedKey&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs
  std::string text() const {
    return std::to_string(time) + '/' + std::to_string(number) + '/' + adapter.text();
  }
  static ClosedKey parse(const std::string& text) {
    ClosedKey key;
    if (text.empty()) return key;
    const char* const end = text.data() + text.size();
    std::from_chars(text.data(), end, key.time);
    std::from_chars(text.data() + (text.find('/') + 1), end, key.number);
    key.adapter = ObjectId::parse(text.substr(text.rfind('/') + 1)).value_or(ObjectId{});
    if (key.text() != text) throw bad_token();
    return key;
  }
};

}  // namespace

void query(const Scope& scope, const v1::ListProcessesRequest& request, v1::ListProcessesResponse& out) {
  const Selector selector(request.filter());
  Page page(request);
  Warnings warnings;
  v1::Process* process = nullptr;
  each_open_adapter(scope, selector, page, warnings, [&](const AdapterReader& adapter) {
    if (!selector.selects(adapter)) return;
    if (request.filter().has_stalled_for() && !is_stalled(adapter, request.filter())) return;
    if (process == nullptr || adapter.id().process() != page.last()) {
      if (!page.admit(adapter.id().process())) return;
      process = out.add_processes();
      describe_process(adapter, *process);
    }
    process->set_adapter_count(process->adapter_count() + 1);
    add_api_version(adapter.api_version(), *process);
    add_totals(adapter, *process->mutable_totals());
  });
  page.finish(warnings, out);
}

void query(const Scope& scope, const v1::ListAdaptersRequest& request, v1::ListAdaptersResponse& out) {
  const Selector selector(request.filter());
  Page page(request);
  Warnings warnings;
  each_open_adapter(scope, selector, page, warnings, [&](const AdapterReader& adapter) {
    if (selector.selects(adapter) && page.admit(adapter.id())) {
      Describer(adapter).describe(*out.add_adapters());
    }
  });
  page.finish(warnings, out);
}

void query(const Scope& scope, const v1::ListServicePointsRequest& request,
           v1::ListServicePointsResponse& out) {
  list_cells(scope, request, Kind::service_point, out, *out.mutable_service_points(), any);
}

void query(const Scope& scope, const v1::ListPendingRequestsRequest& request,
           v1::ListPendingRequestsResponse& out) {
  list_cells(scope, request, Kind::request, out, *out.mutable_pending_requests(), any);
}

void query(const Scope& scope, const v1::ListEndpointsRequest& request, v1::ListEndpointsResponse& out) {
  list_cells(scope, request, Kind::endpoint, out, *out.mutable_endpoints(), in_state);
}

void query(const Scope& scope, const v1::ListClosedConnectionsRequest& request,
           v1::ListClosedConnectionsResponse& out) {
  const Selector selector(request.filter());
  const auto size = static_cast<size_t>(page_size(request.page_size()));
  const ClosedKey after = ClosedKey::parse(request.page_token());
  const uint64_t since = time_of(request.since());
  const Folder cards(scope);
  Warnings warnings;
  // A failure may be on the card, in the journal and in the history, under one key. One entry past the page
  // shows that there is more.
  std::map<ClosedKey, v1::ClosedConnection> found;
  const auto belongs = [&](const ClosedKey& key) {
    return key.time >= since && key > after && (found.size() <= size || key < found.rbegin()->first) &&
           !found.contains(key);
  };
  const auto place_for = [&](const ClosedKey& key) -> v1::ClosedConnection& {
    if (found.size() > size) found.erase(std::prev(found.end()));
    return found[key];
  };
  for (const ObjectId& id : cards.list(warnings)) {
    const auto adapter = selector.may_select(id) ? cards.open(id, warnings) : std::nullopt;
    if (!adapter || !selector.may_select(*adapter)) continue;
    const Describer describer(*adapter);
    const auto add = [&](const std::vector<state::Event>& events) {
      for (const state::Event& event : events) {
        const ClosedKey key{event.time, event.number, id};
        if (!ends_connection(event) || (request.failed_only() && event.failed == 0) || !belongs(key))
          continue;
        if (selector.selects(*adapter, event)) describer.describe(event, place_for(key));
      }
    };
    add(adapter->failures());
    add(adapter->journal(0).events);
  }
  if (request.has_since()) {
    read_history(scope, std::max(since, after.time), warnings, [&](const RecordedFailure& failure) {
      const ClosedKey key{time_of(failure.closed.close_time()), failure.number, failure.adapter};
      if (belongs(key) && selector.selects(failure.closed)) place_for(key) = failure.closed;
    });
  }
  if (found.size() > size) {
    found.erase(std::prev(found.end()));
    out.set_next_page_token(found.rbegin()->first.text());
  }
  for (auto& entry : found) *out.add_closed_connections() = std::move(entry.second);
  for (std::string& warning : warnings) out.add_warnings(std::move(warning));
}

void query(const Scope& scope, const v1::GetProcessRequest& request, v1::GetProcessResponse& out) {
  const ObjectId id = ObjectId::require(request.id());
  v1::ListProcessesRequest list;
  list.mutable_filter()->set_id(request.id());
  v1::ListProcessesResponse found;
  if (id == id.process()) query(scope, list, found);
  if (found.processes().empty()) throw missing("process", id);
  *out.mutable_process() = found.processes(0);
}

void query(const Scope& scope, const v1::GetAdapterRequest& request, v1::GetAdapterResponse& out) {
  const ObjectId id = ObjectId::require(request.id());
  if (id.object != 0) throw missing("adapter", id);
  const AdapterReader adapter = open_adapter(scope, "adapter", id);
  Describer(adapter).describe(*out.mutable_adapter());
}

void query(const Scope& scope, const v1::GetServicePointRequest& request, v1::GetServicePointResponse& out) {
  get_cell(scope, request.id(), Kind::service_point, "service point", *out.mutable_service_point());
}

void query(const Scope& scope, const v1::GetPendingRequestRequest& request,
           v1::GetPendingRequestResponse& out) {
  get_cell(scope, request.id(), Kind::request, "pending request", *out.mutable_pending_request());
}

void query(const Scope& scope, const v1::GetEndpointRequest& request, v1::GetEndpointResponse& out) {
  const Cell cell = get_cell(scope, request.id(), Kind::endpoint, "endpoint", *out.mutable_endpoint());
  Describer::describe_transitions(cell, *out.mutable_endpoint());
}

void query(const Scope& scope, const v1::GetSnapshotRequest& request, v1::GetSnapshotResponse& out) {
  take_snapshot(Folder(scope), request.job(),
                request.has_threshold() ? nanoseconds_in(request.threshold()) : kDefaultThreshold, out);
}

void query(const Scope& scope, const v1::DiagnoseRequest& request, v1::DiagnoseResponse& out) {
  v1::GetSnapshotRequest asked;
  asked.set_job(request.job());
  if (request.has_threshold()) *asked.mutable_threshold() = request.threshold();
  std::vector<v1::GetSnapshotResponse> hosts(1);
  query(scope, asked, hosts.front());
  out = diagnose(hosts, {});
  *out.mutable_warnings() = hosts.front().warnings();
  if (request.job().empty() || !hosts.front().processes().empty() || !hosts.front().ranks().empty()) return;

  FirstFailures ended;
  v1::ListClosedConnectionsRequest list = FirstFailures::request_for(request.job());
  do {
    v1::ListClosedConnectionsResponse page;
    query(scope, list, page);
    ended.add(page);
    *out.mutable_warnings() = page.warnings();
    list.set_page_token(page.next_page_token());
  } while (!list.page_token().empty());
  ended.report(out);
}

}  // namespace redat::admin
