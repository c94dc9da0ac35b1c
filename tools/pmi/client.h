#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "tools/pmi/line.h"

namespace redat::pmi {

// A rank's end of PMI-1, on the descriptor that PMI_FD names. Calls sleep until the launcher answers, and
// throw std::runtime_error if it refuses or has gone. Keys and values are single words.
class Client {
 public:
  // Whether a launcher has given this process a PMI-1 descriptor.
  static bool launched();

  Client();

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }

  void put(const std::string& key, const std::string& value);
  // Sees what any rank put before the last barrier.
  std::string get(const std::string& key);
  void barrier();
  void finalize();

 private:
  // Returns the reply, having checked its command and return code.
  std::string call(const std::string& request, std::string_view expected);
  void send(std::string_view bytes) const;
  Line receive();

  int fd_;  // inherited, and left open: some launchers take its closing for the rank's death
  size_t rank_;
  size_t size_;
  size_t max_key_ = 0;
  size_t max_value_ = 0;
  std::string store_;
  // Launchers that allow values of kMaxLine bytes send longer lines.
  LineSplitter replies_{4 * kMaxLine};
};

}  // namespace redat::pmi
