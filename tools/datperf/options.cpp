#include "tools/datperf/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

#include "tools/common/escape.h"

namespace redat::datperf {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kPage = 4096;

uint64_t parse_size(std::string_view text) {
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit(rest, text.data() + text.size());
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  uint64_t scale = unit.empty() || unit == "b" ? 1 : 0;
  uint64_t power = 1;
  for (const std::string prefix : {"k", "m", "g"}) {
    power *= 1024;
    if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib") scale = power;
  }
  if (error != std::errc() || scale == 0 || number == 0 || number > kMaxSize / scale) {
    throw std::invalid_argument("'" + tools::escape(text) +
                                "' is not a size from 1 to 1G, such as 64, 4K or 1M");
  }
  return number * scale;
}

}  // namespace

std::vector<uint64_t> parse_sizes(const std::string& text) {
  std::vector<uint64_t> sizes;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view item = std::string_view(text).substr(start, text.find(',', start) - start);
    const size_t colon = item.find(':');
    const uint64_t first = parse_size(item.substr(0, colon));
    const uint64_t last = colon == std::string_view::npos ? first : parse_size(item.substr(colon + 1));
    if (last < first) throw std::invalid_argument("the range '" + tools::escape(item) + "' runs backwards");
    for (uint64_t size = first; size < last; size *= 2) sizes.push_back(size);
    sizes.push_back(last);
    start += item.size() + 1;
  }
  return sizes;
}

Phase Options::phase(uint64_t size, uint64_t count) const {
  if (plan.test == Test::latency)
    return plan.ping_pong() ? Phase{size, count, 32, 16} : Phase{size, count, 1, 1};
  // Enough small messages to hide a round trip, but no more than 32 MiB of large ones.
  const uint64_t open =
      window != 0 ? window : std::max(std::clamp<uint64_t>(32 * kMiB / size, 2, 256), signal_every);
  return {size, count, open, signal_every != 0 ? signal_every : std::max<uint64_t>(open / 4, 1), drain};
}

void Options::settle(Test test) {
  plan.test = test;
  if (test == Test::connect || test == Test::memory) {
    if (iterations == 0) iterations = 1000;
    plan.held = test == Test::memory ? iterations : std::min(iterations, plan.held != 0 ? plan.held : 1000);
    plan.wait = wait.value_or(Wait::block);
    plan.validate();
    return;
  }
  const bool large = test == Test::registration || (test == Test::bandwidth && !plan.atomic());
  if (sizes.empty()) sizes = {large ? kMiB : 8};
  if (seconds == 0) seconds = sizes.size() == 1 ? 1 : 0.2;
  if (test == Test::registration) return;

  plan.wait =
      wait.value_or(plan.ping_pong() && plan.operation == Operation::write ? Wait::memory : Wait::poll);
  if (one_process && (plan.operation != Operation::send || plan.wait != Wait::poll))
    throw std::invalid_argument("--one-process measures polled sends: leave out -o and --wait");
  plan.depth = 1;
  for (const uint64_t size : sizes) {
    const Phase shape = phase(size, 1);
    plan.depth = std::max(plan.depth, shape.window);
    plan.area = std::max(plan.area, (shape.slots(plan) * shape.stride() + kPage - 1) / kPage * kPage);
  }
  plan.validate();
  for (const uint64_t size : sizes) phase(size, 1).validate(plan);
}

}  // namespace redat::datperf
