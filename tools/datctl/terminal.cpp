#include "tools/datctl/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

namespace redat::datctl {
namespace {

termios usual_mode;

void restore_and_end(int signal) {
  tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void take_keys(int /*signal*/) {
  termios mode = usual_mode;
  mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

}  // namespace

Screen screen() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {};
  return {size.ws_col, size.ws_row != 0 ? size.ws_row : SIZE_MAX};
}

Keyboard::Keyboard()
    : taken_(isatty(STDOUT_FILENO) != 0 && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
             tcgetattr(STDIN_FILENO, &usual_mode) == 0) {
  if (!taken_) return;
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) std::signal(signal, restore_and_end);
  std::signal(SIGCONT, take_keys);  // the shell has set its own mode meanwhile
  take_keys(0);
}

Keyboard::~Keyboard() {
  if (!taken_) return;
  std::signal(SIGCONT, SIG_DFL);
  tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
}

bool Keyboard::wait_until(std::chrono::steady_clock::time_point time) {
  pollfd input{taken_ ? STDIN_FILENO : -1, POLLIN, 0};
  do {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(time - std::chrono::steady_clock::now()).count();
    char key = 0;
    if (poll(&input, 1, left < 0 ? 0 : static_cast<int>(left)) > 0 &&
        (read(STDIN_FILENO, &key, 1) <= 0 || key == 'q' || key == 'Q')) {
      return false;
    }
  } while (std::chrono::steady_clock::now() < time);
  return true;
}

}  // namespace redat::datctl
