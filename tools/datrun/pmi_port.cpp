#include "tools/datrun/pmi_port.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <utility>

namespace redat::datrun {

PmiPort::PmiPort(EventLoop& loop, tools::UniqueFd socket, PmiWorld& world, std::function<void()> changed)
    : loop_(loop), socket_(std::move(socket)), session_(world), changed_(std::move(changed)) {}

void PmiPort::serve() {
  // More than a socket holds, so one turn hears an exited rank out; yet a flood cannot starve the loop.
  constexpr int kReadsPerTurn = 128;
  for (int reads = 0; flush() && !session_.aborted();) {
    if (!request_) request_ = requests_.next();
    if (!request_) {
      if (++reads > kReadsPerTurn) return resume_when(EventLoop::Ready::to_read, awaits_read_);
      if (!receive()) return;
      continue;
    }
    if (!session_.accepts(*request_)) return;
    const PmiSession::State before = session_.state();
    unsent_ = session_.answer(*request_);
    request_.reset();
    if (session_.state() != before || session_.aborted()) loop_.post(changed_);
  }
}

void PmiPort::release() {
  unsent_ += session_.release();
  serve();
}

// False if the rank must read first.
bool PmiPort::flush() {
  while (!unsent_.empty()) {
    const ssize_t sent = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) {
      resume_when(EventLoop::Ready::to_write, awaits_write_);
      return false;
    }
    // A rank that has closed its end needs no reply.
    unsent_.erase(0, sent < 0 ? std::string::npos : static_cast<size_t>(sent));
  }
  return true;
}

// False if nothing has arrived. The end of the stream is no event: the rank's exit status will tell.
bool PmiPort::receive() {
  std::array<char, 4096> bytes;
  const ssize_t received = recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (received < 0 && errno == EAGAIN) resume_when(EventLoop::Ready::to_read, awaits_read_);
  if (received <= 0) return false;
  requests_.append({bytes.data(), static_cast<size_t>(received)});
  return true;
}

void PmiPort::resume_when(EventLoop::Ready ready, bool& armed) {
  if (std::exchange(armed, true)) return;
  loop_.when(socket_.get(), ready, [this, &armed] {
    armed = false;
    serve();
  });
}

}  // namespace redat::datrun
