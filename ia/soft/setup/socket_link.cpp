#include "ia/soft/setup/socket_link.h"

#include <algorithm>
#include <cerrno>

#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/os/survive.h"

namespace redat::ia::soft {
namespace {

constexpr std::chrono::milliseconds kLongestPause{128};
constexpr const char* kTooManyInFlight =
    "this user has more descriptors in flight than its limit allows (see ulimit -n)";

Bytes bytes_of(const std::uint64_t& token) { return std::as_bytes(std::span(&token, 1)); }

// If the peer has gone meanwhile, the next read tells how.
void say(const Stream& stream, std::byte word) { stream.send_message(Bytes(&word, 1)); }

}  // namespace

void SocketLink::or_end(const auto& step) {
  try {
    step();
  } catch (const std::exception& error) {
    owner_.on_ended(ending_of(EndReason::failed, 0, error.what()));
  }
}

bool SocketLink::may_offer_device() const {
  const bool chooses = host_.keys.offload() != nullptr || host_.obstacle != state::Obstacle::none;
  return chooses && ends_.transport == std::string_view("tcp");
}

void SocketLink::hand_to_device(Bytes private_data) {
  handshake_.reset();
  watch_.stop();
  std::unique_ptr<Link> link = device_->release(owner_, std::move(stream_));
  owner_.on_replaced(std::move(link));
  owner_.on_established(private_data);
}

void SocketLink::call(Dialed dialed, Bytes private_data, SocketTransport* fallback, Multipath multipath) {
  ends_ = dialed.ends;
  ends_.encrypted = dialed.handshakes != nullptr;
  fallback_ = fallback;
  wire::Greeting request = make_greeting(wire::Kind::request, ends_.local, private_data);
  add_process(host_, request);
  if (fallback != nullptr) request.flags = wire::kMayMove;
  if (may_offer_device() && !dialed.failure) {
    device_ = std::make_unique<DeviceOffer>(host_, work_, ends_);
    device_->request(multipath, request);
  }
  handshake_ = std::make_unique<ClientHandshake>(
      host_.engine, watch_, stream_, std::move(dialed), request,
      [this](GreetingReader& answer) { on_accepted(answer); },
      [this](const Ending& ending) { on_call_ended(ending); });
}

void SocketLink::on_accepted(GreetingReader& answer) {
  const std::uint16_t flags = fallback_ != nullptr ? answer.greeting.flags : 0;
  if ((flags & wire::kMove) != 0) return call_fallback(answer.greeting.port, data_of(answer.greeting), true);
  try {
    join(std::move(answer.passed));
  } catch (const std::exception& error) {
    if ((flags & wire::kMayMove) == 0) return owner_.on_ended(ending_of(EndReason::failed, 0, error.what()));
    log(Level::info, "trying the next transport to ", ends_.remote, ": ", error.what());
    return say(stream_, wire::kAskToMove);
  }
  ends_.peer = process_of(answer.greeting);
  if (ends_.encrypted) ends_.local = stream_.local_address().value_or(ends_.local);
  if (!device_) return finish_call(data_of(answer.greeting));
  device_->on_accepted(answer.greeting, owner_.deadline(), [this](bool works, Bytes private_data) {
    or_end([&] {
      if (!works) return finish_call(private_data);
      say(stream_, wire::kOnDevice);
      hand_to_device(private_data);
    });
  });
}

void SocketLink::finish_call(Bytes private_data) {
  handshake_.reset();
  if (device_) host_.engine.retire(std::move(device_));
  say(stream_, wire::kReady);
  start(private_data);
}

void SocketLink::on_call_ended(const Ending& ending) {
  // The listener has another version, or closed without reading, so its application has seen no request.
  const bool unheard = ending.status == EPROTO || ending.status == ECONNRESET || ending.status == EPIPE;
  if (unheard && fallback_ != nullptr) {
    log(Level::info, "trying the next transport to ", ends_.remote, ": ", ending.reason);
    const wire::Greeting request = handshake_->request();
    return call_fallback(ends_.remote.port(), data_of(request), false);
  }
  // Another try would raise a second request.
  if (accepted_ && ending.why == EndReason::no_listener)
    return owner_.on_ended(ending_of(EndReason::refused, ending.status, "the peer gave up after its accept"));
  owner_.on_ended(ending);
}

void SocketLink::call_fallback(std::uint16_t port, Bytes private_data, bool accepted) {
  hang_up();  // first, since a descriptor may be what is lacking
  or_end([&] {
    std::unique_ptr<SocketLink> link = fallback_->make_link(owner_, work_);
    link->call(fallback_->dial(ends_.remote.with_port(port), Multipath::unasked), private_data,
               fallback_->fallback);
    link->ends_.remote = ends_.remote;
    link->accepted_ = accepted;
    owner_.on_replaced(std::move(link));
  });
}

void SocketLink::answer(Stream& stream, const LinkInfo& ends, const wire::Greeting& request,
                        Bytes private_data, SocketTransport* fallback) {
  ends_ = ends;
  fallback_ = fallback;
  answer_ = std::make_unique<Answer>(host_.engine);
  answer_->greeting = make_greeting(wire::Kind::accept, ends.local, private_data);
  add_process(host_, answer_->greeting);
  if (fallback != nullptr) answer_->greeting.flags = wire::kMayMove;
  if (may_offer_device()) {
    device_ = std::make_unique<DeviceOffer>(host_, work_, ends_);
    device_->accept(request, answer_->greeting, [this](bool works, Bytes) {
      if (works) hand_to_device({});
    });
  }
  stream_ = std::move(stream);
  try {
    watch_for_ready();
    send_accept();
  } catch (...) {
    watch_.stop();
    stream = std::move(stream_);
    throw;
  }
}

void SocketLink::watch_for_ready() {
  watch_.start(stream_.fd(), kInputEdges, [this](std::uint32_t) { return await_ready(); });
  answer_->deadline.start(host_.patience, [this] {
    if (!answer_->moved_to && await_ready()) return;
    owner_.on_ended(
        ending_of(EndReason::failed, ETIMEDOUT,
                  answer_->retry.running()
                      ? kTooManyInFlight
                      : "the requester did not answer the accept before the handshake's deadline"));
  });
}

// Throws only if nothing has been sent.
void SocketLink::send_accept() {
  Fd offered;
  try {
    offered = offer();
  } catch (const Error& error) {
    if (fallback_ == nullptr) throw;
    return invite_to_fallback(error.what());
  }
  const int error = send_greeting(stream_, answer_->greeting, offered);
  if (error != ETOOMANYREFS) {
    // A requester that has gone shows as a hang-up. One that merely could not be told must see one too.
    if (error != 0) stream_.abort();
    return;
  }
  // Too many descriptors are in flight, because other requesters have yet to read their accepts. No event
  // says when they have, so retry with a growing pause.
  offered.reset();
  if (fallback_ != nullptr && answer_->pause == kLongestPause) return invite_to_fallback(kTooManyInFlight);
  answer_->retry.start(answer_->pause, [this] { or_end([this] { send_accept(); }); });
  answer_->pause = std::min(2 * answer_->pause, kLongestPause);
}

void SocketLink::invite_to_fallback(const char* why) {
  log(Level::info, "trying the next transport to ", ends_.remote, ": ", why);
  answer_->retry.cancel();
  answer_->token = random_bits();
  answer_->moved_to = listen_on(host_, *fallback_, *this, ends_.local.with_port(0));
  wire::Greeting invitation = make_greeting(
      wire::Kind::accept, ends_.local.with_port(answer_->moved_to->chosen_port()), bytes_of(answer_->token));
  invitation.flags = wire::kMove;
  if (send_greeting(stream_, invitation) == 0) {
    watch_.stop();  // the requester closes this socket before it calls
  } else {
    stream_.abort();
  }
}

bool SocketLink::await_ready() {
  std::byte word{};
  Stream::Result result{0, ENOMEM};
  survive([&] { result = stream_.receive(std::span(&word, 1)); });
  const auto [count, error] = result;
  if (error == EAGAIN) return false;
  if (count != 1 || answer_->moved_to) {
    owner_.on_ended(ending_of(EndReason::failed, error,
                              error == EBADMSG ? kBadRecord : "the requester had given up or died"));
  } else if (word == wire::kReady) {
    answer_.reset();
    if (device_) device_->on_declined();
    device_.reset();
    start({});
  } else if (word == wire::kOnDevice && device_) {
    if (!device_->confirm()) owner_.on_ended(ending_of(EndReason::failed, 0, "the queue pair has failed"));
  } else if (word == wire::kAskToMove && fallback_ != nullptr) {
    or_end([this] { invite_to_fallback("the requester cannot map shared memory"); });
  } else {
    owner_.on_ended(ending_of(EndReason::failed, EPROTO, "the peer answered the accept with a wrong byte"));
  }
  return true;
}

// A stranger's request is refused by being dropped.
void SocketLink::on_request(std::unique_ptr<Request> request) {
  if (!answer_ || request->datagram || !std::ranges::equal(request->private_data, bytes_of(answer_->token)))
    return;
  request->info.local = ends_.local;
  or_end([&] { owner_.on_replaced(request->accept(owner_, work_, data_of(answer_->greeting))); });
}

void SocketLink::hang_up() noexcept {
  handshake_.reset();
  if (device_) {
    device_->withdraw();
    host_.engine.retire(std::move(device_));  // this may be running inside it
  }
  if (answer_) {
    answer_->deadline.cancel();
    answer_->retry.cancel();
    host_.engine.retire(std::move(answer_));  // this may be running inside its listener
  }
  watch_.stop();
  stream_.close();
}

}  // namespace redat::ia::soft
