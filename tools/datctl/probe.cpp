#include "tools/datctl/probe.h"

#include <dlfcn.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>

#include "tools/common/dat_objects.h"
#include "tools/common/resolved.h"
#include "tools/common/unique_fd.h"
#include "tools/common/use_redat.h"
#include "tools/datctl/child.h"

namespace redat::datctl {
namespace {

using tools::check_errno;

std::string numeric_host(const sockaddr* address) {
  char host[NI_MAXHOST] = "";
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return host;
}

// A function of the library for this API version, or null. The two agree on all that is used here: the
// listing, opening, closing, and an adapter's attributes up to its address.
template <class Function>
Function* of_version(unsigned major, Function* own, const char* name) {
  if (major == DAT_VERSION_MAJOR) return own;
  void* library = dlopen("libdat.so.1", RTLD_NOW);
  return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

std::string list_for_1_2() {
  const auto list = of_version(1, dat_registry_list_providers, "dat_registry_list_providers");
  std::string names;
  for (const std::string& name : list != nullptr ? tools::listed_names(list) : std::vector<std::string>()) {
    names += (names.empty() ? "" : ", ") + name;
  }
  return names;
}

// At its own line number, which the registry's reasons may give.
std::string file_of(const conf::Entry& entry) {
  std::string text(static_cast<size_t>(entry.line - 1), '\n');
  const std::string version =
      'u' + std::to_string(entry.version.major) + '.' + std::to_string(entry.version.minor);
  for (const std::string& field :
       {entry.name, version, std::string(entry.thread_safe ? "threadsafe" : "nonthreadsafe"),
        std::string("default"), entry.library, entry.provider_version, entry.ia_params,
        entry.platform_params}) {
    text += '"';
    for (const char letter : field) text += {'\\', letter};
    text += "\" ";
  }
  return text;
}

// The datagram manager's address only looks like IPv6. Its last byte is a type, where no scope reaches.
bool names_a_process(const sockaddr& address) {
  return address.sa_family == AF_INET6 &&
         reinterpret_cast<const sockaddr_in6&>(address).sin6_scope_id >> 24 != 0;
}

// '+' and the address, or '-' and the reason.
std::string open_here(OpenRequest request) {
  if (!request.forced) unsetenv("REDAT_ADAPTER");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(request.only_line != nullptr ? std::tmpfile() : nullptr,
                                                   std::fclose);
  if (request.only_line != nullptr) {
    if (!file || std::fputs(file_of(*request.only_line).c_str(), file.get()) < 0 ||
        std::fflush(file.get()) != 0)
      return std::string("-cannot try the line alone, for want of a file in /tmp: ") + std::strerror(errno);
    setenv("DAT_OVERRIDE", ("/proc/self/fd/" + std::to_string(fileno(file.get()))).c_str(), 1);
  }
  const auto [major, minor] = request.version;
  DAT_EVD_HANDLE events = DAT_HANDLE_NULL;
  DAT_IA_HANDLE adapter = DAT_HANDLE_NULL;
  const auto open = of_version(major, dat_ia_openv, "dat_ia_openv");
  if (open == nullptr) return "-libdat.so.1 does not load";
  if (open(request.name.data(), 8, &events, &adapter, major, minor,
           request.thread_safe ? DAT_TRUE : DAT_FALSE) != DAT_SUCCESS) {
    return '-' + tools::open_failure();
  }
  DAT_IA_ATTR attributes{};
  std::string answer = "+";
  const auto query = of_version(major, dat_ia_query, "dat_ia_query");
  if (query(adapter, &events, DAT_IA_FIELD_IA_ADDRESS_PTR, &attributes, 0, nullptr) == DAT_SUCCESS &&
      !names_a_process(*attributes.ia_address_ptr))
    answer += numeric_host(attributes.ia_address_ptr);
  dat_ia_close(adapter, DAT_CLOSE_ABRUPT_FLAG);
  return answer;
}

}  // namespace

Opening try_opening(const OpenRequest& request, std::chrono::duration<double> timeout) {
  Child child([&] { return open_here(request); });
  const auto answer = child.answer(timeout);
  if (!answer) return {false, "its provider did not return from dat_ia_open in time", ""};
  if (answer->empty()) return {false, "its provider " + child.cause_of_death(), ""};
  const std::string text = answer->substr(1);
  if (answer->front() == '-') return {false, text, ""};
  return {true, text.empty() ? "opens" : "opens at " + text, text};
}

std::string listing_for_1_2(std::chrono::duration<double> timeout) {
  return Child(list_for_1_2).answer(timeout).value_or("");
}

std::optional<Interface> find_interface(const std::string& device) {
  ifaddrs* first = nullptr;
  check_errno(getifaddrs(&first), "cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::optional<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string address = numeric_host(entry->ifa_addr);
    if (device.empty() || (device != entry->ifa_name && device != address)) continue;
    const bool has_address = !address.empty() || (found && found->has_address);
    found = {entry->ifa_name, (entry->ifa_flags & IFF_UP) != 0, (entry->ifa_flags & IFF_RUNNING) != 0,
             has_address};
  }
  return found;
}

bool is_address_or_host(const std::string& device) {
  // Only with a dot or a colon, so that dozens of lines for "ib0" and the like ask no name server.
  return device.find_first_of(".:") != std::string::npos && tools::Resolved(device);
}

std::vector<std::string> rdma_devices() {
  glob_t found{};
  glob("/sys/class/infiniband/*", 0, nullptr, &found);
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  std::vector<std::string> names;
  for (size_t i = 0; i < found.gl_pathc; ++i) names.emplace_back(std::strrchr(found.gl_pathv[i], '/') + 1);
  return names;
}

std::string rdma_port_state(const std::string& device, int port) {
  std::string state;
  std::getline(std::ifstream("/sys/class/infiniband/" + device + "/ports/" + std::to_string(port) + "/state"),
               state);
  return state;
}

}  // namespace redat::datctl
