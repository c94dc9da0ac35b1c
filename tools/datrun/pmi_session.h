// The launcher's half of PMI-1.1, free of I/O.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "tools/datrun/store.h"
#include "tools/pmi/line.h"

namespace redat::datrun {

// What the ranks of one host share.
struct PmiWorld {
  size_t size = 0;
  std::string store_name;
  Store store;
  size_t hosts = 0;  // these two are for get_ranks2hosts, which is refused without them
  std::string ranks_by_host{};
};

// One rank's conversation.
class PmiSession {
 public:
  enum class State { fresh, active, in_barrier, finalizing, finalized };

  struct Abort {
    int code = 1;
    std::string message;
  };

  explicit PmiSession(PmiWorld& world) : world_(&world) {}

  State state() const { return state_; }
  const std::optional<Abort>& aborted() const { return abort_; }

  // False for a line that must wait for release(), so that replies keep the order of requests.
  bool accepts(const pmi::Line& line) const;
  // The reply with its newline; empty if none is due yet.
  std::string answer(const pmi::Line& line);
  // Ends the wait in a barrier or in finalize, and returns the reply that was held back.
  std::string release();

 private:
  // A request to spawn: blocks of lines from "mcmd=spawn" to "endcmd", with one reply after the last.
  struct Spawn {
    int blocks = 1;
    int block = 1;
  };

  bool waiting() const { return state_ == State::in_barrier || state_ == State::finalizing; }
  std::string serve(const pmi::Fields& request);
  std::string init(const pmi::Fields& request);
  std::string access_store(const pmi::Fields& request);
  std::string skip_spawn(const pmi::Line& line);

  PmiWorld* world_;
  State state_ = State::fresh;
  std::optional<Spawn> spawn_;
  std::optional<Abort> abort_;
};

}  // namespace redat::datrun
