#include "tools/datrun/place_lock.h"

#include <sys/un.h>

#include <stdexcept>

#include "tools/datrun/admission.h"

namespace redat::datrun {

tools::UniqueFd lock_place(const Settings& settings) {
  std::string place = std::to_string(settings.self) + ',' + std::to_string(settings.tree.port) + ',' +
                      settings.layout.canonical();
  for (const std::string& word : settings.command) place.append(1, '\0').append(word);
  const Digest secret = digest(settings.tree.key, place);
  // An abstract socket's name is the host's own even with a shared /tmp, and no kill leaves it behind.
  std::string name("\0datrun-", 8);
  for (const uint8_t byte : secret) name += std::to_string(byte) + '.';
  sockaddr_un address{AF_UNIX, {}};
  name.copy(address.sun_path, sizeof address.sun_path);
  tools::UniqueFd lock(tools::check_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  if (bind(lock.get(), reinterpret_cast<const sockaddr*>(&address), length) != 0 && errno == EADDRINUSE) {
    throw std::runtime_error("another datrun already runs this job as " +
                             settings.layout.describe(settings.self) +
                             ": start only one on each host, or give no token and let datrun start them");
  }
  return lock;
}

}  // namespace redat::datrun
