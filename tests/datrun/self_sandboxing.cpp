// Sends large messages to itself over shm, and may install a seccomp filter that kills for the optional
// calls.
//
//   self_sandboxing never|before|after|thread
//
// `before` and `after` the first open; `thread` as `after`, in a new thread.
#include <algorithm>
#include <thread>
#include <vector>

#include "tests/datrun/own_filter.h"
#include "tools/common/dat_objects.h"

namespace {

using namespace redat::tools;

constexpr std::chrono::seconds kDeadline{120};
constexpr size_t kSize = size_t{1} << 20;

// It polls, so that the library works on this thread.
DAT_EVENT next(const Evd& evd) {
  const auto deadline = std::chrono::steady_clock::now() + kDeadline;
  DAT_EVENT event;
  while (!evd.dequeue(event)) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no event came");
  }
  return event;
}

class Loop {
 public:
  Loop() {
    const Listener listener(adapter_, requests_);
    sender_.connect(adapter_.address(), listener.qualifier(), kDeadline);
    receiver_.accept(next(requests_).event_data.cr_arrival_event_data.cr_handle);
    next(connections_);
    next(connections_);
  }

  void send(int messages) const {
    std::vector<char> memory(2 * kSize);
    const Region region(adapter_, memory.data(), memory.size());
    DAT_LMR_TRIPLET from = region.local(0, kSize), to = region.local(kSize, kSize);
    for (int message = 1; message <= messages; ++message) {
      std::fill_n(memory.begin(), kSize, static_cast<char>(message));
      receiver_.post_recv(to, 0);
      sender_.post_send(from, 0);
      next(transfers_);
      next(transfers_);
      if (!std::equal(memory.begin() + kSize, memory.end(), memory.begin()))
        throw std::runtime_error("wrong data");
    }
  }

 private:
  Adapter adapter_{"redat-shm"};
  Evd requests_{adapter_, 4, DAT_EVD_CR_FLAG};
  Evd connections_{adapter_, 4, DAT_EVD_CONNECTION_FLAG};
  Evd transfers_{adapter_, 64, DAT_EVD_DTO_FLAG};
  Endpoint sender_{adapter_, transfers_, transfers_, connections_, {}};
  Endpoint receiver_{adapter_, transfers_, transfers_, connections_, {}};
};

void sandbox() {
  install_filter("process_vm_readv,process_vm_writev,sched_getattr,sched_setattr,ioctl,membarrier");
}

}  // namespace

int main(int count, char** words) {
  const std::string when = count > 1 ? words[1] : "never";
  if (when == "before") sandbox();
  const Loop loop;
  // Enough for the library to keep this thread's status file open.
  loop.send(when == "never" ? 2 : 100);
  const auto go_on_sandboxed = [&loop] {
    sandbox();
    loop.send(4);
    Loop().send(4);
  };
  if (when == "after") go_on_sandboxed();
  if (when == "thread") std::thread(go_on_sandboxed).join();
}
