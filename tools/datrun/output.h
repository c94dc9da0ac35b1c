#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tools/common/unique_fd.h"
#include "tools/datrun/keeper.h"

namespace redat::datrun {

// Copies the ranks' output to datrun's own in whole lines. It has a thread to itself, so that a slow reader
// holds up the ranks that write, but not PMI, signals or the end of a failed job.
class Output {
 public:
  // Takes the pipes out of `ranks`. With `label`, each line starts with its rank. `for_terminal` says that
  // the output ends on a terminal, although this process writes to a pipe.
  Output(std::vector<RankEnds>& ranks, size_t first_rank, bool label, bool for_terminal);
  ~Output() { finish(); }

  // Prints a message of datrun's own, escaped, after what the ranks have written so far.
  void say(std::string_view text);
  // Copies what is left. False if any output was lost, other than to a reader that had left.
  bool finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Source {
    tools::UniqueFd pipe;
    int target;
    std::string label;
    std::string held;  // an unfinished line
    Clock::time_point held_since;
  };

  struct Target {
    bool terminal = false;
    const Source* unfinished = nullptr;  // whose line the target is in the middle of
  };

  void run();
  bool copy_ready(int timeout_ms);
  void copy(Source& source);
  int show_prompts();
  void emit(Source& source, size_t length);
  void write_out(int fd, std::string_view bytes);
  Target& target(int fd) { return fd == STDOUT_FILENO || one_file_ ? out_ : err_; }
  void wake() const;

  // The thread's own, while it runs.
  std::vector<Source> sources_;
  Source own_{{}, STDERR_FILENO, {}, {}, {}};
  Target out_;
  Target err_;
  bool one_file_ = false;
  bool lost_ = false;

  std::mutex mutex_;  // guards the next two
  std::string messages_;
  bool finishing_ = false;

  tools::UniqueFd wake_;
  std::thread thread_;
};

}  // namespace redat::datrun
