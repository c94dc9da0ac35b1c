#pragma once

#include <cstdint>

namespace redat::ia {

// Counts a thread's empty polls, in whichever call, and gives up its core as CoreSharing says.
class Yield {
 public:
  // Call at each open.
  static void configure();

  static void on_work() { batch_ = {kBatch, 1}; }
  // `weight`: how many of the cheapest polls it has cost.
  static void on_empty_poll(std::int32_t weight) { batch_.polls_left -= weight; }
  static bool is_due() { return batch_.polls_left <= 0; }

  // Call with no lock held, once is_due(). After a false the thread should sleep briefly instead, and then
  // call on_napped().
  static bool offer_core();
  static void on_napped();

 private:
  static constexpr std::int32_t kBatch = 64;

  struct Batch {
    std::int32_t polls_left;
    std::uint32_t had_work;
  };
  static inline constinit thread_local Batch batch_{kBatch, 1};
};

}  // namespace redat::ia
