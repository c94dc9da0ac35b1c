#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tools/common/unique_fd.h"
#include "tools/datrun/event_loop.h"
#include "tools/datrun/pmi_session.h"

namespace redat::datrun {

// Serves one rank's PMI socket. It never blocks, and reads no more from a rank that does not take its
// replies.
class PmiPort {
 public:
  // `changed` runs from the loop, after the session has changed its state or aborted.
  PmiPort(EventLoop& loop, tools::UniqueFd socket, PmiWorld& world, std::function<void()> changed);
  PmiPort(const PmiPort&) = delete;
  PmiPort& operator=(const PmiPort&) = delete;

  const PmiSession& session() const { return session_; }

  // Answers what has arrived, and goes on doing so.
  void serve();
  // Ends the rank's wait in a barrier or in finalize.
  void release();

 private:
  bool flush();
  bool receive();
  void resume_when(EventLoop::Ready ready, bool& armed);

  EventLoop& loop_;
  tools::UniqueFd socket_;
  PmiSession session_;
  std::function<void()> changed_;
  pmi::LineSplitter requests_;
  std::optional<pmi::Line> request_;
  std::string unsent_;
  bool awaits_read_ = false;
  bool awaits_write_ = false;
};

}  // namespace redat::datrun
