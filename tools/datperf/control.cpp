#include "tools/datperf/control.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <stdexcept>

#include "tools/common/escape.h"
#include "tools/common/stopwatch.h"

namespace redat::datperf {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kHeartbeat{250};
// The sides take turns, so an honest peer is never more than a few messages ahead.
constexpr size_t kLongestInbox = 16;
// Recording it must need no memory.
constexpr std::string_view kOutOfMemory = "out of memory (see ulimit -v)";

}  // namespace

Control::Control(tools::UniqueFd socket, std::string peer, std::chrono::seconds timeout, std::string received)
    : socket_(std::move(socket)), peer_(std::move(peer)), timeout_(timeout) {
  const timeval limit{.tv_sec = timeout.count(), .tv_usec = 0};
  tools::check_errno(setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit), "setsockopt");
  failure_.reserve(kOutOfMemory.size());
  reader_ = std::thread([this, received = std::move(received)] {
    try {
      read_until_failure(received);
    } catch (const std::bad_alloc&) {
      fail(kOutOfMemory);
    } catch (const std::exception& error) {
      fail(error.what());
    }
  });
}

Control::~Control() {
  shutdown(socket_.get(), SHUT_RDWR);
  reader_.join();
}

bool Control::write(const std::string& bytes) {
  const std::lock_guard lock(write_mutex_);
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t sent = ::send(socket_.get(), bytes.data() + done, bytes.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) done += static_cast<size_t>(sent);
  }
  return true;
}

void Control::send(const Message& message) {
  if (write(message.encode())) return;
  // The reader is about to learn why, perhaps in the peer's own words.
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kHeartbeat, [this] { return failed(); });
  throw std::runtime_error(failed() ? failure_ : "cannot write to " + peer_);
}

void Control::report(const std::string& reason) { write(Message{.kind = "error", .text = reason}.encode()); }

bool Control::wait(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [this] { return !inbox_.empty() || failed(); });
}

Message Control::receive() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !inbox_.empty() || failed(); });
  if (inbox_.empty()) throw std::runtime_error(failure_);
  Message message = std::move(inbox_.front());
  inbox_.pop_front();
  queued_ = !inbox_.empty();
  return message;
}

Message Control::receive(const std::string& kind) {
  Message message = receive();
  if (message.kind == kind) return message;
  throw std::runtime_error(peer_ + " sent '" + tools::escape(message.kind) + "' in place of '" + kind + "'");
}

void Control::fail(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  if (!failed_.exchange(true)) failure_ = reason;
  changed_.notify_all();
}

std::string Control::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Control::throw_if_failed() {
  if (failed()) throw std::runtime_error(failure());
}

void Control::deliver(Message message) {
  if (message.kind == "error") throw std::runtime_error(peer_ + " failed: " + tools::escape(message.text));
  const std::lock_guard lock(mutex_);
  if (inbox_.size() == kLongestInbox) throw std::runtime_error(peer_ + " sent messages out of turn");
  inbox_.push_back(std::move(message));
  queued_ = true;
  changed_.notify_all();
}

void Control::read_until_failure(std::string pending) {
  tools::Stopwatch silence;
  for (auto spoke = Clock::now();;) {
    for (size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1)) {
      if (end > 0) deliver(Message::decode({pending.data(), end}));
    }
    if (pending.size() > kLongestLine) throw std::runtime_error(peer_ + " sent an overlong message");
    const auto now = Clock::now();
    if (silence.elapsed() > timeout_) {
      throw std::runtime_error(peer_ + " has been silent for " + std::to_string(timeout_.count()) + " s");
    }
    if (now - spoke >= kHeartbeat) {
      write("\n");
      spoke = now;
    }
    pollfd watched{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    if (poll(&watched, 1, static_cast<int>(kHeartbeat.count())) > 0) {
      std::array<char, 4096> bytes;
      const ssize_t got = recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (got <= 0) throw std::runtime_error(peer_ + " went away");
      silence = {};
      pending.append(bytes.data(), static_cast<size_t>(got));
    }
  }
}

}  // namespace redat::datperf
