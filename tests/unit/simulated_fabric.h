// Datagram managers on a fabric that exists only in memory, with a clock of its own.
#pragma once

#include <deque>
#include <map>
#include <random>
#include <string>

#include "ia/verbs/datagram_cm/address.h"
#include "ia/verbs/datagram_cm/switchboard.h"

namespace redat::ia::verbs::stock {

struct Weather {
  double loss = 0;
  double doubling = 0;
  std::chrono::milliseconds longest_delay{0};  // each copy has its own, so they overtake each other
  std::size_t receives = SIZE_MAX;             // a manager loses what comes beyond these in one instant
};

class SimulatedFabric {
 public:
  class Manager final : Switchboard::Network {
   public:
    Manager(SimulatedFabric& fabric, std::uint16_t lid)
        : board(*this, {}, static_cast<std::uint32_t>(fabric.random_())), fabric_(fabric), lid_(lid) {}

    Record own_manager() const override { return {.lid = lid_, .queue_pair = 7, .type = IBV_QPT_UD}; }
    Address at(std::uint16_t port) const { return address_of(own_manager(), port); }
    Offer offer(ibv_qp_type type) const {
      return {{.lid = lid_, .queue_pair = 100, .type = static_cast<std::uint8_t>(type)}, 4, IBV_MTU_1024};
    }

    Switchboard board;

   private:
    int send(const Record& to, Bytes datagram) noexcept override {
      fabric_.carry(to.lid, datagram);
      return 0;
    }
    Clock::time_point now() const override { return fabric_.now_; }
    void wake_at(Clock::time_point when) noexcept override {
      fabric_.agenda_.emplace(when, [this] { board.on_time(); });
    }

    SimulatedFabric& fabric_;
    std::uint16_t lid_;
  };

  SimulatedFabric(const Weather& weather, unsigned seed) : weather_(weather), random_(seed) {}

  // LIDs count from 1.
  Manager& add() { return managers_.emplace_back(*this, static_cast<std::uint16_t>(managers_.size() + 1)); }
  void later(Clock::duration delay, std::function<void()> action) {
    agenda_.emplace(now_ + delay, std::move(action));
  }

  // Until nothing is left to happen, or for so long.
  void run(Clock::duration longest = std::chrono::hours(1)) {
    const Clock::time_point end = now_ + longest;
    while (!agenda_.empty() && agenda_.begin()->first <= end) {
      const auto next = agenda_.extract(agenda_.begin());
      if (next.key() > now_) arrived_.clear();
      now_ = std::max(now_, next.key());
      next.mapped()();
    }
    now_ = end;
  }

  std::size_t sent = 0;

 private:
  void carry(std::uint16_t lid, Bytes datagram) {
    ++sent;
    if (lid == 0 || lid > managers_.size()) return;
    for (int copies = happens(weather_.doubling) ? 2 : 1; copies > 0; --copies) {
      if (happens(weather_.loss)) continue;
      later(std::chrono::milliseconds(1 + random_() % (weather_.longest_delay.count() + 1)),
            [this, lid, copy = std::vector(datagram.begin(), datagram.end())] {
              if (++arrived_[lid] <= weather_.receives) managers_[lid - 1].board.receive(copy);
            });
    }
  }

  bool happens(double chance) { return std::bernoulli_distribution(chance)(random_); }

  Weather weather_;
  std::mt19937 random_;
  Clock::time_point now_;
  std::multimap<Clock::time_point, std::function<void()>> agenda_;
  std::map<std::uint16_t, std::size_t> arrived_;
  std::deque<Manager> managers_;
};

// One end of a call, which does as a link does, and writes down what it is told: a letter for each piece of
// news. C is connected, J rejected, D disconnected and F failed.
struct Party final : CallOwner {
  void on_reply(const Offer& /*theirs*/, Bytes data) override {
    hear('C', data);
    call->confirm();
  }
  void on_ready() override { hear('C', {}); }
  void on_ended(const Ending& ending) override {
    const bool rejected = ending.why == EndReason::rejected;
    hear(rejected ? 'J' : ending.why == EndReason::peer_closed ? 'D' : 'F', ending.private_data);
    call.reset();
  }

  void hear(char letter, Bytes data) {
    news += letter;
    answer.append(reinterpret_cast<const char*>(data.data()), data.size());
  }

  std::unique_ptr<Call> call;
  std::string news;
  std::string answer;
};

}  // namespace redat::ia::verbs::stock
