// The calls that list, open and close adapters.
#include "dat/adapters.h"

#include <dat2/redat.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>

#include "conf/dat_conf.h"
#include "dat/ia_handles.h"
#include "dat/locks.h"
#include "dat/report.h"
#include "dat/selection.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

// Not a std::string, which would be gone by the time an exit handler opens an adapter.
thread_local std::array<char, 1024> open_failure;

void set_open_failure(std::string_view reason) {
  open_failure[reason.copy(open_failure.data(), open_failure.size() - 1)] = '\0';
}

// The adapters that redat has offered of its own accord. The program may open these with no word from its
// user.
auto& offered_names = immortal<std::set<std::pair<std::uint32_t, std::string>>>();  // under table_lock()

bool was_offered(conf::Version served, const std::string& name) {
  const std::lock_guard lock(table_lock());
  return offered_names.contains({served.major, name});
}

void open_or_throw(const char* name, Request request, const Lease::Step& step) {
  if (name == nullptr) throw Failure{error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1), "the name is null"};
  const std::string_view forced = setting("REDAT_ADAPTER");
  if (!forced.empty()) request.replaced = name;
  request.chosen = request.chosen || was_offered(request.served, name);
  Key& wanted = request.key;
  wanted.name = forced.empty() ? name : forced;
  try {
    if (wanted.name.size() >= DAT_NAME_MAX_LENGTH) {
      throw Failure{error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1), "the name is longer than 255 bytes"};
    }
    Lease::open(request, step);
  } catch (Failure& failure) {
    const std::string adapter = conf::quote(wanted.name) + (forced.empty() ? "" : " (from REDAT_ADAPTER)");
    failure.reason = "cannot open adapter " + adapter + ": " + failure.reason;
    if (DAT_GET_TYPE(failure.code) == DAT_INSUFFICIENT_RESOURCES && has_address_limit() &&
        failure.reason.find("ulimit") == std::string::npos)
      failure.reason += " (see ulimit -v)";
    // The program would blame the name that it asked for, so it falls to us to mention the setting.
    if (!forced.empty() && failure.code == kNotFound) {
      report_invalid_setting(failure.reason);
    } else {
      log_failure(failure.reason);
    }
    throw;
  }
}

bool reports_extensions(const DAT_PROVIDER& table, DAT_IA_HANDLE object) {
  DAT_IA_ATTR attr = {};
  return table.ia_query_func != nullptr &&
         table.ia_query_func(object, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr) == DAT_SUCCESS &&
         attr.extension_supported != DAT_EXTENSION_NONE;
}

DAT_IA_HANDLE open_leased(conf::Version served, std::unique_ptr<Lease>& lease, DAT_COUNT async_evd_length,
                          DAT_EVD_HANDLE* async_evd) {
  const DAT_PROVIDER& table = lease->table();
  if (table.ia_open_func == nullptr || table.ia_close_func == nullptr) {
    throw Failure{error(DAT_NOT_IMPLEMENTED), "its provider's table has no open or no close"};
  }
  DAT_IA_HANDLE object = nullptr;
  DAT_EVD_HANDLE evd = *async_evd;
  const DAT_RETURN result = table.ia_open_func(lease->name(), async_evd_length, &evd, &object);
  if (result != DAT_SUCCESS) throw Failure{result, lease->explain(result)};
  if (lease->is_redat()) lock_tables_first_at_fork();
  try {
    const bool has_extensions = lease->is_redat() || (served == kOwnApi && reports_extensions(table, object));
    DAT_IA_HANDLE handle = add_ia(object, lease, has_extensions);
    *async_evd = evd;
    return handle;
  } catch (...) {
    table.ia_close_func(object, DAT_CLOSE_ABRUPT_FLAG);
    throw;
  }
}

bool opens(conf::Version served, const Key& key, bool chosen) {
  const auto open_and_close = [served](std::unique_ptr<Lease>& lease) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    close_ia(open_leased(served, lease, 1, &async_evd), DAT_CLOSE_ABRUPT_FLAG);
  };
  try {
    const Key asked{{}, served.major, served.minor, key.thread_safe};
    open_or_throw(key.name.c_str(), {.served = served, .key = asked, .chosen = chosen}, open_and_close);
    return true;
  } catch (const Failure&) {
    return false;
  }
}

