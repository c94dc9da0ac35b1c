// The parts whose faults a run of datperf would not show.
#include <gtest/gtest.h>

#include "tools/common/escape.h"
#include "tools/datperf/options.h"
#include "tools/datperf/pattern.h"
#include "tools/datperf/timing.h"

namespace redat::datperf {
namespace {

TEST(Histogram, QuantilesAreByRank) {
  Histogram low;
  Histogram high;
  for (int sample = 0; sample < 990; ++sample) low.add(10);
  for (int sample = 0; sample < 9; ++sample) high.add(100);
  high.add(200);
  low.merge(high);
  EXPECT_EQ(low.quantile(0.5), 10);
  EXPECT_EQ(low.quantile(0.99), 10);
  EXPECT_EQ(low.quantile(0.999), 100);
  EXPECT_EQ(low.max(), 200);
  low.clear();
  EXPECT_EQ(low.quantile(0.5), 0);
}

TEST(Histogram, KeepsItsPrecisionOverTheWholeRange) {
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t power = uint64_t{1} << bit;
    for (const uint64_t value : {power - 1, power, power + power / 3}) {
      Histogram samples;
      samples.add(value);
      samples.add(UINT64_MAX);
      const uint64_t median = samples.quantile(0.5);
      EXPECT_LE(std::max(median, value) - std::min(median, value), value / 256) << value;
    }
  }
}

TEST(Pattern, EveryByteIsChecked) {
  for (const size_t size : {1, 2, 8, 9, 17, 100}) {
    std::vector<uint8_t> message(size);
    fill_pattern(message, 3, 7);
    EXPECT_NO_THROW(verify_pattern(message, 3, 7));
    EXPECT_THROW(verify_pattern(message, 3, 8), std::runtime_error);
    for (uint8_t& byte : message) {
      byte ^= 1;
      EXPECT_THROW(verify_pattern(message, 3, 7), std::runtime_error);
      byte ^= 1;
    }
  }
}

TEST(Pattern, AnotherStreamsOrLapsMessageFails) {
  std::vector<uint8_t> message(8);
  fill_pattern(message, 3, 7);
  EXPECT_THROW(verify_pattern(message, 4, 7), std::runtime_error);
  EXPECT_THROW(verify_pattern(message, 3, 7 + 256), std::runtime_error);
}

TEST(Sizes, ListsRangesAndUnits) {
  using Sizes = std::vector<uint64_t>;
  EXPECT_EQ(parse_sizes("010"), Sizes{10});
  EXPECT_EQ(parse_sizes("4k,2MiB,1G"), (Sizes{4096, 2 << 20, 1 << 30}));
  EXPECT_EQ(parse_sizes("8:40,3"), (Sizes{8, 16, 32, 40, 3}));
  for (const char* bad :
       {"", "0", "-1", "8,", "1.5K", "2G", "4X", "8:", "9:8", "1:2:4", "18446744073709551616"}) {
    EXPECT_THROW(parse_sizes(bad), std::invalid_argument) << bad;
  }
}

TEST(Plan, AServerRefusesAPhaseThatOverrunsItsBuffers) {
  Options options;
  options.plan.check = true;
  options.sizes = {4096};
  options.settle(datperf::Test::bandwidth);
  const Plan plan = Plan::decode(Message::decode(options.plan.encode().encode()));
  EXPECT_EQ(Phase::decode(options.phase(4096, 5).encode(), plan).count, 5);
  EXPECT_THROW(Phase::decode(options.phase(4097, 5).encode(), plan), std::invalid_argument);
}

TEST(Escape, KeepsPrintableTextAndNothingElse) {
  EXPECT_EQ(tools::escape("ib0 Zürich 東京 🙂"), "ib0 Zürich 東京 🙂");
  EXPECT_EQ(tools::escape(std::string("a\n\x1b[2J\x7f\\\0", 9)), R"(a\x0a\x1b[2J\x7f\\\x00)");
  EXPECT_EQ(tools::escape("\xc2\x9b"), R"(\xc2\x9b)");
  EXPECT_EQ(tools::escape("\xe2\x80\xa8"), R"(\xe2\x80\xa8)");
  EXPECT_EQ(tools::escape("\xc0\xaf\xed\xa0\x80\xe6\x9d"), R"(\xc0\xaf\xed\xa0\x80\xe6\x9d)");
}

}  // namespace
}  // namespace redat::datperf
