#include "tests/model/random_run.h"

#include <gtest/gtest.h>

#include <cinttypes>
#include <cstdlib>

namespace redat::test {
namespace {

uint64_t number_from(const char* variable, uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoull(text) : otherwise;
}

}  // namespace

void Tally::print(const std::string& adapter) const {
  std::printf("%s: %" PRIu64 " connections, %" PRIu64 " checked transfers, %" PRIu64 " flushed\n",
              adapter.c_str(), connections.load(), checked_transfers.load(), flushed.load());
}

RandomRun::RandomRun() {
  const uint64_t soak = number_from("REDAT_SOAK_SECONDS", 0);
  const std::chrono::milliseconds share =
      soak * 1000ms / testing::UnitTest::GetInstance()->test_to_run_count();
  seed = number_from("REDAT_SOAK_SEED", soak > 0 ? std::random_device()() : 1);
  length = soak > 0 ? share : 1500ms;
  std::printf("REDAT_SOAK_SEED=%" PRIu64 "\n", seed);
  std::fflush(stdout);
}

}  // namespace redat::test
