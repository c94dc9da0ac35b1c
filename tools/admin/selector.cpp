#include "tools/admin/selector.h"

#include <algorithm>

#include "tools/admin/messages.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using state::Cell;
using state::Kind;

bool wanted(const std::string& filter, std::string_view text) {
  return filter.empty() || filter == tools::escape(text);
}

}  // namespace

bool is_in_job(std::string_view job, const std::string& asked) {
  const std::string text = tools::escape(job);
  return asked.empty() || text == asked || text.starts_with(asked + '.');
}

Selector::Selector(const v1::Filter& filter) : filter_(filter) {
  if (!filter.id().empty()) id_ = ObjectId::require(filter.id());
}

bool Selector::may_select(const ObjectId& adapter) const {
  return !id_ || id_->holds(adapter) || adapter.holds(*id_);
}

bool Selector::may_select(const AdapterReader& adapter) const {
  if (!filter_.job().empty() || filter_.has_rank()) {
    const state::TableHeader header = adapter.header();
    if (!is_in_job(header.job.view(), filter_.job())) return false;
    if (filter_.has_rank() && uint64_t{filter_.rank()} + 1 != header.rank_plus_one) return false;
  }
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
         (filter_.address().empty() || matches(local) || matches(remote));
}

bool Selector::matches(const state::Address& address) const {
  const std::string whole = address_text(address);
  const std::string host = host_text(address);
  const auto is = [&](const std::string& asked) {
    return asked == whole || asked == host || asked == std::string_view(whole).substr(host.size());
  };
  return is(filter_.address()) ||
         std::any_of(filter_.other_addresses().begin(), filter_.other_addresses().end(), is);
}

}  // namespace redat::admin
