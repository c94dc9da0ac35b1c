#include "ia/soft/tcp/multipath.h"

#include <sys/socket.h>

#include "ia/os/cancellation.h"
#include "ia/os/survive.h"
#include "ia/soft/tcp/socket_info.h"

namespace redat::ia::tcp {
namespace {

bool answers_as_multipath(int socket) {
  std::uint8_t paths = 0;
  socklen_t size = sizeof paths;
  return getsockopt(socket, kMultipathLevel, kMultipathInfo, &paths, &size) == 0;
}

}  // namespace

bool kernel_has_multipath() {
  const Fd probe = Fd::attempt(socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, kMultipathProtocol);
  if (!probe && (errno == EMFILE || errno == ENFILE)) fail_errno(errno, "create a socket");
  return probe && answers_as_multipath(probe.get());
}

bool is_multipath(const soft::Stream& stream) { return answers_as_multipath(stream.fd()); }

struct JoinPorts::Port {
  explicit Port(Engine& engine) : watch(engine) {}
  ~Port() { shutdown(socket.get(), SHUT_RDWR); }

  Fd socket;
  Watch watch;
};

std::shared_ptr<JoinPorts::Port> JoinPorts::find(std::uint16_t port) const {
  const auto found = ports_.find(port);
  return found != ports_.end() ? found->second.lock() : nullptr;
}

void JoinPorts::keep_for(soft::Stream& stream, std::uint16_t port) {
  std::shared_ptr<Port> kept = find(port);
  if (!kept) ports_[port] = kept = std::make_shared<Port>(engine_);
  stream.retain(std::move(kept));
}

void JoinPorts::adopt(Fd& socket, std::uint16_t port) noexcept {
  const std::shared_ptr<Port> kept = find(port);
  if (!kept) return;
  survive([&] {
    kept->watch.start(socket.get(), EPOLLIN | EPOLLET, [listener = socket.get()](std::uint32_t) {
      const Uncancellable held;
      while (Fd::attempt(accept4, listener, nullptr, nullptr, SOCK_CLOEXEC)) continue;
      return true;
    });
    kept->socket = std::move(socket);
  });
}

Fd JoinPorts::reclaim(std::uint16_t port) {
  const std::shared_ptr<Port> kept = find(port);
  if (!kept) return {};
  kept->watch.stop();
  return std::move(kept->socket);
}

}  // namespace redat::ia::tcp
