#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

#include "tools/common/unique_fd.h"
#include "tools/datrun/record.h"

namespace redat::datctl {

// Carries a connection to each of some hosts through the standard streams of ssh or srun, at either end. The
// bytes travel as datrun's records, which survive a login's banner, and srun's merging of its tasks' lines.
class Relay {
 public:
  using Record = datrun::Record;

  // It makes `input` and `output` non-blocking. What the sockets give is sent as records of this `kind`.
  Relay(int input, int output, Record::Kind kind);

  // Takes a non-blocking socket.
  void connect(size_t host, tools::UniqueFd socket) { ends_[host].socket = std::move(socket); }
  void send(const Record& record) { unsent_ += record.encode(); }
  // Waits until something moves, or one of the two `others` is readable; either may be -1. Gives `greeted`
  // each hello. False once the input has ended, or every connection has.
  bool turn(std::array<int, 2> others, const std::function<void(const Record&)>& greeted);
  // The end of the input that was not a record.
  std::string stray() const { return records_.stray(); }

 private:
  struct End {
    tools::UniqueFd socket;
    std::string unwritten;  // HTTP/2's flow control bounds it
  };

  bool take_input(const std::function<void(const Record&)>& greeted);
  // False once the socket has closed.
  bool serve(size_t host, End& end, short events);

  int input_;
  int output_;
  Record::Kind kind_;
  std::map<size_t, End> ends_;
  datrun::RecordReader records_;
  std::string unsent_;
};

// Appends what a non-blocking descriptor has now. False at its end.
bool read_some(int descriptor, std::string& text);

}  // namespace redat::datctl
