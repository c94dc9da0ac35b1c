#pragma once

#include <chrono>
#include <list>
#include <optional>
#include <string>

#include "tools/common/stopwatch.h"
#include "tools/common/unique_fd.h"

namespace redat::datperf {

// A server's connections that have yet to send a whole message. They wait side by side, so a silent one holds
// up nobody.
class Lobby {
 public:
  struct Client {
    tools::UniqueFd socket;
    std::string received{};
    tools::Stopwatch waited{};
  };

  Lobby(tools::UniqueFd listener, std::chrono::seconds timeout);

  // The next one that has a line to say; or else it waits a moment for news. It reports those that it drops.
  std::optional<Client> poll();

 private:
  void admit();
  std::string hear(Client& client) const;

  tools::UniqueFd listener_;
  std::chrono::seconds timeout_;
  std::list<Client> waiting_;  // oldest first
};

}  // namespace redat::datperf
