#pragma once

#include <arpa/inet.h>
#include <dat2/udat.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <set>
#include <string>

#include "state/publisher.h"

namespace redat::test {

inline sockaddr_in ipv4(const char* host) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  inet_pton(AF_INET, host, &address.sin_addr);
  return address;
}

inline state::Address address(const char* host, uint64_t qualifier) {
  const sockaddr_in in = ipv4(host);
  return state::make_address(reinterpret_cast<const sockaddr*>(&in), qualifier);
}

inline void connect(state::EndpointSlot& endpoint, const char* host, uint64_t qualifier) {
  const sockaddr_in remote = ipv4(host);
  endpoint.set_remote(reinterpret_cast<const sockaddr*>(&remote), qualifier);
  endpoint.transition(DAT_EP_STATE_UNCONNECTED, DAT_EP_STATE_CONNECTED, "established");
}

// Gives each test a runtime folder of its own.
class InRuntimeFolder : public testing::Test {
 protected:
  InRuntimeFolder() {
    if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
    setenv("REDAT_RUNTIME_DIR", folder.c_str(), 1);
  }
  ~InRuntimeFolder() override { std::filesystem::remove_all(folder); }

  static std::unique_ptr<state::Publisher> open(const char* name = "lab", const char* transport = "soft") {
    return std::make_unique<state::Publisher>(name, transport, "127.0.0.1", true);
  }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) names.insert(entry.path());
    return names;
  }

  std::string folder = "/tmp/redat-admin-XXXXXX";
};

}  // namespace redat::test
