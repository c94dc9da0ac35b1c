#include <gtest/gtest.h>

#include <thread>

#include "ia/os/seccomp.h"
#include "tests/tools/datrun/own_filter.h"

namespace redat::ia {
namespace {

TEST(FilterCounter, CountsTheCallersFiltersWhoeverAskedBefore) {
  const int inherited = thread_filters().count;
  if (inherited == Filters::kUncounted) GTEST_SKIP() << "the kernel does not count filters";
  FilterCounter counter;
  const auto expect_often = [&](int added) {
    for (int turn = 0; turn < 200; ++turn) ASSERT_EQ(counter.count(), inherited + added);
  };
  expect_often(0);
  std::thread([&] {
    for (const int added : {1, 2}) {
      install_filter("");
      if (thread_filters().count == Filters::kUncounted) return;
      expect_often(added);
    }
  }).join();
  expect_often(0);
}

}  // namespace
}  // namespace redat::ia
