#include "ia/emulation/socket_link.h"

#include <sys/socket.h>

#include <cerrno>

#include "ia/error.h"

namespace redat::ia::emulation {

void SocketLink::call(Dialed dialed, Bytes private_data) {
  ends_ = dialed.ends;
  call_ = std::make_unique<Call>(
      host_.engine, watch_, dialed, make_greeting(wire::Kind::request, ends_.local, private_data),
      [this](GreetingReader& answer) { on_accepted(answer); },
      [this](const Ending& ending) { owner_.on_ended(ending); });
  socket_ = std::move(dialed.socket);
}

void SocketLink::on_accepted(GreetingReader& answer) {
  call_.reset();
  try {
    join(socket_.get(), std::move(answer.passed));
  } catch (const std::exception& error) {
    return owner_.on_ended(ending_of(Fact::failed, 0, error.what()));
  }
  // If the peer has gone meanwhile, the next read tells how.
  send(socket_.get(), &wire::kReady, 1, MSG_NOSIGNAL);
  start(data_of(answer.greeting));
}

void SocketLink::answer(Fd& socket, const LinkInfo& ends, Bytes private_data) {
  const Fd offered = offer(socket.get());
  watch_.start(socket.get(), kInputEdges, [this](std::uint32_t) { return await_ready(); });
  ready_deadline_.start(host_.patience, [this] {
    if (!await_ready())
      owner_.on_ended({Fact::failed, ETIMEDOUT,
                       "the requester did not answer the accept before the handshake's deadline"});
  });
  const int error =
      send_greeting(socket.get(), make_greeting(wire::Kind::accept, ends.local, private_data), offered.get());
  // A requester that has gone shows as a hang-up. One that merely could not be told must see one too.
  if (error != 0) shutdown(socket.get(), SHUT_RDWR);
  ends_ = ends;
  socket_ = std::move(socket);
}

bool SocketLink::await_ready() {
  std::byte ready{};
  const ssize_t count = recv(socket_.get(), &ready, 1, 0);
  if (count < 0 && errno == EAGAIN) return false;
  ready_deadline_.cancel();
  if (count == 1 && ready == wire::kReady) {
    start({});
  } else if (count == 1) {
    owner_.on_ended(ending_of(Fact::failed, EPROTO, "the peer answered the accept with a wrong byte"));
  } else {
    owner_.on_ended(ending_of(Fact::failed, count < 0 ? errno : 0, "the requester had given up or died"));
  }
  return true;
}

void SocketLink::hang_up() noexcept {
  call_.reset();
  ready_deadline_.cancel();
  watch_.stop();
  socket_.reset();
}

}  // namespace redat::ia::emulation
