// What real programs do between their messages. Each pattern prints its figure, and that of the plain case
// beside which it is judged, both from one pair of processes.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "tools/compare/pair.h"
#include "tools/compare/rank.h"

namespace redat::compare {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Figures = std::array<double, 2>;

constexpr size_t kWord = 8, kHalf = 1 << 20;

struct Setting {
  std::string adapter;
  size_t amount;
  std::array<unsigned, 2> cpus;
};

double microseconds_each(size_t count, const auto& step) {
  const Clock::time_point start = Clock::now();
  for (size_t index = 0; index < count; ++index) step();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(count);
}

double median_of(size_t count, const auto& sample) {
  std::vector<double> samples(count);
  std::ranges::generate(samples, sample);
  std::ranges::sort(samples);
  return samples[count / 2];
}

// By turns, so that both see the cores at the same distance.
Figures medians_of(size_t count, const auto& pattern, const auto& plain) {
  std::vector<double> references;
  const double figure = median_of(count, [&] { return references.push_back(plain()), pattern(); });
  std::ranges::sort(references);
  return {figure, references[count / 2]};
}

void compute(Clock::duration length) {
  for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) continue;
}

// Two pinned processes with that many connections.
struct Duo {
  explicit Duo(const Setting& setting, size_t connections = 1)
      : pair(setting.cpus), rank(setting.adapter, 2 * kHalf, connections > 1 ? 4 : 64) {
    pair.client() ? rank.connect(meeting, connections) : rank.accept(meeting, connections);
    for (size_t index = 0; index < 2 * connections; ++index)
      rank.receive(rank.endpoints[index / 2], 0, kWord);
  }

  void send(size_t index = 0) const { rank.send(rank.endpoints[index], kHalf, kWord); }
  void receive(size_t index = 0) const {
    Rank::take(rank.receives);
    rank.receive(rank.endpoints[index], 0, kWord);
  }
  // One way, over the first `connections` in turn.
  double ping_pong(size_t trips, size_t connections = 1) const {
    size_t index = 0;
    return microseconds_each(trips,
                             [&] {
                               if (!pair.client()) receive(index);
                               send(index);
                               if (pair.client()) receive(index);
                               Rank::take(rank.requests);
                               index = (index + 1) % connections;
                             }) /
           2;
  }

  // A message by RDMA, whose last word counts. The receiver polls that and its EVDs, as an MPI does.
  void write(size_t size, size_t piece) {
    const size_t base = ++written % 2 * size;
    rank.word(kHalf + base + size - kWord) = written;
    for (size_t at = base; at < base + size; at += piece)
      rank.write(kHalf + at, at, piece,
                 at + piece < base + size ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG);
  }
  void await_write(size_t size, bool both_evds = false) {
    const size_t base = ++landed % 2 * size;
    DAT_EVENT event;
    do {
      while (rank.requests.dequeue(event)) continue;
      if (both_evds) rank.connections.dequeue(event);
    } while (rank.word(base + size - kWord) != landed);
  }
  double write_ping_pong(size_t trips, size_t size, size_t piece, bool both_evds = false) {
    return microseconds_each(trips,
                             [&] {
                               if (!pair.client()) await_write(size, both_evds);
                               write(size, piece);
                               if (pair.client()) await_write(size, both_evds);
                             }) /
           2;
  }

  // The server stays until the client has seen its last message through.
  Figures finish(Figures figures) const {
    if (pair.client()) meeting.qualifier = 0;
    while (meeting.qualifier != 0) std::this_thread::sleep_for(1ms);
    pair.finish(0);
    return figures;
  }

  Meeting& meeting = make_shared_with_child<Meeting>();
  const Pair pair;
  Rank rank;
  uint64_t written = 0, landed = 0;
};

// A ping-pong after `amount` microseconds of computing with an exchange in flight.
Figures after_computing(const Setting& setting) {
  const Duo duo(setting);
  const auto phase = [&] {
    compute(std::chrono::microseconds(setting.amount / 20));
    duo.send();
    compute(std::chrono::microseconds(setting.amount));
    duo.receive();
    Rank::take(duo.rank.requests);
    duo.ping_pong(4);
    return duo.ping_pong(600);
  };
  const double steady = median_of(9, [&] { return duo.ping_pong(2000); });
  return duo.finish({median_of(25, phase), steady});
}

// Bursts of `amount` exchanges between phases of computing.
Figures bursts(const Setting& setting) {
  Duo duo(setting);
  std::mt19937 random(duo.pair.client() ? 1 : 2);
  const auto exchange = [&] { duo.write(kWord, kWord), duo.await_write(kWord); };
  const auto burst = [&] {
    compute(1ms + random() % 4000 * 1us);
    exchange();
    return microseconds_each(setting.amount, exchange);
  };
  const double steady = median_of(9, [&] { return microseconds_each(1000, exchange); });
  return duo.finish({median_of(51, burst), steady});
}

