#include "ia/os/log.h"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>

#include "ia/os/cancellation.h"

namespace redat::ia {
namespace {

constexpr std::array<const char*, 5> kLevelNames{"off", "error", "warning", "info", "debug"};

std::string escaped(const std::string& text) {
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    std::array<char, 5> code{character};
    if (byte < 0x20 || byte >= 0x7f) std::snprintf(code.data(), code.size(), "\\x%02x", byte);
    result += code.data();
  }
  return result;
}

// Not gmtime, which allocates as it reads the time zone.
std::string timestamp() {
  using namespace std::chrono;
  const auto now = floor<microseconds>(system_clock::now());
  const year_month_day date(floor<days>(now));
  const hh_mm_ss time(now - floor<days>(now));
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%d-%02u-%02uT%02d:%02d:%02d.%06dZ", int{date.year()},
                unsigned{date.month()}, unsigned{date.day()}, static_cast<int>(time.hours().count()),
                static_cast<int>(time.minutes().count()), static_cast<int>(time.seconds().count()),
                static_cast<int>(time.subseconds().count()));
  return text.data();
}

// If nobody reads standard error any more, our line must not be what kills the process.
void write_without_sigpipe(const std::string& line) {
  sigset_t pipe, previous;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, &previous);
  if (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EPIPE) {
    const timespec at_once{};
    sigtimedwait(&pipe, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace

std::optional<Level> level_named(std::string_view name) {
  for (std::size_t index = 0; index < kLevelNames.size(); ++index) {
    if (strcasecmp(std::string(name).c_str(), kLevelNames[index]) == 0) return static_cast<Level>(index);
  }
  return {};
}

const char* name_of(Level level) { return kLevelNames[static_cast<std::size_t>(level)]; }

void write_log(Level level, const std::string& message) noexcept {
  try {
    const Uncancellable held;
    // One write() a line keeps the lines of several threads and processes whole, with no lock.
    write_without_sigpipe(timestamp() + " redat[" + std::to_string(getpid()) + "] " + name_of(level) + ": " +
                          escaped(message) + "\n");
  } catch (const std::exception&) {
    // Out of memory: the line is lost, and the caller goes on.
  }
}

}  // namespace redat::ia
