#include "tools/datperf/plan.h"

#include <stdexcept>

namespace redat::datperf {
namespace {

void refuse_if(bool condition, const std::string& reason) {
  if (condition) throw std::invalid_argument(reason);
}

template <typename Enum>
Enum enumerator(const Message& message, const std::string& field, Enum last) {
  return static_cast<Enum>(in_range(field, message.at(field), 0, static_cast<uint64_t>(last)));
}

}  // namespace

uint64_t in_range(const std::string& what, uint64_t value, uint64_t low, uint64_t high) {
  refuse_if(value < low || value > high, what + " must be from " + std::to_string(low) + " to " +
                                             std::to_string(high) + ", not " + std::to_string(value));
  return value;
}

void Plan::validate() const {
  in_range("--threads", threads, 1, kMaxThreads);
  in_range("--endpoints", endpoints, 1, kMaxEndpoints);
  in_range("--idle", idle, 0, kMaxConnections);
  in_range("--in-flight", in_flight, 1, kMaxConnections);
  in_range("the queue depth", depth, 1, kMaxWindow);
  if (!transfers()) {
    in_range("the number of connections held", held, 1, kMaxConnections);
    refuse_if(wait == Wait::memory, "connection events cannot be seen in memory: use --wait poll or block");
    return;
  }
  refuse_if(area == 0 || area % 64 != 0 || held != 0, "the buffer layout is malformed");
  refuse_if(area > kMaxBuffers || buffer_bytes() > kMaxBuffers,
            "the buffers would take more than 4 GiB: lower the size, --window, --endpoints or --threads");
  refuse_if(test == Test::latency && both_ways, "latency has no --both-ways");
  refuse_if(test == Test::latency && operation == Operation::write && wait == Wait::block,
            "a write raises no event at its target to block on: use --wait memory or poll");
  refuse_if(test != Test::latency && operation == Operation::send && wait == Wait::memory,
            "a stream of sends needs a receiver that posts receives: use --wait poll or block");
}

Message Plan::encode() const {
  return {"plan",
          {{"test", static_cast<uint64_t>(test)},
           {"operation", static_cast<uint64_t>(operation)},
           {"wait", static_cast<uint64_t>(wait)},
           {"both_ways", both_ways},
           {"check", check},
           {"shared_memory", shared_memory},
           {"threads", threads},
           {"endpoints", endpoints},
           {"idle", idle},
           {"depth", depth},
           {"area", area},
           {"held", held},
           {"in_flight", in_flight}}};
}

Plan Plan::decode(const Message& message) {
  const Plan plan{.test = enumerator(message, "test", Test::memory),
                  .operation = enumerator(message, "operation", Operation::compare_swap),
                  .wait = enumerator(message, "wait", Wait::memory),
                  .both_ways = message.at("both_ways") != 0,
                  .check = message.at("check") != 0,
                  .shared_memory = message.at("shared_memory") != 0,
                  .threads = message.at("threads"),
                  .endpoints = message.at("endpoints"),
                  .idle = message.at("idle"),
                  .depth = message.at("depth"),
                  .area = message.at("area"),
                  .held = message.at("held"),
                  .in_flight = message.at("in_flight")};
  plan.validate();
  return plan;
}

void Phase::validate(const Plan& plan) const {
  in_range("the size", size, 1, kMaxSize);
  in_range("the count", count, 1, kMaxCount);
  in_range("--window", window, 1, plan.depth);
  in_range("--signal-every", signal_every, 1, window);
  refuse_if(drain && window % signal_every != 0, "with --drain, --signal-every must divide --window");
  refuse_if(plan.atomic() && size != sizeof(uint64_t), "an atomic operation works on 8 bytes: leave out -b");
  refuse_if(slots(plan) * stride() > plan.area, "the messages do not fit the buffers");
}

Message Phase::encode() const {
  return {"phase",
          {{"size", size},
           {"count", count},
           {"window", window},
           {"signal_every", signal_every},
           {"drain", drain ? 1U : 0U}}};
}

Phase Phase::decode(const Message& message, const Plan& plan) {
  const Phase phase{message.at("size"), message.at("count"), message.at("window"), message.at("signal_every"),
                    message.numbers.contains("drain") && message.at("drain") != 0};
  phase.validate(plan);
  return phase;
}

}  // namespace redat::datperf
