// What a shm peer's own copies may and may not do to a process.
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/fixture.h"

namespace redat::test {
namespace {

using CrossMemory = OnTarget;

// The source of the last word is split, and its second half lies far away, so that fetching it takes a while.
TEST_P(CrossMemory, TheLastWordOfAWriteLandsWholeHoweverItsSourceIsSplit) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (const size_t size : {size_t{8}, 32 * kKiB}) {
    Side side(target.near);
    const Buffer watched = side.buffer(size);
    Peer writer(target.far, [](Parent& parent) {
      Side own(parent.place);
      const Endpoint endpoint = own.endpoint();
      parent.connect(endpoint);
      const auto remote = parent.get<DAT_RMR_TRIPLET>();
      const Buffer head = own.buffer(remote.segment_length - 4), trailers = own.buffer(16 * kMiB);
      for (int round = 0; round < 2000; ++round) {
        const Buffer trailer = trailers.slice(round * 8 * kKiB, 4);
        for (const Buffer& half : {head.from(head.size - 4), trailer}) std::fill_n(half.data, 4, round);
        endpoint.write({head, trailer}, remote, round);
        endpoint.completed(round);
      }
      parent.signal();
    });
    writer.accept(side, side.endpoint());
    writer.put(watched.remote());
    uint64_t torn = 0;
    for (const auto deadline = Clock::now() + 4 * kPatience; !writer.has_input();
         REQUIRE(Clock::now() < deadline)) {
      for (int look = 0; look < 100'000; ++look) {
        const uint64_t word = watched.last_word();
        torn += word != word % 256 * kOnes;
      }
    }
    writer.finish();
    SAME(torn, 0);
  }
}

// Runs the process until it is about to enter the kernel for a copy, past every check of its own.
void suspend_before_copy(pid_t writer) {
  require_system(ptrace(PTRACE_SEIZE, writer, 0, PTRACE_O_TRACESYSGOOD), "ptrace");
  require_system(ptrace(PTRACE_INTERRUPT, writer, 0, 0), "ptrace");
  for (const auto deadline = Clock::now() + kPatience;;
       require_system(ptrace(PTRACE_SYSCALL, writer, 0, 0), "ptrace")) {
    __ptrace_syscall_info call{};
    REQUIRE(waitpid(writer, nullptr, 0) == writer && Clock::now() < deadline);
    require_system(ptrace(PTRACE_GET_SYSCALL_INFO, writer, sizeof call, &call), "ptrace");
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY &&
        (call.entry.nr == SYS_process_vm_writev || call.entry.nr == SYS_pwritev))
      return;
  }
}

// The new program maps a page at the same address as the old one.
void write_across_exec(const Target& target, size_t size) {
  constexpr size_t kPage = 4 * kKiB;
  constexpr uintptr_t kAddress = 0x100000000;
  Peer victim(target.near, [](Parent& parent) {
    Buffer page{static_cast<uint8_t*>(mmap(reinterpret_cast<void*>(kAddress), kPage, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0)),
                kPage};
    if (std::getenv("REDAT_TEST_SECOND_PROGRAM") != nullptr) {
      parent.signal();
      parent.await();
      return REQUIRE(page.is_clear());
    }
    Side side(parent.place);
    OK(side.try_register(page));
    const Listener listener = side.listen();
    parent.put<Contact>(listener);
    parent.put(page.remote());
    side.endpoint().accept(expect_request(listener.evd));
    parent.await();
    setenv("REDAT_TEST_SECOND_PROGRAM", "1", 1);
    parent.start_again();
  });
  Peer writer(target.near, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint endpoint = side.endpoint();
    endpoint.connect(parent.get<Contact>());
    endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    const auto remote = parent.get<DAT_RMR_TRIPLET>();
    const Buffer source = side.buffer(remote.segment_length).fill(1);
    parent.signal();
    do {
      endpoint.write(source, remote, 1);
    } while (completion_of(next_event(endpoint.request_evd)).status == DAT_DTO_SUCCESS);
  });
  writer.put(victim.get<Contact>());
  auto remote = victim.get<DAT_RMR_TRIPLET>();
  remote.segment_length = size;
  writer.put(remote);
  writer.await();
  suspend_before_copy(writer.pid());
  victim.signal();
  victim.await();
  require_system(ptrace(PTRACE_DETACH, writer.pid(), 0, 0), "ptrace");
  writer.finish();
  victim.signal();
  victim.finish();
}

TEST_P(CrossMemory, ASuspendedWriterDoesNotReachTheProgramThatItsTargetHasBecome) {
  if (GetParam() != "redat-shm") GTEST_SKIP() << "only shm copies across processes";
  for (const size_t size : {size_t{64}, 4 * kKiB}) write_across_exec(target, size);
}

ON_EVERY_ADAPTER(CrossMemory);

}  // namespace
}  // namespace redat::test