// Whether the adapter calls the other its partner; nothing if its provider cannot say. Throws Failure.
std::optional<bool> claims_partner(DAT_NAME_PTR name, DAT_NAME_PTR other) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_RETURN result = kNotFound;
  for (const DAT_BOOLEAN thread_safe : {DAT_FALSE, DAT_TRUE}) {
    if (result != kNotFound) break;
    result = dat_ia_openv(name, 1, &async_evd, &ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, thread_safe);
  }
  if (result != DAT_SUCCESS) throw Failure{result, {}};

  DAT_IA_HANDLE object = provider_ia(ia);
  const DAT_IA_HA_RELATED_FUNC ask = DAT_HANDLE_TO_PROVIDER(object)->ia_ha_related_func;
  DAT_BOOLEAN related = DAT_FALSE;
  const bool answered = ask != nullptr && ask(object, other, &related) == DAT_SUCCESS;
  close_ia(ia, DAT_CLOSE_ABRUPT_FLAG);
  return answered ? std::optional(related != DAT_FALSE) : std::nullopt;
}

}  // namespace

DAT_RETURN open_adapter(conf::Version served, const char* name, conf::Version asked, bool thread_safe,
                        const Lease::Step& step) {
  set_open_failure("out of memory");
  try {
    open_or_throw(name, {served, {{}, asked.major, asked.minor, thread_safe}}, step);
  } catch (const Failure& failure) {
    set_open_failure(failure.reason);
    return failure.code;
  }
  set_open_failure("");
  return DAT_SUCCESS;
}

bool stands_behind_a_line(const std::string& name) {
  if (!was_offered(kOwnApi, name) || !setting("REDAT_ADAPTER").empty()) return false;
  const Listing listing = list_adapters(kOwnApi);
  return listing.built_in.contains(name) && std::ranges::any_of(listing.keys, [&](const Key& key) {
           return !listing.built_in.contains(key.name) && opens(kOwnApi, key, true);
         });
}

DAT_RETURN open_ia(conf::Version served, const char* name, DAT_COUNT async_evd_length,
                   DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia, conf::Version asked,
                   DAT_BOOLEAN thread_safe) {
  if (async_evd == nullptr || ia == nullptr) {
    set_open_failure("the pointer for the async EVD or the IA handle is null");
    return error(DAT_INVALID_PARAMETER, async_evd == nullptr ? DAT_INVALID_ARG3 : DAT_INVALID_ARG4);
  }
  const auto step = [&](std::unique_ptr<Lease>& lease) {
    *ia = open_leased(served, lease, async_evd_length, async_evd);
  };
  return guarded(
      [&] { return open_adapter(served, name, asked, thread_safe != DAT_FALSE, std::cref(step)); });
}

DAT_RETURN list_providers(conf::Version served, Chooser choose, DAT_COUNT capacity, DAT_COUNT* count,
                          DAT_PROVIDER_INFO** list) {
  if (count == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  return guarded([&]() -> DAT_RETURN {
    Listing listing = list_adapters(served);
    std::vector<Key>& keys = listing.keys;
    for (Key& key : self_registered_adapters(served.major)) {
      if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(std::move(key));
    }
    const std::size_t offered = keys.size();
    listing.selected = keep_selected(keys);
    // REDAT_ADAPTERS names what the user wants, but not by leaving all. A forced name stands in for redat's
    // choice.
    const bool chosen = keys.size() == offered || !setting("REDAT_ADAPTER").empty();
    if (choose != nullptr) choose(listing, [&](const Key& key) { return opens(served, key, chosen); });
    // Programs size their array from the count that such a refusal leaves.
    *count = static_cast<DAT_COUNT>(keys.size());
    if (capacity <= 0) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
    const DAT_COUNT listed = std::min(capacity, *count);
    if (list == nullptr || std::find(list, list + listed, nullptr) != list + listed) {
      return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    }
    keys.resize(static_cast<std::size_t>(listed));
    const std::lock_guard lock(table_lock());
    for (const Key& key : keys) {
      if (chosen) offered_names.emplace(served.major, key.name);
      **list++ = to_info(key);
    }
    *count = listed;
    return DAT_SUCCESS;
  });
}

}  // namespace redat::dat

using namespace redat::dat;

const char* redat_open_failure() { return open_failure.data(); }

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 api_major, DAT_UINT32 api_minor,
                        DAT_BOOLEAN thread_safe) {
  return open_ia(kOwnApi, name, async_evd_length, async_evd, ia, {api_major, api_minor}, thread_safe);
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  return guarded([&] { return close_ia(ia, flags); });
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO** list) {
  return list_providers(kOwnApi, nullptr, capacity, count, list);
}

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first, DAT_NAME_PTR second,
                                          DAT_HA_RELATIONSHIP* answer) {
  if (first == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
  if (second == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  if (answer == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  return guarded([&]() -> DAT_RETURN {
    const std::optional<bool> first_says = claims_partner(first, second);
    const std::optional<bool> second_says = claims_partner(second, first);
    if (!first_says || !second_says) {
      *answer = DAT_HA_UNKNOWN;
    } else if (*first_says != *second_says) {
      *answer = DAT_HA_CONFLICTING;
    } else {
      *answer = *first_says ? DAT_HA_TRUE : DAT_HA_FALSE;
    }
    return DAT_SUCCESS;
  });
}
