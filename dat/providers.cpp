#include "dat/providers.h"

#include <dat2/redat.h>

#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "conf/dat_conf.h"
#include "dat/locks.h"
#include "dat/report.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

struct Registration {
  const DAT_PROVIDER* table = nullptr;
  std::size_t leases = 0;
  DAT_PROVIDER_FINI_FUNC fini = nullptr;  // set if the registry called dat_provider_init
};
auto& registrations = immortal<std::map<Key, Registration>>();  // under table_lock()

Key to_key(const DAT_PROVIDER_INFO& info) {
  return {std::string(info.ia_name, strnlen(info.ia_name, sizeof info.ia_name)), info.dapl_version_major,
          info.dapl_version_minor, info.is_thread_safe != DAT_FALSE};
}

// A name is initialised once, but each open of redat's provider may have another line or key.
class ParametersInUse {
 public:
  ParametersInUse(const Library& library, const Source& source)
      : use_(source.is_redat ? library.find<decltype(use_)>("redat_provider_use") : nullptr) {
    if (use_ != nullptr) use_(source.parameters.c_str());
  }
  ParametersInUse(const ParametersInUse&) = delete;
  ~ParametersInUse() {
    if (use_ != nullptr) use_(nullptr);
  }

 private:
  decltype(&redat_provider_use) use_;
};

}  // namespace

DAT_PROVIDER_INFO to_info(const Key& key) {
  DAT_PROVIDER_INFO info = {{}, key.major, key.minor, key.thread_safe ? DAT_TRUE : DAT_FALSE};
  key.name.copy(info.ia_name, sizeof info.ia_name - 1);
  return info;
}

void Lease::open(const Request& request, const Step& step) {
  std::vector<Source> sources;
  try {
    sources = find_sources(request);
  } catch (const Failure&) {
    // A table of another version has other structures behind it.
    if (request.key.major != request.served.major) throw;
    std::unique_ptr<Lease> lease(new Lease(request.key));
    if (lease->join(nullptr)) return step(lease);
    throw;
  }
  std::optional<Failure> failures;
  for (const Source& source : sources) {
    try {
      std::unique_ptr<Lease> lease = from(source);
      const ParametersInUse parameters(lease->library_, source);
      return step(lease);
    } catch (const Failure& failure) {
      failures = {failure.code, failures ? failures->reason + "; then " + failure.reason : failure.reason};
    }
  }
  throw Failure(*failures);
}

std::unique_ptr<Lease> Lease::from(const Source& source) {
  std::unique_ptr<Lease> lease(new Lease(source.key));
  lease->is_redat_ = source.is_redat;
  lease->library_ =
      source.is_redat ? Library::load_redat(source.library) : Library::load_foreign(source.library);
  const auto init = lease->library_.find<DAT_PROVIDER_INIT_FUNC>(DAT_PROVIDER_INIT_FUNC_STR);
  const auto fini = lease->library_.find<DAT_PROVIDER_FINI_FUNC>(DAT_PROVIDER_FINI_FUNC_STR);
  if (init == nullptr || fini == nullptr) {
    throw Failure{kNotFound, conf::quote(source.library) + " is not a DAT provider"};
  }
  {
    const std::lock_guard whole_change(lifecycle_lock());
    if (lease->join(nullptr)) return lease;
    log_step("adapter " + conf::quote(source.key.name) + " is served by " + conf::quote(source.library) +
             " with " + conf::quote(source.parameters));
    const DAT_PROVIDER_INFO info = to_info(source.key);
    // Stock providers write into the string.
    std::string parameters = source.parameters;
    init(&info, parameters.data());
    if (lease->join(fini)) return lease;
  }
  const std::string reason = lease->library_.provider_reason();
  if (reason == REDAT_REASON_NO_MEMORY) throw Failure{kOutOfMemory, reason};
  throw Failure{kNotFound, reason.empty() ? conf::quote(source.library) + " did not register it" : reason};
}

bool Lease::join(DAT_PROVIDER_FINI_FUNC fini) {
  const std::lock_guard whole_change(lifecycle_lock());
  const std::lock_guard lock(table_lock());
  const auto found = registrations.find(key_);
  if (found == registrations.end()) return false;
  Registration& registration = found->second;
  ++registration.leases;
  if (fini != nullptr) registration.fini = fini;
  table_ = registration.table;
  return true;
}

Lease::~Lease() {
  if (table_ == nullptr) return;
  const std::lock_guard whole_change(lifecycle_lock());
  std::unique_lock lock(table_lock());
  Registration& registration = registrations.find(key_)->second;
  const DAT_PROVIDER_FINI_FUNC fini = registration.fini;
  if (--registration.leases != 0 || fini == nullptr) return;

  lock.unlock();
  const DAT_PROVIDER_INFO info = to_info(key_);
  fini(&info);
  // A provider that forgets to remove its table must not leave it behind when its library goes.
  lock.lock();
  registrations.erase(key_);
}

std::string Lease::explain(DAT_RETURN code) const {
  if (std::string reason = library_.provider_reason(); !reason.empty()) return reason;
  const char* type = "";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  return std::string("its provider returned ") + type + (*subtype != '\0' ? " " : "") + subtype;
}

std::vector<Key> self_registered_adapters(std::uint32_t major) {
  const std::lock_guard whole_change(lifecycle_lock());
  const std::lock_guard lock(table_lock());
  std::vector<Key> keys;
  for (const auto& [key, registration] : registrations) {
    if (registration.fini == nullptr && key.major == major) keys.push_back(key);
  }
  return keys;
}

}  // namespace redat::dat

using namespace redat::dat;

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* adapter) {
  if (table == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
  if (adapter == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  return guarded([&]() -> DAT_RETURN {
    const std::lock_guard lock(table_lock());
    if (registrations.try_emplace(to_key(*adapter), Registration{table}).second) return DAT_SUCCESS;
    return error(DAT_PROVIDER_ALREADY_REGISTERED);
  });
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* adapter) {
  if (table == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
  if (adapter == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  return guarded([&]() -> DAT_RETURN {
    const std::lock_guard lock(table_lock());
    const auto found = registrations.find(to_key(*adapter));
    if (found == registrations.end()) return kNotFound;
    if (found->second.leases != 0) return error(DAT_PROVIDER_IN_USE);
    registrations.erase(found);
    return DAT_SUCCESS;
  });
}
