#include "tools/datrun/output.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <utility>

#include "tools/common/escape.h"

namespace redat::datrun {
namespace {

constexpr size_t kChunk = size_t{64} << 10;
constexpr size_t kLongestWholeLine = size_t{1} << 20;
constexpr std::chrono::milliseconds kPromptDelay{200};

bool same_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  return fstat(first, &one) == 0 && fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

}  // namespace

Output::Output(std::vector<RankEnds>& ranks, size_t first_rank, bool label, bool for_terminal)
    : out_{for_terminal || isatty(STDOUT_FILENO) == 1},
      err_{for_terminal || isatty(STDERR_FILENO) == 1},
      one_file_(same_file(STDOUT_FILENO, STDERR_FILENO)),
      wake_(tools::check_errno(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    std::string prefix;
    if (label) prefix.append("[").append(std::to_string(first_rank + rank)).append("] ");
    sources_.push_back({std::move(ranks[rank].out), STDOUT_FILENO, prefix, {}, {}});
    sources_.push_back({std::move(ranks[rank].err), STDERR_FILENO, prefix, {}, {}});
  }
  thread_ = std::thread([this] { run(); });
}

void Output::say(std::string_view text) {
  const std::lock_guard lock(mutex_);
  messages_ += "datrun: " + tools::escape(text) + '\n';
  wake();
}

bool Output::finish() {
  if (thread_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      finishing_ = true;
    }
    wake();
    thread_.join();
  }
  return !lost_;
}

void Output::wake() const { eventfd_write(wake_.get(), 1); }

void Output::run() {
  sigset_t all;  // SIGPIPE above all
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  for (bool last = false; !last;) {
    copy_ready(show_prompts());
    eventfd_t wakes = 0;
    if (eventfd_read(wake_.get(), &wakes) != 0) continue;
    {
      const std::lock_guard lock(mutex_);
      own_.held = std::exchange(messages_, {});
      last = finishing_;
    }
    // Enough to empty the largest pipe, but bounded, since ranks may be writing still.
    constexpr int kRounds = 32;
    for (int round = 0; round < kRounds && copy_ready(0); ++round) continue;
    emit(own_, own_.held.size());
  }
  for (Source& source : sources_) emit(source, source.held.size());
  // A write may have failed just now.
  const std::string unsaid = [this] {
    const std::lock_guard lock(mutex_);
    return messages_;
  }();
  write_out(STDERR_FILENO, unsaid);
}

// False if no pipe had anything.
bool Output::copy_ready(int timeout_ms) {
  std::vector<pollfd> ready;
  ready.reserve(sources_.size() + 1);
  for (const Source& source : sources_) ready.push_back({source.pipe.get(), POLLIN, 0});
  ready.push_back({wake_.get(), POLLIN, 0});
  poll(ready.data(), ready.size(), timeout_ms);
  bool any = false;
  for (size_t index = 0; index < sources_.size(); ++index) {
    if (ready[index].revents == 0 || !sources_[index].pipe) continue;
    copy(sources_[index]);
    any = true;
  }
  return any;
}

void Output::copy(Source& source) {
  std::array<char, kChunk> bytes;
  const ssize_t received = read(source.pipe.get(), bytes.data(), bytes.size());
  if (received <= 0) {
    source.pipe.reset();
    return emit(source, source.held.size());
  }
  const std::string_view fresh(bytes.data(), static_cast<size_t>(received));
  const size_t newline = fresh.rfind('\n');
  const size_t before = source.held.size();
  if (before == 0 || newline != std::string_view::npos) source.held_since = Clock::now();
  source.held += fresh;
  if (newline != std::string_view::npos) {
    emit(source, before + newline + 1);
  } else if (source.held.size() >= kLongestWholeLine) {
    emit(source, source.held.size());
  }
}

// A person must see a prompt or a progress bar, though it has no newline. Returns when to look again.
int Output::show_prompts() {
  int timeout_ms = -1;
  for (Source& source : sources_) {
    if (source.held.empty() || !target(source.target).terminal) continue;
    if (Clock::now() - source.held_since >= kPromptDelay) {
      emit(source, source.held.size());
    } else {
      timeout_ms = static_cast<int>(kPromptDelay.count() / 2);
    }
  }
  return timeout_ms;
}

// Writes the first `length` bytes held.
void Output::emit(Source& source, size_t length) {
  if (length == 0) return;
  const Source*& unfinished = target(source.target).unfinished;
  std::string bytes = unfinished != nullptr && unfinished != &source ? "\n" : "";
  for (std::string_view rest(source.held.data(), length); !rest.empty();) {
    const size_t newline = source.label.empty() ? std::string_view::npos : rest.find('\n');
    const std::string_view part = newline == std::string_view::npos ? rest : rest.substr(0, newline + 1);
    if (unfinished != &source) bytes += source.label;
    bytes += part;
    unfinished = part.ends_with('\n') ? nullptr : &source;
    rest.remove_prefix(part.size());
  }
  source.held.erase(0, length);
  write_out(source.target, bytes);
}

void Output::write_out(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    const int error = errno;
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (error == EAGAIN || error == EINTR) {
      pollfd room{fd, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (error == EPIPE) {
      // The ranks get SIGPIPE, as they would without datrun between them and the reader.
      for (Source& source : sources_) {
        if (source.target == fd) source.pipe.reset();
      }
      return;
    } else {
      if (!std::exchange(lost_, true)) say("output is being lost: " + std::generic_category().message(error));
      return;
    }
  }
}

}  // namespace redat::datrun
