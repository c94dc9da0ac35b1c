#pragma once

namespace redat::state {

class Actions;

// Answers every ActionRequest that is waiting on a control socket. Never blocks.
void serve_requests(int control, Actions& actions);

}  // namespace redat::state
