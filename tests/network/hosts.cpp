#include "tests/network/hosts.h"

#include <dat2/redat.h>
#include <dlfcn.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <list>

#include "tests/support/child.h"

namespace redat::test {

std::string key_of(char digit) { return std::string(64, digit) + '\n'; }

KeyFile::KeyFile(const std::string& text) {
  const Descriptor made(require_system(mkstemp(path.data()), "mkstemp"));
  write(text);
}

void KeyFile::write(const std::string& text) const { std::ofstream(path) << text; }

std::unique_ptr<Side> open_with(const Place& place, const Settings& settings) {
  std::list<Setting> set;
  for (const auto& [name, value] : settings) set.emplace_back(name, value);
  return std::make_unique<Side>(place);
}

std::string open_failure(const Place& place, const Settings& settings) {
  try {
    open_with(place, settings);
    return "";
  } catch (const std::exception&) {
    return redat_open_failure();
  }
}

std::string failures_of(const Side& side) {
  const auto list = reinterpret_cast<decltype(&redat_provider_failures)>(
      dlsym(dlopen("libredat.so.2", RTLD_NOW | RTLD_NOLOAD), "redat_provider_failures"));
  const auto add = [](void* text, const char*, int, const char* reason) {
    static_cast<std::string*>(text)->append(reason).push_back('\n');
  };
  std::string text;
  DAT_UINT64 first = 0;
  OK(list(side.pz, &first, add, &text));
  return text;
}

void expect_part(const std::string& text, const std::string& part, Where where) {
  if (text.find(part) == std::string::npos)
    ADD_FAILURE_AT(where.file, where.line) << text << " lacks: " << part;
}

void run_in(const Place& place, const std::string& commands, Where where) {
  const Visit visit(place);
  run_shell(commands, where);
}

Descriptor socket_in(const Place& place, int type) {
  const Visit visit(place);
  Descriptor made(require_system(socket(AF_INET, type | SOCK_CLOEXEC, 0), "socket"));
  const timeval limit{kPatience.count(), 0};
  setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  return made;
}

sockaddr_in address_of(const Contact& contact) {
  sockaddr_in address{};
  std::memcpy(&address, &contact.address, sizeof address);
  address.sin_port = htons(contact.qualifier);
  return address;
}

Capture::Capture(const Place& place, const char* interface) {
  const Visit visit(place);
  socket_ =
      Descriptor(require_system(socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"));
  const sockaddr_ll link{AF_PACKET, htons(ETH_P_ALL), static_cast<int>(if_nametoindex(interface))};
  require_system(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&link), sizeof link), "bind");
}

std::vector<std::string> Capture::take() const {
  std::vector<std::string> packets;
  std::vector<char> block(128 * kKiB);
  for (ssize_t size = 0; (size = recv(socket_.get(), block.data(), block.size(), 0)) > 0;) {
    if (block[0] >> 4 == 4) packets.emplace_back(block.data(), size);
  }
  return packets;
}

Listener listen_anywhere(const Side& side, const Place& place) {
  const Visit visit(place);
  Listener listener{side.vacant(), nullptr, side.evd(DAT_EVD_CR_FLAG)};
  OK(dat_psp_create_any(side.ia, &listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle));
  return listener;
}

std::pair<DAT_IB_ADDR_HANDLE, DAT_IB_ADDR_HANDLE> introduce(const Endpoint& active, const Listener& listener,
                                                            const Endpoint& passive) {
  active.connect(listener);
  const Visit visit(passive.network);
  passive.accept(expect_datagram_request(listener.evd));
  const auto found = [](const Endpoint& end) {
    return extension_of(expect_event(end.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)).remote_ah;
  };
  return {found(active), found(passive)};
}

}  // namespace redat::test
