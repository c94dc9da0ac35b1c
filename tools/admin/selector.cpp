#include "tools/admin/selector.h"

#include <algorithm>

#include "tools/admin/messages.h"
#include "tools/admin/wait_graph.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using state::Cell;
using state::Kind;

bool wanted(const std::string& filter, std::string_view text) {
  return filter.empty() || filter == tools::escape(text);
}

bool is_step_of(const std::string& escaped_job, const std::string& asked) {
  // A name that fills its field may have been cut.
  const bool is_cut = escaped_job.size() >= sizeof state::Card::job;
  return asked.empty() || escaped_job == asked || escaped_job.starts_with(asked + '.') ||
         (is_cut && asked.starts_with(escaped_job));
}

}  // namespace

bool is_in_job(std::string_view job, const std::string& asked) {
  return is_step_of(tools::escape(job), asked);
}

Selector::Selector(const v1::Filter& filter) : filter_(filter) {
  if (!filter.id().empty()) id_ = ObjectId::require(filter.id());
}

bool Selector::may_select(const ObjectId& adapter) const {
  return !id_ || id_->holds(adapter) || adapter.holds(*id_);
}

bool Selector::may_select(const AdapterReader& adapter) const {
  if (!is_in_job(adapter.card().job.view(), filter_.job())) return false;
  if (filter_.has_rank() && uint64_t{filter_.rank()} + 1 != adapter.card().rank_plus_one) return false;
  return may_select(adapter.id()) && (filter_.pid() == 0 || filter_.pid() == adapter.pid()) &&
         wanted(filter_.program(), adapter.card().program.view()) &&
         wanted(filter_.adapter(), adapter.card().adapter.view());
}

bool Selector::selects(const AdapterReader& adapter) const {
  return may_select(adapter) && (!id_ || id_->holds(adapter.id())) &&
         wanted(filter_.transport(), adapter.card().transport.view());
}

bool Selector::selects(const AdapterReader& adapter, const Cell& cell) const {
  const ObjectId id = adapter.id().with_object(cell.id);
  switch (cell.kind) {
    case Kind::endpoint:
      return selects(id, cell.endpoint.transport.view(), cell.endpoint.local, cell.endpoint.remote);
    case Kind::request:
      return selects(id, cell.request.transport.view(), cell.request.local, cell.request.remote);
    case Kind::service_point:
      return selects(id, adapter.card().transport.view(), cell.service_point.address, {});
    default:
      return false;
  }
}

bool Selector::selects(const AdapterReader& adapter, const state::Event& event) const {
  return selects(adapter.id().with_object(event.object), event.transport.view(), event.local, event.remote);
}

bool Selector::selects(const ObjectId& id, std::string_view transport, const state::Address& local,
                       const state::Address& remote) const {
  return (!id_ || id_->holds(id)) && wanted(filter_.transport(), transport) &&
         (filter_.address().empty() || matches(address_text(local)) || matches(address_text(remote)));
}

bool Selector::selects(const v1::ClosedConnection& closed) const {
  const v1::Owner& owner = closed.owner();
  const auto is = [](const std::string& asked, const std::string& text) {
    return asked.empty() || asked == text;
  };
  return is_step_of(owner.job(), filter_.job()) &&
         (!filter_.has_rank() || (owner.has_rank() && owner.rank() == filter_.rank())) &&
         (filter_.pid() == 0 || filter_.pid() == owner.pid()) && is(filter_.program(), owner.program()) &&
         is(filter_.adapter(), owner.adapter()) && is(filter_.transport(), closed.transport()) &&
         (!id_ || id_->holds(ObjectId::parse(closed.id()).value_or(ObjectId{}))) &&
         (filter_.address().empty() || matches(closed.local_address()) || matches(closed.remote_address()));
}

bool Selector::matches(const std::string& whole) const {
  const std::string_view host = host_of(whole);
  const auto is = [&](const std::string& asked) {
    return asked == whole || asked == host || asked == std::string_view(whole).substr(host.size());
  };
  return is(filter_.address()) ||
         std::any_of(filter_.other_addresses().begin(), filter_.other_addresses().end(), is);
}

}  // namespace redat::admin
