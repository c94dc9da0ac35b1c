// The library's exports: how a registry finds, starts and stops the provider.
#include "dapl/api/provider.h"

#include <dat2/redat.h>

#include <bit>
#include <cstring>
#include <list>
#include <sstream>

#include "conf/dat_conf.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/process.h"
#include "ia/os/settings.h"
#include "ia/transport.h"

namespace redat::dapl {
namespace {

// Under process_lock(), and never destroyed.
std::list<Provider>& providers() {
  static auto* const list = new std::list<Provider>;
  return *list;
}

// Each version of the API has adapters of its own, which may have the same names.
Provider* find_provider(const DAT_PROVIDER_INFO& info) {
  for (Provider& provider : providers()) {
    if (provider.name == info.ia_name && provider.info.dapl_version_major == info.dapl_version_major)
      return &provider;
  }
  return nullptr;
}

Provider& add_provider(const char* name) {
  std::string copy = name;
  Provider& provider = providers().emplace_back();
  provider.name = std::move(copy);
  provider.table.device_name = provider.name.c_str();
  provider.table.extension = REDAT_TABLE_MARK;
  for (const auto add : {add_ia_calls, add_event_calls, add_memory_calls, add_endpoint_calls,
                         add_connection_calls, add_transfer_calls, add_srq_calls, add_extension_calls}) {
    add(provider.table);
  }
  return provider;
}

constinit thread_local const char* instance_in_use = nullptr;

// The stock registry never passes a line's last field, so it is read from the file.
std::string last_field(const char* name) {
  for (const conf::Entry& entry : conf::load().entries) {
    if (entry.offered() && entry.name == name && entry.vendor() == conf::Vendor::redat)
      return entry.platform_params;
  }
  return {};
}

Parameters parameters_in(const std::string& instance) {
  std::istringstream lines(instance);
  std::array<std::string, 3> fields;
  for (std::string& field : fields) std::getline(lines, field);
  Parameters parameters;
  std::istringstream(fields[0]) >> parameters.device >> parameters.port;
  try {
    parameters.options = conf::Options::parse(fields[1]);
  } catch (const std::invalid_argument& error) {
    ia::fail(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1, error.what());
  }
  parameters.options.key_by_default = fields[2] == REDAT_CHOSEN;
  parameters.stock_line = fields[2] == REDAT_STOCK_LINE;
  return parameters;
}

DAT_RETURN start(const DAT_PROVIDER_INFO* info, const char* instance) {
  ia::read_log_setting();
  std::string fields = instance != nullptr ? instance : "";
  if (fields.find('\n') == fields.npos) fields += '\n' + last_field(info->ia_name);
  Parameters parameters = parameters_in(fields);
  std::unique_lock lock(process_lock());
  Provider* const known = find_provider(*info);
  Provider& provider = known != nullptr ? *known : add_provider(info->ia_name);
  provider.info = *info;
  provider.parameters = std::move(parameters);
  lock.unlock();
  const DAT_RETURN result = dat_registry_add_provider(&provider.table, info);
  if (DAT_GET_TYPE(result) == DAT_INSUFFICIENT_RESOURCES) throw std::bad_alloc();
  return result;
}

DAT_RETURN stop(const DAT_PROVIDER_INFO* info) {
  std::unique_lock lock(process_lock());
  const Provider* const provider = find_provider(*info);
  lock.unlock();
  return provider != nullptr ? dat_registry_remove_provider(&provider->table, info) : DAT_RETURN{DAT_SUCCESS};
}

DAT_RETURN list_adapters(void (*each)(void*, const char*, const char*), void* context) {
  for (const ia::Transport& transport : ia::transports()) {
    for (const ia::BuiltIn& adapter : transport.built_ins()) {
      const std::string instance = adapter.device + " 0\ntransport=" + std::string(transport.name);
      each(context, adapter.name.c_str(), instance.c_str());
    }
  }
  return DAT_SUCCESS;
}

DAT_RETURN list_failures(DAT_HANDLE object, DAT_UINT64* next,
                         void (*each)(void*, const char*, int, const char*), void* context) {
  check_argument(each != nullptr, 3, "the function is null");
  const std::vector<state::Event> failures =
      Locked<Object>(object, {}, DAT_INVALID_HANDLE1).ia().cm().publisher.failures(required(next, 2));
  for (const state::Event& failure : failures) {
    const ia::Address peer =
        ia::Address().with_host(failure.remote.family == AF_INET6 ? AF_INET6 : AF_INET,
                                std::bit_cast<ia::Address::HostBytes>(failure.remote.bytes));
    each(context, peer.host_text().c_str(), failure.raw_status, std::string(failure.reason.view()).c_str());
  }
  return DAT_SUCCESS;
}

}  // namespace

Provider& provider_named(const char* name) {
  Provider* provider = nullptr;
  for (Provider& other : providers()) {
    if (other.table.device_name == name) return other;  // as redat's registry names it
    if (name != nullptr && other.name == name) provider = &other;
  }
  if (provider == nullptr)
    ia::fail(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED, "the adapter is not registered");
  return *provider;
}

Parameters parameters_to_open(const Provider& provider) {
  return instance_in_use != nullptr ? parameters_in(instance_in_use) : provider.parameters;
}

}  // namespace redat::dapl

extern "C" {

[[gnu::visibility("default")]] void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* instance) {
  redat::dapl::entry<redat::dapl::start, "dat_provider_init">(info, instance);
}

[[gnu::visibility("default")]] void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  redat::dapl::entry<redat::dapl::stop, "dat_provider_fini">(info);
}

[[gnu::visibility("default")]] DAT_RETURN redat_list_adapters(void (*each)(void*, const char*, const char*),
                                                              void* context) {
  return redat::dapl::entry<redat::dapl::list_adapters, "redat_list_adapters">(each, context);
}

[[gnu::visibility("default")]] DAT_RETURN redat_provider_failures(
    DAT_HANDLE object, DAT_UINT64* next, void (*each)(void*, const char*, int, const char*), void* context) {
  return redat::dapl::entry<redat::dapl::list_failures, "redat_provider_failures">(object, next, each,
                                                                                   context);
}

[[gnu::visibility("default")]] void redat_provider_use(const char* instance) {
  redat::dapl::instance_in_use = instance;
}

[[gnu::visibility("default")]] const char* redat_provider_reason() { return redat::dapl::last_reason(); }
}
