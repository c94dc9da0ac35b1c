#include "tools/admin/selector.h"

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

Selector::Selector(const v1::Filter& filter) : filter_(filter) {
  if (!filter.id().empty()) id_ = ObjectId::require(filter.id());
}

bool Selector::may_select(const ObjectId& adapter) const {
  return !id_ || id_->holds(adapter) || adapter.holds(*id_);
}

bool Selector::may_select(const AdapterReader& adapter) const {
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
  const std::string& asked = filter_.address();
  const std::string whole = address_text(address);
  const std::string host = host_text(address);
  return asked == whole || asked == host || asked == std::string_view(whole).substr(host.size());
}

}  // namespace redat::admin
