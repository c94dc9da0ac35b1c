// The two ends of a pipe or a socket, for an event loop. Neither ever blocks.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "tools/common/unique_fd.h"
#include "tools/datrun/event_loop.h"

namespace redat::datrun {

// Keeps what the reader has no room for yet. The process must ignore SIGPIPE.
class StreamWriter {
 public:
  // `drained` runs when bytes that had to wait have left, or when the reader turns out to have gone.
  StreamWriter(
      EventLoop& loop, tools::UniqueFd fd, EventLoop::Task drained = [] {});
  StreamWriter(const StreamWriter&) = delete;

  void write(std::string_view bytes);
  // Drops what waits.
  void close();
  bool open() const { return static_cast<bool>(fd_); }
  bool busy() const { return !waiting_.empty(); }

 private:
  void flush();

  EventLoop& loop_;
  tools::UniqueFd fd_;
  EventLoop::Task drained_;
  std::string waiting_;
};

// Reads once for each request, so a slow consumer holds up the writer.
class StreamReader {
 public:
  // Gets no bytes at the end of the stream, when the reader has closed.
  using Consumer = std::function<void(std::string_view)>;

  StreamReader(EventLoop& loop, tools::UniqueFd fd, Consumer consumer);
  StreamReader(const StreamReader&) = delete;

  // Does nothing if a request is pending, or the reader is closed.
  void request();
  // Hands over what has arrived, without waiting.
  void read_now();
  void close();
  bool open() const { return static_cast<bool>(fd_); }

 private:
  EventLoop& loop_;
  tools::UniqueFd fd_;
  Consumer consumer_;
  bool requested_ = false;
};

}  // namespace redat::datrun
