#include "tools/datrun/streams.h"

#include <array>
#include <utility>

namespace redat::datrun {
namespace {

tools::UniqueFd non_blocking(tools::UniqueFd fd) {
  tools::check_errno(fcntl(fd.get(), F_SETFL, fcntl(fd.get(), F_GETFL) | O_NONBLOCK), "fcntl");
  return fd;
}

}  // namespace

StreamWriter::StreamWriter(EventLoop& loop, tools::UniqueFd fd, EventLoop::Task drained)
    : loop_(loop), fd_(non_blocking(std::move(fd))), drained_(std::move(drained)) {}

void StreamWriter::write(std::string_view bytes) {
  if (!open()) return;
  const bool was_busy = busy();
  waiting_ += bytes;
  if (!was_busy) flush();
}

void StreamWriter::close() {
  loop_.forget(fd_.get());
  fd_.reset();
  waiting_.clear();
}

void StreamWriter::flush() {
  while (busy()) {
    const ssize_t written = ::write(fd_.get(), waiting_.data(), waiting_.size());
    if (written >= 0) {
      waiting_.erase(0, static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      return loop_.when(fd_.get(), EventLoop::Ready::to_write, [this] {
        flush();
        if (!busy()) drained_();
      });
    } else if (errno != EINTR) {
      close();
      loop_.post(drained_);
    }
  }
}

StreamReader::StreamReader(EventLoop& loop, tools::UniqueFd fd, Consumer consumer)
    : loop_(loop), fd_(non_blocking(std::move(fd))), consumer_(std::move(consumer)) {}

void StreamReader::request() {
  if (!open() || std::exchange(requested_, true)) return;
  loop_.when(fd_.get(), EventLoop::Ready::to_read, [this] {
    requested_ = false;
    read_now();
  });
}

void StreamReader::read_now() {
  if (!open()) return;
  std::array<char, size_t{64} << 10> bytes;
  const ssize_t received = read(fd_.get(), bytes.data(), bytes.size());
  if (received < 0 && (errno == EAGAIN || errno == EINTR)) return request();
  if (received <= 0) close();
  consumer_({bytes.data(), received > 0 ? static_cast<size_t>(received) : 0});
}

void StreamReader::close() {
  loop_.forget(fd_.get());
  fd_.reset();
}

}  // namespace redat::datrun
