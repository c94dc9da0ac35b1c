#include "tools/datrun/input_pump.h"

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

namespace redat::datrun {
namespace {

void pump(const tools::UniqueFd& pipe) {
  // With SIGTTIN blocked, a job in the background gets EIO from its terminal, and is not stopped.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  for (std::array<char, size_t{64} << 10> bytes;;) {
    const ssize_t received = read(STDIN_FILENO, bytes.data(), bytes.size());
    const int error = received < 0 ? errno : 0;
    if (error == EAGAIN || (error == EIO && isatty(STDIN_FILENO) == 1)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      continue;
    }
    if (received <= 0) return;
    // Suspending the process can cut a write short.
    for (ssize_t done = 0, written = 0; done < received; done += written) {
      written = write(pipe.get(), bytes.data() + done, static_cast<size_t>(received - done));
      if (written < 0) return;
    }
  }
}

}  // namespace

tools::UniqueFd pump_standard_input() {
  tools::FdPair pipe = tools::make_pipe("pipe");
  // Nothing can interrupt its read, so it is left to end with the process.
  std::thread(pump, std::move(pipe.second)).detach();
  return std::move(pipe.first);
}

}  // namespace redat::datrun
