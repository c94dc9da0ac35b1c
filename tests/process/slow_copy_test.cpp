// A shm peer that is held inside its copy into our memory for as long as the test likes: its source page is
// missing, and it has taken over the fault with userfaultfd.
#include "tests/support/fixture.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace redat::test {
namespace {

constexpr size_t kSize = kMiB;

// Registered memory with one page that can be withheld.
class Source : public Buffer {
 public:
  explicit Source(const Side& side) : faults_(require_system(open_faults(), "userfaultfd")) {
    void* const pages = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    data = static_cast<uint8_t*>(pages);
    size = kSize;
    fill(1);
    OK(side.try_register(*this));
    page_ = part(1, getpagesize());
    contents_.assign(page_.data, page_.data + page_.size);
    uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_THREAD_ID};
    uffdio_register range{{page_.remote().virtual_address, page_.size}, UFFDIO_REGISTER_MODE_MISSING};
    require_system(ioctl(faults_.get(), UFFDIO_API, &api), "ioctl");
    require_system(ioctl(faults_.get(), UFFDIO_REGISTER, &range), "ioctl");
  }

  static int open_faults() { return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK)); }

  void withhold() const { require_system(madvise(page_.data, page_.size, MADV_DONTNEED), "madvise"); }
  // Returns whether the thread that wants the page is one of this process.
  bool await_fault() const {
    pollfd ready{faults_.get(), POLLIN, 0};
    uffd_msg fault{};
    REQUIRE(poll(&ready, 1, 1000 * kPatience.count()) == 1);
    require_system(read(faults_.get(), &fault, sizeof fault), "read");
    return tgkill(getpid(), static_cast<pid_t>(fault.arg.pagefault.feat.ptid), 0) == 0;
  }
  void supply() const {
    uffdio_copy copy{page_.remote().virtual_address, reinterpret_cast<uintptr_t>(contents_.data()),
                     page_.size};
    require_system(ioctl(faults_.get(), UFFDIO_COPY, &copy), "ioctl");
  }

 private:
  Descriptor faults_;
  Buffer page_;
  std::vector<uint8_t> contents_;
};

void poll_for_completion(const Endpoint& endpoint) {
  const auto deadline = Clock::now() + kPatience;
  for (DAT_EVENT event; dat_evd_dequeue(endpoint.request_evd, &event) != DAT_SUCCESS;)
    REQUIRE(Clock::now() < deadline);
}

// Tries until it is caught inside the copy, and says after each try whether it is. It then waits for a
// signal.
void copy_slowly(Parent& parent) {
  Side side(parent.place);
  const Source source(side);
  const Endpoint endpoint = side.endpoint();
  parent.connect(endpoint);
  const auto remote = parent.get<DAT_RMR_TRIPLET>();
  const Buffer word = side.buffer(8);
  for (bool caught = false; !caught;) {
    parent.await();
    source.withhold();
    Worker sender([&] {
      // These get the key exported.
      for (int count = 0; count < 32; ++count) {
        endpoint.read(word, remote, 0);
        poll_for_completion(endpoint);
      }
      endpoint.write(source, remote, 0);
      poll_for_completion(endpoint);
    });
    caught = source.await_fault();
    parent.put(caught);
    if (caught) parent.await();
    source.supply();
    sender.join();
  }
  parent.signal();
  parent.await();
}

class SlowCopy : public OnTarget {
 protected:
  void SetUp() override {
    if (target.is_verbs() || target.near.adapter == "redat-tcp")
      GTEST_SKIP() << "only a shm peer copies by itself";
    if (Descriptor(Source::open_faults()).get() < 0) GTEST_SKIP() << "userfaultfd needs root";
    establish(bystanders_[0], side.listen(), bystanders_[1]);
  }

  // Returns with the peer inside a copy into `memory`.
  void hold_peer() {
    memory = side.buffer(kSize);
    endpoint = side.endpoint();
    peer = std::make_unique<Peer>(target.far, copy_slowly);
    peer->accept(side, endpoint);
    peer->put(memory.remote());
    for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
      endpoint.recv(memory, 1);
      peer->signal();
      if (peer->get<bool>()) return;
      endpoint.received(1);
    }
    fail("the peer never made a copy of its own");
  }

  void expect_others_go_on() {
    std::this_thread::sleep_for(kQuiet);
    expect_delivery(side, bystanders_[0], side, bystanders_[1]);
  }

  // The memory is reused as soon as `taken_back` returns.
  void release_peer(const std::function<void()>& taken_back) {
    peer->signal();
    taken_back();
    memory.clear();
    peer->await();
    HOLDS(memory.is_clear());
  }

  void expect_call_to_wait(const std::function<DAT_RETURN()>& call) {
    std::atomic<bool> returned = false;
    Worker caller([&] {
      OK(call());
      returned = true;
    });
    expect_others_go_on();
    HOLDS(!returned);
    release_peer([&] { caller.join(); });
  }

  Side side{target.near};
  Buffer memory;
  Endpoint endpoint;
  std::unique_ptr<Peer> peer;

 private:
  Endpoint bystanders_[2] = {side.endpoint(), side.endpoint()};
};

TEST_P(SlowCopy, FreeingTheRegionWaits) {
  hold_peer();
  expect_call_to_wait([&] { return dat_lmr_free(memory.lmr); });
}

TEST_P(SlowCopy, DisconnectingWaits) {
  hold_peer();
  expect_call_to_wait([&] { return dat_ep_disconnect(endpoint.handle, DAT_CLOSE_ABRUPT_FLAG); });
  SAME(endpoint.state(), DAT_EP_STATE_DISCONNECTED);
  expect_flushed(endpoint.recv_evd, 1);
}

TEST_P(SlowCopy, FreeingTheEndpointWaits) {
  hold_peer();
  expect_call_to_wait([&] { return dat_ep_free(endpoint.handle); });
}

TEST_P(SlowCopy, ClosingTheAdapterWaits) {
  hold_peer();
  expect_call_to_wait([&] { return dat_ia_close(side.ia, DAT_CLOSE_ABRUPT_FLAG); });
  side.ia = nullptr;
}

TEST_P(SlowCopy, AFailureIsReportedOnlyOnceTheCopyIsOver) {
  hold_peer();
  OK(dat_ep_set_watermark(endpoint.handle, DAT_WATERMARK_INFINITE, 0));
  endpoint.send(side.buffer(8), 2);
  expect_others_go_on();
  endpoint.expect_silence();
  SAME(endpoint.state(), DAT_EP_STATE_CONNECTED);
  release_peer([&] { endpoint.expect(DAT_CONNECTION_EVENT_BROKEN); });
  expect_flushed(endpoint.recv_evd, 1);
  expect_flushed(endpoint.request_evd, 2);
}

TEST_P(SlowCopy, ThePeersDeathEndsTheWait) {
  hold_peer();
  Worker caller([&] { OK(dat_lmr_free(memory.lmr)); });
  expect_others_go_on();
  peer->kill();
  caller.join();
  endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
  expect_returned(endpoint.recv_evd, 1, 1);
}

ON_EVERY_ADAPTER(SlowCopy);

}  // namespace
}  // namespace redat::test
