// The two loops that every library is timed in, and the program around them. Each line of its input,
// "latency|stream BYTES COUNT used|untouched", runs one short round in two pinned processes. It answers with
// the nanoseconds for a message, and those for a bare cache line before and after. With used buffers, the
// sender writes each cache line and the receiver checks it.
//
// A Carrier moves messages between two buffers of kLoopBytes. It has memory(), send(offset, size),
// expect(offset, size), await_sent(), await_received() and idle(). A message lands at its offset less
// kSendHalf.
#pragma once

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <sstream>
#include <string>

#include "tools/compare/pair.h"

namespace redat::compare {

constexpr size_t kLargestMessage = 4 << 20;
constexpr size_t kSendHalf = kLargestMessage + 4096;
constexpr size_t kLoopBytes = 2 * kSendHalf;

// How far apart in their pages the two ends of a copy lie can change its time tenfold.
struct alignas(4096) LoopBuffer : std::array<std::byte, kLoopBytes> {};

struct Round {
  bool stream = false;
  bool used = false;
  size_t size = 0;
  uint64_t count = 0;
};

struct Board {
  struct alignas(128) Line {
    std::atomic<uint64_t> word = 0;
  };
  std::array<Line, 2> probes, gates;
};

template <typename Carrier>
class Loops {
 public:
  Loops(Carrier& carrier, Board& board, bool client) : carrier_(carrier), board_(board), client_(client) {}

  std::array<double, 3> run(const Round& round) {
    latency({.size = 8, .count = 500});  // the process has been asleep, and a library may adapt to that
    const double before = probe(), time = round.stream ? stream(round) : latency(round);
    return {time, before, probe()};
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kCacheLine = 64, kNote = kLargestMessage;

  static double nanoseconds_each(Clock::time_point start, uint64_t count) {
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() /
           static_cast<double>(count);
  }

  void meet() {
    const uint64_t turn = ++board_.gates[client_].word;
    while (board_.gates[!client_].word < turn) carrier_.idle();
  }

  double probe() {
    constexpr uint64_t kTrips = 300;
    meet();
    std::atomic<uint64_t>&out = board_.probes[client_].word, &in = board_.probes[!client_].word;
    const Clock::time_point start = Clock::now();
    for (const uint64_t last = probes_ + kTrips; probes_ < last;) {
      ++probes_;
      while (!client_ && in.load(std::memory_order_acquire) != probes_) continue;
      out.store(probes_, std::memory_order_release);
      while (client_ && in.load(std::memory_order_acquire) != probes_) continue;
    }
    return nanoseconds_each(start, 2 * kTrips);
  }

  volatile uint64_t& word(size_t offset) {
    return *reinterpret_cast<volatile uint64_t*>(carrier_.memory() + offset);
  }

  void give(const Round& round) {
    ++given_;
    for (size_t offset = 0; round.used && offset < round.size; offset += kCacheLine)
      word(kSendHalf + offset) = given_;
    carrier_.send(kSendHalf, round.size);
  }

  void take(const Round& round) {
    carrier_.await_received();
    ++taken_;
    uint64_t wrong = 0;
    for (size_t offset = 0; round.used && offset < round.size; offset += kCacheLine)
      wrong |= word(offset) ^ taken_;
    if (wrong != 0) throw std::runtime_error("a message arrived with wrong data");
  }

  double latency(const Round& round) {
    const uint64_t warmup = round.count / 4 + 2, total = round.count + warmup,
                   ahead = std::min<uint64_t>(total, 128);
    given_ = taken_ = 0;
    for (uint64_t posted = 0; posted < ahead; ++posted) carrier_.expect(0, round.size);
    meet();
    Clock::time_point start;
    for (uint64_t trip = 0; trip < total; ++trip) {
      if (trip == warmup) start = Clock::now();
      if (!client_) take(round);
      give(round);
      if (trip + ahead < total) carrier_.expect(0, round.size);
      carrier_.await_sent();
      if (client_) take(round);
    }
    return nanoseconds_each(start, 2 * round.count);
  }

  // Windows of signalled sends, each drained, and answered by a note. Two windows of receives are posted.
  double stream(const Round& round) {
    const uint64_t window = std::min<uint64_t>(64, 4 * kLargestMessage / round.size);
    const uint64_t timed = (round.count + window - 1) / window, warmup = timed / 4 + 1,
                   total = timed + warmup;
    for (uint64_t posted = 0; posted < (client_ ? 2 : 2 * window); ++posted)
      client_ ? carrier_.expect(kNote, 8) : carrier_.expect(0, round.size);
    meet();
    Clock::time_point start;
    for (uint64_t index = 0; index < total; ++index) {
      if (index == warmup) start = Clock::now();
      if (client_) {
        for (uint64_t message = 0; message < window; ++message) carrier_.send(kSendHalf, round.size);
        for (uint64_t message = 0; message < window; ++message) carrier_.await_sent();
        if (index > 0) carrier_.await_received();
        if (index > 0 && index + 1 < total) carrier_.expect(kNote, 8);
      } else {
        for (uint64_t message = 0; message < window; ++message) {
          carrier_.await_received();
          if (index + 2 < total) carrier_.expect(0, round.size);
        }
        carrier_.send(kSendHalf + kNote, 8);
        carrier_.await_sent();
      }
    }
    if (client_) carrier_.await_received();
    return nanoseconds_each(start, timed * window);
  }

  Carrier& carrier_;
  Board& board_;
  const bool client_;
  uint64_t probes_ = 0, given_ = 0, taken_ = 0;
};

inline bool read_round(Round& round) {
  std::string loop, buffers;
  if (!(std::cin >> loop >> round.size >> round.count >> buffers)) return false;
  round.stream = loop == "stream";
  round.used = buffers == "used";
  if ((!round.stream && loop != "latency") || (round.used ? round.stream : buffers != "untouched") ||
      round.count == 0 || round.size == 0 || round.size % 8 != 0 || round.size > kLargestMessage)
    throw std::runtime_error(
        "a line must be: latency|stream BYTES COUNT used|untouched; only latency has used buffers");
  return true;
}

// `Carrier::Shared` is made before the fork, and then each process makes a Carrier(shared, client, argument).
template <typename Carrier>
int serve_rounds(const std::string& argument, std::array<unsigned, 2> cpus) {
  auto& board = make_shared_with_child<Board>();
  auto& shared = make_shared_with_child<typename Carrier::Shared>();
  std::array<int, 2> ends{};
  check_errno(pipe(ends.data()), "pipe");
  tools::UniqueFd from_client(ends[0]), to_server(ends[1]);
  const Pair pair(cpus);
  (pair.client() ? from_client : to_server) = {};
  Carrier carrier(shared, pair.client(), argument);
  Loops loops(carrier, board, pair.client());
  const auto next = [&](Round& round) {
    alarm(0);
    const bool more = pair.client() ? read_round(round) && write(to_server.get(), &round, sizeof round) > 0
                                    : read(from_client.get(), &round, sizeof round) > 0;
    alarm(Pair::kDeadlineSeconds);
    return more;
  };
  for (Round round; next(round);) {
    const auto [time, before, after] = loops.run(round);
    if (pair.client()) std::cout << time << ' ' << before << ' ' << after << std::endl;
  }
  to_server = {};
  pair.finish(0);
  return 0;
}

}  // namespace redat::compare