// Two ranks that are not pinned share their two cores with `amount` threads that only compute.
Figures beside_computing(const Setting& setting) {
  const Duo duo(setting);
  const double alone = duo.ping_pong(5000);
  tools::pin_to(setting.cpus);
  std::vector<std::jthread> hogs(duo.pair.client() ? setting.amount : 0);
  for (std::jthread& hog : hogs) {
    hog = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) continue;
    });
  }
  return duo.finish({duo.ping_pong(20'000), alone});
}

// A round in which one of `amount` polling ranks on a core asks each of the others; and the same if they
// yield.
Figures crowded_core(const Setting& setting) {
  struct Crowd : Meeting {
    std::atomic<bool> yields = false;
  };
  auto& crowd = make_shared_with_child<Crowd>();
  const auto idle = [&crowd] {
    if (crowd.yields) sched_yield();
  };
  const auto answer = [&](const Rank& rank) {
    const uint64_t index = Rank::take(rank.receives, idle);
    rank.receive(rank.endpoints[index], 0, kWord, index);
  };
  for (size_t index = 1; index < setting.amount; ++index) {
    if (Pair({setting.cpus[0], setting.cpus[0]}).client()) continue;
    Rank rank(setting.adapter, kWord, 64);
    rank.connect(crowd, 1);
    rank.receive(rank.endpoints[0], 0, kWord);
    for (;;) answer(rank), rank.send(rank.endpoints[0], 0, kWord, DAT_COMPLETION_SUPPRESS_FLAG);
  }
  // Never freed, so that the others see no end of their connections before they die with this process.
  Rank& rank = *new Rank(setting.adapter, kWord, 64);
  rank.accept(crowd, setting.amount - 1);
  for (size_t index = 0; index + 1 < setting.amount; ++index)
    rank.receive(rank.endpoints[index], 0, kWord, index);
  const auto round = [&] {
    for (const tools::Endpoint& endpoint : rank.endpoints)
      rank.send(endpoint, 0, kWord, DAT_COMPLETION_SUPPRESS_FLAG);
    for (size_t index = 1; index < setting.amount; ++index) answer(rank);
  };
  const double plain = microseconds_each(2000, round);
  crowd.yields = true;
  return {plain, microseconds_each(1000, round)};
}

// `amount` connections of one EVD take turns. The plain case has 200, and is scaled in proportion.
Figures many_peers(const Setting& setting) {
  constexpr size_t kFew = 200;
  const Duo duo(setting, std::max(setting.amount, kFew));
  const auto over = [&](size_t connections) {
    return median_of(5, [&] { return duo.ping_pong(std::max<size_t>(connections, 1000), connections); });
  };
  const double few = over(kFew);
  return duo.finish({over(setting.amount), few * static_cast<double>(setting.amount) / kFew});
}

// One write of `amount` bytes; and the same in pieces of 8 KiB.
Figures whole_write(const Setting& setting) {
  Duo duo(setting);
  const auto in = [&](size_t piece) {
    return [&duo, &setting, piece] { return duo.write_ping_pong(200, setting.amount, piece); };
  };
  return duo.finish(medians_of(9, in(setting.amount), in(8 << 10)));
}

// TCP segments for each write when the loop polls two EVDs; and with one.
Figures segments(const Setting& setting) {
  const auto sent = [] {
    double sum = 0;
    for (int fd = 0; fd < 256; ++fd) {
      tcp_info info{};
      socklen_t size = sizeof info;
      if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) sum += info.tcpi_data_segs_out;
    }
    return sum;
  };
  Duo duo(setting);
  const auto count = [&](bool both_evds) {
    const double before = sent();
    duo.write_ping_pong(setting.amount, kWord, kWord, both_evds);
    return (sent() - before) / static_cast<double>(setting.amount);
  };
  return duo.finish({count(true), count(false)});
}

// The time of a call beside `amount` idle connections, and beside 40.
Figures beside_idle(const Setting& setting, const std::function<double(Rank&)>& measure) {
  const auto beside = [&](size_t connections) {
    Meeting meeting;
    Rank near(setting.adapter, kHalf, 4), far(setting.adapter, kWord, 4);
    std::jthread caller([&] { far.connect(meeting, connections); });
    near.accept(meeting, connections);
    caller.join();
    return measure(near);
  };
  return {beside(setting.amount), beside(40)};
}

// Two threads poll an EVD each, so each has a shard. The idle connections share one of those EVDs.
Figures new_endpoint(const Setting& setting) {
  return beside_idle(setting, [](Rank& rank) {
    const tools::Evd other(rank.adapter, 16, DAT_EVD_DTO_FLAG);
    const tools::Endpoint neighbour(rank.adapter, other, other, rank.connections, {});
    const auto poll = [](const std::stop_token& stop, const tools::Evd* evd) {
      for (DAT_EVENT event; !stop.stop_requested();) evd->dequeue(event);
    };
    const std::jthread first(poll, &rank.receives), second(poll, &other);
    return median_of(9, [&] {
      std::this_thread::sleep_for(30ms);
      return microseconds_each(
          1, [&] { tools::Endpoint(rank.adapter, rank.receives, rank.requests, rank.connections, {}); });
    });
  });
}

Figures registration(const Setting& setting) {
  return beside_idle(setting, [](Rank& rank) {
    return median_of(
        9, [&] { return microseconds_each(20, [&] { tools::Region(rank.adapter, rank.at(0), kHalf); }); });
  });
}

}  // namespace
}  // namespace redat::compare

int main(int argc, char** argv) {
  using namespace redat::compare;
  const std::map<std::string, Figures (*)(const Setting&)> patterns{{"after-computing", after_computing},
                                                                    {"bursts", bursts},
                                                                    {"beside-computing", beside_computing},
                                                                    {"crowded-core", crowded_core},
                                                                    {"many-peers", many_peers},
                                                                    {"whole-write", whole_write},
                                                                    {"segments", segments},
                                                                    {"new-endpoint", new_endpoint},
                                                                    {"registration", registration}};
  return run_program(argc, argv, 3, "PATTERN ADAPTER AMOUNT", [&](std::array<unsigned, 2> cpus) {
    const auto found = patterns.find(argv[1]);
    if (found == patterns.end()) throw std::runtime_error(std::string("no such pattern: ") + argv[1]);
    redat::tools::raise_descriptor_limit();
    alarm(Pair::kDeadlineSeconds);
    const auto [figure, reference] = found->second({argv[2], std::stoul(argv[3]), cpus});
    std::printf("%.4f %.4f\n", figure, reference);
    return 0;
  });
}
