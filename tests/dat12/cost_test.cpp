// What the translation costs, counted by stepping through each call with the processor's trap flag.
#include <dlfcn.h>

#include "tests/dat12/fixture.h"
#include "tests/support/single_step.h"

namespace redat::test12 {
namespace {

using test::library_at;

// The instructions that the call runs in this library, which must lead only to the provider and the caller.
int instructions_in(const std::string& library, const std::function<DAT_RETURN()>& call,
                    DAT_RETURN expected = DAT_SUCCESS) {
  DAT_RETURN result = DAT_SUCCESS;
  const auto trace = test::trace_of([&] { result = call(); });
  SAME(result, expected);
  const std::string program = library_at(reinterpret_cast<void*>(&instructions_in));
  int count = 0;
  for (size_t i = 0; i + 1 < trace.size(); ++i) {
    if (library_at(trace[i]) != library) continue;
    ++count;
    const std::string next = library_at(trace[i + 1]);
    EXPECT_TRUE(next == library || next == "libredat.so.2" || next == program) << next;
  }
  return count;
}

using Cost = TwoSides;

TEST_F(Cost, APostOrADequeueTakesAtMost40InstructionsMoreThanIn20) {
  if (adapter_name().starts_with("redat-verbs"))
    GTEST_SKIP() << "it costs the same, and an emulator steps slowly";
  connect();
  void* newer = dlopen("libdat2.so.2", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(newer, nullptr);
  // All of libdat2's posts and dequeues are the same few instructions. An empty receive suits both versions.
  const auto post_2_0 = reinterpret_cast<DAT_EP_POST_RECV_FUNC>(dlsym(newer, "dat_ep_post_recv"));
  const int base =
      instructions_in("libdat2.so.2", [&] { return post_2_0(a.ep, 0, nullptr, cookie(0), kPlain); });
  const auto expect_cheap = [&](const char* what, const std::function<DAT_RETURN()>& call,
                                DAT_RETURN result = DAT_SUCCESS) {
    const int count = instructions_in("libdat.so.1", call, result);
    std::printf("%s: %d instructions, against %d\n", what, count, base);
    EXPECT_TRUE(count > 0 && count <= base + 40) << what;
  };
  DAT_LMR_TRIPLET into = b.local(0, 8), from[] = {a.local(0, 4), a.local(4, 4)};
  const DAT_RMR_TRIPLET target = b.remote(8, 8);
  DAT_EVENT event;
  expect_cheap(
      "empty dequeue", [&] { return dat_evd_dequeue(b.receives, &event); }, DAT_QUEUE_EMPTY);
  expect_cheap("receive", [&] { return dat_ep_post_recv(b.ep, 1, &into, cookie(1), kPlain); });
  b.receive(0, 8, 2);
  expect_cheap("write", [&] { return dat_ep_post_rdma_write(a.ep, 1, from, cookie(0), &target, kPlain); });
  expect_cheap("read", [&] { return dat_ep_post_rdma_read(a.ep, 1, from, cookie(0), &target, kPlain); });
  expect_cheap("send", [&] { return dat_ep_post_send(a.ep, 1, from, cookie(0), kPlain); });
  expect_cheap("send of two", [&] { return dat_ep_post_send(a.ep, 2, from, cookie(0), kPlain); });
  DAT_COUNT more = 0;
  OK(dat_evd_wait(b.receives, kPatience, 2, &event, &more));
  expect_cheap("dequeue", [&] { return dat_evd_dequeue(b.receives, &event); });
}

}  // namespace
}  // namespace redat::test12
