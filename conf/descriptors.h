// Descriptors 0 to 2 are the program's, even while it has them closed.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace redat::conf {

// Fills the closed ones for as long as it lives, so that what is opened meanwhile gets a higher number. To
// read or write a filler fails as it does on a closed descriptor.
class StandardDescriptorsFilled {
 public:
  StandardDescriptorsFilled() {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      if (fcntl(fd, F_GETFD) < 0) fillers_[static_cast<unsigned>(fd)] = open("/", O_PATH | O_CLOEXEC);
    }
  }
  StandardDescriptorsFilled(const StandardDescriptorsFilled&) = delete;
  ~StandardDescriptorsFilled() {
    for (const int filler : fillers_) {
      if (filler >= 0) close(filler);
    }
  }

 private:
  std::array<int, 3> fillers_{-1, -1, -1};
};

}  // namespace redat::conf
