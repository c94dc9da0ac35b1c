#include "ia/verbs/socket_cm/call.h"

#include <sys/socket.h>

#include <algorithm>

#include "ia/net/socket.h"
#include "ia/os/cancellation.h"
#include "ia/os/settings.h"

namespace redat::ia::verbs::stock {

Address socket_address(const Dialect& dialect, const Address& address) {
  const auto port = static_cast<std::uint16_t>(address.port() + dialect.port_offset);
  if (port == 0) fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, "the qualifier would be TCP port 0");
  return address.with_port(port);
}

Fd open_socket(int family) {
  Fd made = Fd::make("create a TCP socket", socket, family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  // On outgoing sockets too, or their ports would be closed to service points.
  switch_on(made.get(), SOL_SOCKET, SO_REUSEADDR);
  return made;
}

int receive_into(Buffer& buffer, const Fd& socket, std::size_t most) {
  const ssize_t count =
      uncancelled(recv, socket.get(), buffer.room().data(), std::min(buffer.room().size(), most), 0);
  if (count <= 0) return count == 0 ? EPIPE : errno;
  buffer.grow(static_cast<std::size_t>(count));
  return 0;
}

SocketCall::SocketCall(Reactor& reactor, const Dialect& dialect, CallOwner& owner, const Address& own,
                       const Address& peer, const Offer& offer, Bytes private_data)
    : dialect_(dialect),
      owner_(&owner),
      state_(State::connecting),
      request_data_(private_data.begin(), private_data.end()),
      watch_(reactor),
      timer_(reactor) {
  local = own;
  remote = peer;
  request_ = {.offer = offer, .private_data = request_data_};
  dial();
}

SocketCall::SocketCall(Reactor& reactor, const Dialect& dialect, Fd socket, const Address& own,
                       const Address& peer, const Said& request)
    : dialect_(dialect),
      state_(State::offered),
      request_{.version = request.version, .offer = request.offer},
      socket_(std::move(socket)),
      watch_(reactor),
      timer_(reactor) {
  local = own;
  remote = peer;
}

SocketCall::~SocketCall() {
  if (state_ == State::offered) answer(Step::refuse, request_.offer, {});
  if (state_ == State::connected && !request_.offer.from.is_datagram()) send(kGoodbye);
  // A child between fork and exec would keep the connection open after close().
  if (state_ == State::requesting || state_ == State::accepting) shutdown(socket_.get(), SHUT_RDWR);
}

const char* SocketCall::unreached() const {
  return state_ == State::connecting ? "the host did not answer" : nullptr;
}

void SocketCall::dial() {
  const Address destination = socket_address(dialect_, remote);
  watch_.stop();
  socket_ = open_socket(remote.family());
  state_ = State::connecting;
  std::optional<Ending> failure = start_connect(socket_.get(), destination, local);
  if (!failure) failure = send_request();
  if (failure) return timer_.start({}, [this, ending = *failure] { end(ending); });
  watch(state_ == State::connecting ? EPOLLOUT : EPOLLIN);
}

// The send also tells how far the connect has got.
std::optional<Ending> SocketCall::send_request() {
  const int error = send(dialect_.write(request_, local).bytes());
  if (error == 0) state_ = State::requesting;
  if (error == 0 || error == EAGAIN) return {};
  return connect_failure(error, socket_address(dialect_, remote));
}

void SocketCall::watch(std::uint32_t events) {
  watch_.start(socket_.get(), events, [this](std::uint32_t) {
    CallOwner& owner = *owner_;
    try {
      on_socket();
    } catch (const std::exception& error) {
      owner.on_ended(ending_of(EndReason::failed, 0, error.what()));
    }
    return true;
  });
}

void SocketCall::on_socket() {
  if (state_ == State::requesting) return hear_reply();
  if (state_ == State::accepting) return hear_ready();
  if (state_ == State::connecting) {
    if (const auto failure = send_request()) return end(*failure);
    if (state_ == State::requesting) watch_.change(EPOLLIN);
    return;
  }
  // Whatever comes now is the end. Bytes left unread would turn our close into a reset.
  Buffer last;
  if (receive_into(last, socket_) == EAGAIN) return;
  end(ending_of(EndReason::peer_closed, 0, {}));
}

void SocketCall::hear_reply() {
  if (const int error = receive_into(heard_, socket_)) return error == EAGAIN ? void() : on_cut_off(error);
  const Buffer whole = heard_;  // the owner may destroy the call
  const auto [said, problem] = dialect_.read(whole.bytes(), false);
  if (!problem.empty()) return end({EndReason::refused, EPROTO, problem});
  if (!said) return;
  if (said->step == Step::reply) return owner_->on_reply(said->offer, said->private_data);
  if (said->step == Step::reject) return end(rejected_by(remote, said->private_data));
  end({EndReason::refused, 0,
       remote.text() + " refused the request: its request queue is full, or its listener has gone"});
}

// A listener of version 7 hangs up on today's header, which is two bytes shorter than its own.
void SocketCall::on_cut_off(int error) {
  if (dialect_.has_long_headers && heard_.bytes().empty() && !std::exchange(request_.long_header, true))
    return dial();
  end({EndReason::refused, error, remote.text() + " closed the connection during the handshake"});
}

void SocketCall::confirm() noexcept {
  send(dialect_.ready);  // a failure shows on the socket
  state_ = State::connected;
}

void SocketCall::accept(CallOwner& owner, const Offer& own, Bytes private_data) {
  try {
    timer_.start(handshake_timeout_setting(), [this] {
      end({EndReason::unreachable, ETIMEDOUT, "the requester did not answer"});
    });
    watch(EPOLLIN);
  } catch (...) {
    timer_.cancel();
    throw;
  }
  owner_ = &owner;
  state_ = State::accepting;
  answer(Step::reply, own, private_data);
}

void SocketCall::on_early_data() noexcept {
  heard_data_ = true;
  timer_.cancel();
}

void SocketCall::hear_ready() {
  const Bytes ready = dialect_.ready;
  const int error = receive_into(heard_, socket_, ready.size() - heard_.bytes().size());
  if (error == EAGAIN || (error == 0 && heard_.bytes().size() < ready.size())) return;
  // The version before it is the requester's own.
  if (error != 0 || !std::ranges::equal(heard_.bytes().last(2), ready.last(2))) {
    return end(heard_data_ ? Ending{EndReason::peer_closed, 0, {}}
                           : Ending{EndReason::refused, error, "the peer abandoned the handshake"});
  }
  timer_.cancel();
  state_ = State::connected;
  owner_->on_ready();
}

void SocketCall::reject(Bytes private_data) {
  answer(Step::reject, request_.offer, private_data);
  state_ = State::ended;
}

// A new socket always has room. Returns 0 or an errno value.
int SocketCall::send(Bytes bytes) const noexcept {
  return uncancelled(::send, socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0 ? errno : 0;
}

void SocketCall::answer(Step step, const Offer& offer, Bytes private_data) const noexcept {
  const Said said{step, request_.version, offer, private_data, request_.version == kOldestVersion};
  send(dialect_.write(said, local).bytes());
}

void SocketCall::end(const Ending& ending) {
  watch_.stop();
  timer_.cancel();
  if (state_ != State::connected) state_ = State::ended;
  owner_->on_ended(ending);
}

}  // namespace redat::ia::verbs::stock
