// Reads its own memory over shm, and may install a seccomp filter that kills for the optional
// calls.
//
//   self_sandboxing never|before|after|thread
//
// `before` and `after` the first open; `thread` as `after`, in a new thread.
#include <algorithm>
#include <thread>
#include <vector>

#include "tests/tools/datrun/own_filter.h"
#include "tools/common/dat_objects.h"

namespace {

using namespace redat::tools;

constexpr std::chrono::seconds kDeadline{120};
constexpr size_t kSize = size_t{64} << 10;

// It polls, so that the library works on this thread.
DAT_EVENT next(const Evd& evd) {
  const auto deadline = std::chrono::steady_clock::now() + kDeadline;
  DAT_EVENT event;
  while (!evd.dequeue(event)) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no event came");
  }
  return event;
}

struct Side {
  Adapter adapter{"redat-shm"};
  Evd connections{adapter, 4, DAT_EVD_CONNECTION_FLAG};
  Evd transfers{adapter, 64, DAT_EVD_DTO_FLAG};
  Endpoint endpoint{adapter, transfers, transfers, connections, {}};
};

class Loop {
 public:
  Loop() {
    const Evd requests(target_.adapter, 4, DAT_EVD_CR_FLAG);
    const Listener listener(target_.adapter, requests);
    reader_.endpoint.connect(target_.adapter.address(), listener.qualifier(), kDeadline);
    target_.endpoint.accept(next(requests).event_data.cr_arrival_event_data.cr_handle);
    next(reader_.connections);
    next(target_.connections);
  }

  // The target makes no calls, so the reader soon copies by itself.
  void read(int times) const {
    std::vector<char> source(kSize), sink(kSize);
    const Region from(target_.adapter, source.data(), kSize), into(reader_.adapter, sink.data(), kSize);
    DAT_LMR_TRIPLET local = into.local(0, kSize);
    for (int time = 1; time <= times; ++time) {
      std::ranges::fill(source, static_cast<char>(time));
      reader_.endpoint.post_read(local, from.remote(0, kSize), 0);
      next(reader_.transfers);
      if (source != sink) throw std::runtime_error("wrong data");
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

 private:
  Side reader_;
  Side target_;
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
  loop.read(when == "never" ? 50 : 100);
  const auto go_on_sandboxed = [&loop] {
    sandbox();
    loop.read(4);
    Loop().read(4);
  };
  if (when == "after") go_on_sandboxed();
  if (when == "thread") std::thread(go_on_sandboxed).join();
}
