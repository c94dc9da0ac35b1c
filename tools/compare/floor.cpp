// What the machine allows without redat. Prints one number: microseconds one way, or connects a second.
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tools/compare/loopback.h"

namespace redat::compare {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kHeld = 1000;  // As `datperf connect` does by default.
constexpr size_t kInFlight = 64;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <typename Send, typename Await>
double ping_pong(const Pair& pair, uint64_t count, Send send, Await await) {
  const uint64_t warmup = count / 10;
  Clock::time_point start;
  for (uint64_t turn = 1; turn <= warmup + count; ++turn) {
    if (turn == warmup + 1) start = Clock::now();
    if (pair.client()) send(turn);
    await(turn);
    if (!pair.client()) send(turn);
  }
  return pair.finish(seconds_since(start) * 1e6 / 2 / static_cast<double>(count));
}

struct alignas(128) Line {
  std::atomic<uint64_t> word = 0;

  void await(uint64_t turn) const {
    while (word.load(std::memory_order_acquire) != turn) {
    }
  }
};

double cache_line(uint64_t count, std::array<unsigned, 2> cpus) {
  auto& lines = make_shared_with_child<std::array<Line, 2>>();
  const Pair pair(cpus);
  Line& out = lines[pair.client() ? 0 : 1];
  const Line& in = lines[pair.client() ? 1 : 0];
  return ping_pong(
      pair, count, [&](uint64_t turn) { out.word.store(turn, std::memory_order_release); },
      [&](uint64_t turn) { in.await(turn); });
}

double process_vm(uint64_t count, std::array<unsigned, 2> cpus) {
  const auto in = std::make_unique<Line>();  // At the same address in both processes.
  const Pair pair(cpus);
  const auto send = [&](uint64_t turn) {
    const iovec from{&turn, sizeof turn};
    const iovec to{&in->word, sizeof turn};
    check_errno(process_vm_writev(pair.peer(), &from, 1, &to, 1, 0), "process_vm_writev");
  };
  return ping_pong(pair, count, send, [&](uint64_t turn) { in->await(turn); });
}

// False if the call would have blocked. Eight bytes on an otherwise empty connection move whole.
bool moved_word(ssize_t result, const char* call) {
  if (result < 0 && errno == EAGAIN) return false;
  if (check_errno(result, call) != sizeof(uint64_t)) throw std::runtime_error("the peer went away");
  return true;
}

bool send_word(int fd) {
  const uint64_t word = 0;
  return moved_word(send(fd, &word, sizeof word, MSG_NOSIGNAL), "send");
}

bool receive_word(int fd, int flags = 0) {
  uint64_t word = 0;
  return moved_word(recv(fd, &word, sizeof word, flags), "recv");
}

double tcp_latency(uint64_t count, std::array<unsigned, 2> cpus) {
  Loopback loopback(0);
  const Pair pair(cpus);
  const UniqueFd link = pair.client() ? loopback.dial() : loopback.answer();
  const auto await = [&](uint64_t) {
    while (!receive_word(link.get(), MSG_DONTWAIT)) {
    }
  };
  return ping_pong(
      pair, count, [&](uint64_t) { send_word(link.get()); }, await);
}

// A write to a target that makes no calls: a thread sleeps in recv, and the program spins on memory.
double tcp_passive(uint64_t count, std::array<unsigned, 2> cpus) {
  Loopback loopback(0);
  const Pair pair(cpus);
  const UniqueFd link = pair.client() ? loopback.dial() : loopback.answer();
  Line in;
  const std::jthread placer([&] {
    setpriority(PRIO_PROCESS, 0, -10);  // as redat's thread does where it may, to preempt the spinner
    for (uint64_t turn = 1; turn <= count + count / 10 && receive_word(link.get()); ++turn)
      in.word.store(turn, std::memory_order_release);
  });
  return ping_pong(
      pair, count, [&](uint64_t) { send_word(link.get()); }, [&](uint64_t turn) { in.await(turn); });
}

class Epoll {
 public:
  void watch(int fd, uint32_t events, int operation = EPOLL_CTL_ADD) const {
    epoll_event event{.events = events, .data = {.fd = fd}};
    check_errno(epoll_ctl(epoll_.get(), operation, fd, &event), "epoll_ctl");
  }
  std::span<const epoll_event> wait() {
    const int count = check_errno(epoll_wait(epoll_.get(), ready_.data(), kInFlight, -1), "epoll_wait");
    return {ready_.data(), static_cast<size_t>(count)};
  }

