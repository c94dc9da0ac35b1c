// Running out of descriptors, memory, file space and locked memory, and being denied cross-memory attach.
// Limits bind a whole process, so each test runs in a peer.
#include "tests/support/fixture.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "tests/support/providers.h"
#include "tests/support/sandbox.h"
#include "tests/support/usage.h"

namespace redat::test {
namespace {

using Exhaustion = OnTarget;

class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    require_system(getrlimit(resource, &old_), "getrlimit");
    const rlimit lower{std::min(value, old_.rlim_max), old_.rlim_max};
    require_system(setrlimit(resource, &lower), "setrlimit");
  }
  Limit(const Limit&) = delete;
  ~Limit() { setrlimit(resource_, &old_); }

 private:
  int resource_;
  rlimit old_{};
};

// Leaves the process exactly `spare` descriptors.
class FewDescriptors {
 public:
  explicit FewDescriptors(size_t spare) {
    for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;) hoard_.emplace_back(fd);
    REQUIRE(spare <= hoard_.size());
    hoard_.resize(hoard_.size() - spare);
  }

 private:
  Limit limit_{RLIMIT_NOFILE, 200};
  std::vector<Descriptor> hoard_;
};

// Connects an adapter to itself. False if the attempt ends in an event other than ESTABLISHED.
bool connect_to_self(const Side& side, const Endpoint& active, const Endpoint& passive) {
  const Listener listener = side.listen();
  OK(active.try_connect(listener, {}, microseconds(1s)));
  const DAT_EVENT outcome =
      await_outcome(active, listener, [&](DAT_CR_HANDLE request) { passive.accept(request); });
  return outcome.event_number == DAT_CONNECTION_EVENT_ESTABLISHED &&
         next_event(passive.connect_evd).event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
}

// From open to close. False if something was refused for want of resources; any other refusal is a failure.
bool try_session(const Place& place) {
  try {
    Side side(place);
    DAT_FD fd = -1;
    DAT_CNO_HANDLE cno = nullptr;
    OK(dat_cno_fd_create(side.ia, &fd, &cno));
    const Endpoint active = side.endpoint();
    const Endpoint passive = side.endpoint();
    if (!connect_to_self(side, active, passive)) return false;
    expect_delivery(side, active, side, passive);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  } catch (const std::runtime_error& failure) {
    if (std::strstr(failure.what(), "DAT_INSUFFICIENT_RESOURCES") == nullptr) throw;
    return false;
  }
}

// Allows a little more each time, so that every step of a session gets its turn to fail.
void sweep(const Place& place, const std::function<bool(size_t)>& session_with) {
  eventually("a session works", [&] { return try_session(place); });
  const Holdings before = Holdings::now();
  size_t allowance = 0;
  for (; !session_with(allowance); ++allowance) {
    REQUIRE(allowance < 150);
    eventually("a failed session leaves nothing", [&] { return Holdings::now() == before; });
  }
  require(allowance > 0, "the limit had an effect");
  eventually("a session works again", [&] { return try_session(place); });
}

TEST_P(Exhaustion, OfDescriptorsAtEveryStep) {
  Peer(target.far, [](Parent& parent) {
    sweep(parent.place, [&](size_t spare) {
      const FewDescriptors few(spare);
      return try_session(parent.place);
    });
  }).finish();
}

TEST_P(Exhaustion, OfDescriptorsHasAReason) {
  Peer(target.far, [](Parent& parent) {
    const Side side(parent.place);
    const FewDescriptors none(0);
    DAT_FD fd = -1;
    DAT_HANDLE made = nullptr;
    REQUIRE(DAT_GET_TYPE(dat_cno_fd_create(side.ia, &fd, &made)) == DAT_INSUFFICIENT_RESOURCES);
    REQUIRE(last_reason().find("open files") != std::string::npos);
  }).finish();
}

rlim_t address_space_in_use() { return std::stoull(status_field("/proc/self/status", "VmSize")) * kKiB; }

TEST_P(Exhaustion, OfMemoryAtEveryStep) {
  // Without its caches of stacks and arenas, the C library really asks the kernel each time.
  const Setting no_caches("GLIBC_TUNABLES", "glibc.pthread.stack_cache_size=0:glibc.malloc.arena_max=1");
  Peer(target.far, [](Parent& parent) {
    sweep(parent.place, [&](size_t step) {
      const Limit limit(RLIMIT_AS, address_space_in_use() + step * 256 * kKiB);
      return try_session(parent.place);
    });
  }).finish();
}

TEST_P(Exhaustion, OfMemoryByManyObjects) {
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint active = side.endpoint();
    const Endpoint passive = side.endpoint();
    establish(active, side.listen(), passive);
    std::vector<DAT_EVD_HANDLE> evds(100000);
    size_t made = 0;
    DAT_RETURN result = DAT_SUCCESS;
    {
      const Limit limit(RLIMIT_AS, address_space_in_use() + 4 * kMiB);
      for (; made < evds.size(); ++made) {
        result = dat_evd_create(side.ia, 4096, nullptr, DAT_EVD_SOFTWARE_FLAG, &evds[made]);
        if (result != DAT_SUCCESS) break;
      }
    }
    REQUIRE(DAT_GET_TYPE(result) == DAT_INSUFFICIENT_RESOURCES && !last_reason().empty());
    while (made > 0) OK(dat_evd_free(evds[--made]));
    expect_delivery(side, active, side, passive);
  }).finish();
}

