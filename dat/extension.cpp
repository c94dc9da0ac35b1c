// dat_extension_op: forwards most operations, and takes part in the two that open and close an adapter.
#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <cstdarg>
#include <map>
#include <string_view>
#include <utility>

#include "dat/adapters.h"
#include "dat/ia_handles.h"
#include "dat/locks.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

// By the provider's object. Under table_lock().
using Queries = std::multimap<DAT_IA_HANDLE, std::unique_ptr<Lease>>;
auto& queries = immortal<Queries>();

// The provider gets the name in place of a handle, and the arguments that follow the name.
void query_provider(std::unique_ptr<Lease>& lease, va_list arguments) {
  va_list peek;
  va_copy(peek, arguments);
  const DAT_IA_HANDLE* object = va_arg(peek, DAT_IA_HANDLE*);
  va_end(peek);
  if (object == nullptr) {
    throw Failure{error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2), "the pointer for the IA handle is null"};
  }
  if (const DAT_RETURN refusal = check_extensions(lease->table()))
    throw Failure{refusal, "its provider has no extensions"};
  const DAT_HANDLE_EXTENDEDOP_FUNC operation = lease->table().handle_extendedop_func;
  // Allocated beforehand, so that nothing can fail once the provider has opened the adapter.
  Queries spare;
  Queries::node_type record = spare.extract(spare.emplace());

  const DAT_RETURN result = operation(lease->name(), DAT_OPEN_EXTENSION_BASE, arguments);
  if (result != DAT_SUCCESS) throw Failure{result, lease->explain(result)};
  record.key() = *object;
  record.mapped() = std::move(lease);
  const std::lock_guard lock(table_lock());
  queries.insert(std::move(record));
}

// Null if none are asked for.
DAT_PROVIDER_ATTR* provider_attributes_in(va_list arguments) {
  va_list peek;
  va_copy(peek, arguments);
  static_cast<void>(va_arg(peek, DAT_IA_HANDLE*));
  static_cast<void>(va_arg(peek, DAT_IA_ATTR_MASK));
  static_cast<void>(va_arg(peek, DAT_IA_ATTR*));
  DAT_PROVIDER_ATTR* const provider =
      va_arg(peek, DAT_PROVIDER_ATTR_MASK) != 0 ? va_arg(peek, DAT_PROVIDER_ATTR*) : nullptr;
  va_end(peek);
  return provider;
}

// Programs rank the listed adapters by their open queries, put those with datagrams first, and of equals take
// the earliest. A built-in adapter must not outrank the site's own line in that way.
void withhold_datagrams(DAT_PROVIDER_ATTR& provider) {
  DAT_NAMED_ATTR* const first = provider.provider_specific_attr;
  const auto offers_them = [](const DAT_NAMED_ATTR& one) {
    return one.name == std::string_view(DAT_IB_ATTR_UD);
  };
  const DAT_NAMED_ATTR* const end =
      std::remove_if(first, first + provider.num_provider_specific_attr, offers_them);
  provider.num_provider_specific_attr = static_cast<DAT_COUNT>(end - first);
}

DAT_RETURN open_query(va_list arguments) {
  const char* name = va_arg(arguments, const char*);
  const auto step = [&](std::unique_ptr<Lease>& lease) {
    const bool stands_behind = stands_behind_a_line(name);
    DAT_PROVIDER_ATTR* const provider = provider_attributes_in(arguments);
    query_provider(lease, arguments);
    if (stands_behind && provider != nullptr) withhold_datagrams(*provider);
  };
  return open_adapter(kOwnApi, name, kOwnApi, DAT_THREADSAFE, std::cref(step));
}

DAT_RETURN close_query(DAT_IA_HANDLE object, va_list arguments) {
  std::unique_lock lock(table_lock());
  Queries::node_type record = queries.extract(object);
  lock.unlock();
  if (!record) return error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);

  const DAT_RETURN result =
      record.mapped()->table().handle_extendedop_func(object, DAT_CLOSE_EXTENSION_BASE, arguments);
  if (result != DAT_SUCCESS) {
    lock.lock();
    queries.insert(std::move(record));
  }
  return result;
}

DAT_RETURN run(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
  if (op == DAT_OPEN_EXTENSION_BASE) return guarded([&] { return open_query(arguments); });
  if (op == DAT_CLOSE_EXTENSION_BASE) return guarded([&] { return close_query(handle, arguments); });

  DAT_HANDLE object = is_small(handle) ? provider_ia(handle) : handle;
  const DAT_PROVIDER* table = object != nullptr ? DAT_HANDLE_TO_PROVIDER(object) : nullptr;
  if (table == nullptr) return error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
  if (const DAT_RETURN refusal = check_extensions(*table)) return refusal;
  return table->handle_extendedop_func(object, op, arguments);
}

}  // namespace
}  // namespace redat::dat

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...) {
  va_list arguments;
  va_start(arguments, op);
  const DAT_RETURN result = redat::dat::run(handle, op, arguments);
  va_end(arguments);
  return result;
}