 private:
  UniqueFd epoll_{check_errno(epoll_create1(0), "epoll_create1")};
  std::array<epoll_event, kInFlight> ready_{};
};

void dial_batch(Loopback& loopback, size_t count, std::vector<UniqueFd>& held) {
  Epoll epoll;
  for (size_t done = 0; done < count;) {
    while (held.size() < count && held.size() - done < kInFlight) {
      const int fd = held.emplace_back(loopback.dial()).get();
      epoll.watch(fd, send_word(fd) ? EPOLLIN : EPOLLOUT);
    }
    for (const epoll_event& event : epoll.wait()) {
      if ((event.events & EPOLLOUT) == 0) {
        done += receive_word(event.data.fd) ? 1 : 0;
      } else if (send_word(event.data.fd)) {
        epoll.watch(event.data.fd, EPOLLIN, EPOLL_CTL_MOD);
      }
    }
  }
}

void answer_batch(const Loopback& loopback, size_t count, std::vector<UniqueFd>& held) {
  Epoll epoll;
  epoll.watch(loopback.listener(), EPOLLIN);
  for (size_t done = 0; done < count;) {
    for (const epoll_event& event : epoll.wait()) {
      if (event.data.fd != loopback.listener()) {
        done += receive_word(event.data.fd) && send_word(event.data.fd) ? 1 : 0;
        continue;
      }
      while (UniqueFd link = loopback.answer()) {
        epoll.watch(held.emplace_back(std::move(link)).get(), EPOLLIN);
      }
    }
  }
}

// Batches are opened, held and closed as in `datperf connect`; neither closing nor the first batch is timed.
double tcp_connect(uint64_t count, std::array<unsigned, 2> cpus) {
  tools::raise_descriptor_limit();
  Loopback loopback(SOCK_NONBLOCK);
  const tools::FdPair barrier = tools::make_socket_pair(SOCK_STREAM, "socketpair");
  const Pair pair(cpus);
  const auto meet = [end = (pair.client() ? barrier.first : barrier.second).get()] {
    return send_word(end) && receive_word(end);
  };
  const auto batch = [&](size_t size) {
    std::vector<UniqueFd> held;
    held.reserve(size);
    meet();
    const auto start = Clock::now();
    pair.client() ? dial_batch(loopback, size, held) : answer_batch(loopback, size, held);
    meet();
    return seconds_since(start);
  };
  batch(std::min<size_t>(count, kHeld));
  double seconds = 0;
  for (uint64_t done = 0; done < count; done += kHeld)
    seconds += batch(std::min<size_t>(count - done, kHeld));
  return pair.finish(static_cast<double>(count) / seconds);
}

}  // namespace
}  // namespace redat::compare

int main(int argc, char** argv) {
  using namespace redat::compare;
  const std::map<std::string, decltype(&cache_line)> floors{{"cache-line", cache_line},
                                                            {"process-vm", process_vm},
                                                            {"tcp-latency", tcp_latency},
                                                            {"tcp-passive", tcp_passive},
                                                            {"tcp-connect", tcp_connect}};
  const char* const usage = "cache-line|process-vm|tcp-latency|tcp-passive|tcp-connect COUNT";
  return run_program(argc, argv, 2, usage, [&](std::array<unsigned, 2> cpus) {
    if (!floors.contains(argv[1]) || std::atoll(argv[2]) <= 0)
      throw std::runtime_error(std::string("it takes ") + usage);
    std::printf("%.6f\n", floors.at(argv[1])(std::stoull(argv[2]), cpus));
    return 0;
  });
}