TEST_P(Exhaustion, OfSharedFileSpace) {
  if (!can_make_namespaces()) GTEST_SKIP() << "a private /dev/shm needs root";
  Peer(target.far, [](Parent& parent) {
    require_system(unshare(CLONE_NEWNS), "unshare");
    require_system(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "mount");
    require_system(mount("small", "/dev/shm", "tmpfs", 0, "size=4k"), "mount");
    const Descriptor filler(require_system(open("/dev/shm/filler", O_CREAT | O_WRONLY, 0600), "open"));
    REQUIRE(posix_fallocate(filler.get(), 0, 4096) == 0);
    // Only the file that operators read lives there.
    eventually("a session works", [&] { return try_session(parent.place); });
  }).finish();
}

void drop_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2];
  require_system(syscall(SYS_capget, &header, sets), "capget");
  sets[0].effective &= ~(1U << capability);
  require_system(syscall(SYS_capset, &header, sets), "capset");
}

TEST_P(Exhaustion, OfLockedMemoryMattersOnlyToADevice) {
  testing::internal::CaptureStderr();
  Peer peer(target.far, [](Parent& parent) {
    const bool pins_memory = parent.place.is_verbs();
    drop_capability(CAP_IPC_LOCK);
    Side side(parent.place);
    Buffer buffer{side.allocate(kMiB), kMiB};
    {
      const Limit limit(RLIMIT_MEMLOCK, 64 * kKiB);
      side.evd(DAT_EVD_DTO_FLAG);
      const DAT_RETURN result = side.try_register(buffer);
      REQUIRE(DAT_GET_TYPE(result) == (pins_memory ? DAT_INSUFFICIENT_RESOURCES : DAT_SUCCESS));
      REQUIRE(!pins_memory || strcasestr(last_reason().c_str(), "memlock") != nullptr);
    }
    OK(side.try_register(buffer));
  });
  EXPECT_NO_THROW(peer.finish());
  SAME(testing::internal::GetCapturedStderr(), "");
}

TEST_P(Exhaustion, AListenerWithNoDescriptorsDoesNotSpinAndRecovers) {
  Peer peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Listener listener = side.listen();
    {
      const FewDescriptors none(0);
      parent.put<Contact>(listener);
      const auto before = cpu_time();
      parent.await();
      require(cpu_time() - before < 150ms, "the listener did not spin");
    }
    parent.signal();
    // The first request may still be queued, though its sender has given up.
    DAT_CR_HANDLE request = nullptr;
    DAT_CR_PARAM param{};
    do {
      request = expect_request(listener.evd);
      param = query_request(request);
    } while (!carries(param.private_data, param.private_data_size, "second"));
    side.endpoint().accept(request);
    parent.await();
  });
  const Side side(target.near);
  const auto contact = peer.get<Contact>();
  const Endpoint first = side.endpoint();
  OK(first.try_connect(contact, {}, microseconds(500ms)));
  std::this_thread::sleep_for(500ms);
  HOLDS(next_event(first.connect_evd).event_number != DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.signal();
  peer.await();
  const Endpoint second = side.endpoint();
  second.connect(contact, "second");
  second.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.signal();
  peer.finish();
}

// As a container's filter does. It covers every thread.
void forbid_cross_memory_attach() {
  forbid(SYS_process_vm_readv);
  forbid(SYS_process_vm_writev);
}

// Both processes run this at once.
void exchange_megabytes(const Channel& other, Side& side, const Endpoint& endpoint) {
  other.put(side.buffer(kMiB).remote());
  const auto remote = other.get<DAT_RMR_TRIPLET>();
  const Buffer source = side.buffer(kMiB).fill(1);
  const Buffer copy = side.buffer(kMiB);
  const Buffer message = side.buffer(kMiB);
  endpoint.recv(message, 0);
  endpoint.write(source, remote, 1);
  endpoint.read(copy, remote, 2);
  endpoint.send(source, 3);
  for (int id = 1; id <= 3; ++id) endpoint.completed(id);
  endpoint.received(0);
  REQUIRE(copy.holds(1) && message.holds(1));
  other.signal();
  other.await();
}

TEST_P(Exhaustion, OneSideIsDeniedCrossMemoryAttach) {
  for (const bool from_the_start : {true, false}) {
    Peer peer(target.far, [](Parent& parent) {
      if (parent.get<bool>()) forbid_cross_memory_attach();
      Side side(parent.place);
      const Endpoint endpoint = side.endpoint();
      parent.accept(side, endpoint);
      forbid_cross_memory_attach();
      exchange_megabytes(parent, side, endpoint);
    });
    peer.put(from_the_start);
    Side side(target.near);
    const Endpoint endpoint = side.endpoint();
    peer.connect(endpoint);
    exchange_megabytes(peer, side, endpoint);
    peer.finish();
  }
}

ON_EVERY_ADAPTER(Exhaustion);

}  // namespace
}  // namespace redat::test
