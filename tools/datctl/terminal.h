#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace redat::datctl {

// That of standard output, which has no limits unless it is a terminal.
struct Screen {
  size_t columns = SIZE_MAX;
  size_t rows = SIZE_MAX;
};
Screen screen();

// While it lives, keys come at once and unechoed, if this is a terminal's foreground job.
class Keyboard {
 public:
  Keyboard();
  Keyboard(const Keyboard&) = delete;
  ~Keyboard();

  // Waits until then. False if q was pressed.
  bool wait_until(std::chrono::steady_clock::time_point time);

 private:
  bool taken_;
};

}  // namespace redat::datctl
