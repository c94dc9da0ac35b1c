#include "ia/soft/tcp/lingering.h"

#include <algorithm>

#include "ia/os/log.h"

namespace redat::ia::tcp {

void Lingering::adopt(soft::Stream& stream, Output& output, bool lossy) noexcept {
  constexpr auto kLongest = std::chrono::seconds(60);
  if (output.empty() && (lossy ? stream.unacknowledged() : stream.unsent()) == 0) return;
  try {
    std::list<Closing> made;
    const auto closing = made.emplace(made.end(), engine_);
    closing->stream = std::move(stream);
    closing->output = std::move(output);
    closing->deadline.start(kLongest, [this, closing] { all_.erase(closing); });
    closing->watch.start(closing->stream.fd(), EPOLLIN | EPOLLOUT, [this, closing](std::uint32_t) {
      if (!closing->output.empty()) closing->output.send(closing->stream);
      if (closing->output.empty()) {
        closing->stream.end_output();  // the peer may be lingering too
        closing->watch.change(EPOLLIN);
      }
      if (!closing->stream.discard_input()) all_.erase(closing);
      return false;
    });
    all_.splice(all_.end(), made);
  } catch (const std::exception& error) {
    log(Level::warning, "a peer may see a reset instead of a disconnect: ", error.what());
  }
}

bool Lingering::flushed() const {
  return std::ranges::all_of(all_, [](const Closing& closing) {
    // The end of the stream counts as a byte.
    return !closing.output.empty() || closing.stream.unsent() > 1 || closing.stream.unacknowledged() == 0;
  });
}

}  // namespace redat::ia::tcp
