// One rank of a job that exchanges messages between all pairs, round after round, for `datctl why` to look
// at.
//
// Its arguments are ADAPTER RANKS and settings, as NAME=NUMBER. It prints its address and qualifier, reads
// one line with those of all lower ranks, connects, and prints "running". It ends when a peer does.
#include <iostream>
#include <map>
#include <sstream>
#include <thread>

#include "tools/common/dat_objects.h"

namespace {

using namespace redat::tools;
using Clock = std::chrono::steady_clock;
using Settings = std::map<std::string, size_t>;

constexpr std::chrono::seconds kPatience{120};
constexpr std::chrono::minutes kLongestRun{10};

Settings default_settings() {
  return {
      {"size", 65536},     // of the messages that it sends
      {"burst", 4},        // messages to each peer in a round, alike on all ranks
      {"receives", 32},    // posted for each peer
      {"repost_us", 0},    // sleeps this long before it posts a receive again
      {"compute_us", 0},   // spins for this much processor time in each round
      {"rest_us", 0},      // sleeps this long in each round
      {"connections", 1},  // to each peer, alike on all ranks
      {"poll", 0},         // spins on its EVD
      {"largest", 1 << 20},
  };
}

void compute(std::chrono::microseconds length) {
  const auto used = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  for (const auto end = used() + length; used() < end;) continue;
}

class Rank {
 public:
  Rank(const std::string& adapter, size_t ranks, Settings settings)
      : settings_(std::move(settings)), links_((ranks - 1) * settings_.at("connections")), adapter_(adapter) {
    std::cout << adapter_.address().text() << ' ' << listener_.qualifier() << std::endl;
  }

  void connect(std::istream& lower_ranks) {
    std::string address;
    for (DAT_CONN_QUAL qualifier = 0; lower_ranks >> address >> qualifier;) {
      for (size_t i = 0; i < settings_.at("connections"); ++i) {
        add_endpoint().connect(Address::parse(address).value(), qualifier, kPatience);
        expect_established();
      }
    }
    while (endpoints_.size() < links_) {
      add_endpoint().accept(next(requests_).event_data.cr_arrival_event_data.cr_handle);
      expect_established();
    }
  }

  void run() {
    const size_t burst = settings_.at("burst");
    std::vector<size_t> received(links_);
    const auto end = Clock::now() + kLongestRun;
    for (size_t goal = burst; Clock::now() < end; goal += burst) {
      compute(std::chrono::microseconds(settings_.at("compute_us")));
      std::this_thread::sleep_for(std::chrono::microseconds(settings_.at("rest_us")));
      size_t awaited = 0;
      for (size_t link = 0; link < links_; ++link) {
        DAT_LMR_TRIPLET message = region_.local(0, settings_.at("size"));
        for (size_t i = 0; i < burst; ++i) endpoints_[link].post_send(message, kSend);
        awaited += burst + goal - std::min(goal, received[link]);
      }
      while (awaited > 0) {
        const uint64_t link = next_completion();
        if (link == kSend || received[link]++ < goal) --awaited;
        if (link == kSend) continue;
        std::this_thread::sleep_for(std::chrono::microseconds(settings_.at("repost_us")));
        post_receive(link);
      }
    }
  }

 private:
  // The cookie of a send. That of a receive is its endpoint's index.
  static constexpr uint64_t kSend = ~uint64_t{0};

  static DAT_EVENT next(const Evd& evd) {
    DAT_EVENT event{};
    if (!evd.wait(event, kPatience)) throw std::runtime_error("no event came");
    return event;
  }

  uint64_t next_completion() {
    DAT_EVENT event{};
    bool found = false;
    for (const auto end = Clock::now() + kPatience;
         settings_.at("poll") != 0 && !found && Clock::now() < end;)
      found = transfers_.dequeue(event);
    const DAT_DTO_COMPLETION_EVENT_DATA data =
        (found ? event : next(transfers_)).event_data.dto_completion_event_data;
    if (data.status != DAT_DTO_SUCCESS) throw std::runtime_error(describe(data.status));
    return data.user_cookie.as_64;
  }

  void expect_established() {
    const DAT_EVENT event = next(connections_);
    if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
      throw std::runtime_error(explain_ending(event));
  }

  void post_receive(size_t link) {
    DAT_LMR_TRIPLET room = region_.local(settings_.at("largest"), settings_.at("largest"));
    endpoints_[link].post_recv(room, link);
  }

  const Endpoint& add_endpoint() {
    endpoints_.emplace_back(adapter_, transfers_, transfers_, connections_,
                            Endpoint::Shape{settings_.at("receives"), settings_.at("burst"), 1});
    for (size_t i = 0; i < settings_.at("receives"); ++i) post_receive(endpoints_.size() - 1);
    return endpoints_.back();
  }

  Settings settings_;
  size_t links_;
  std::vector<char> memory_ = std::vector<char>(2 * settings_.at("largest"));
  Adapter adapter_;
  Region region_{adapter_, memory_.data(), memory_.size()};
  Evd transfers_{adapter_, (settings_.at("receives") + settings_.at("burst")) * links_, DAT_EVD_DTO_FLAG};
  Evd connections_{adapter_, 64, DAT_EVD_CONNECTION_FLAG};
  Evd requests_{adapter_, 64, DAT_EVD_CR_FLAG};
  Listener listener_{adapter_, requests_};
  std::vector<Endpoint> endpoints_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    Settings settings = default_settings();
    for (size_t i = 2; i < words.size(); ++i) {
      const size_t equals = words[i].find('=');
      settings.at(words[i].substr(0, equals)) = std::stoul(words[i].substr(equals + 1));
    }
    Rank rank(words.at(0), std::stoul(words.at(1)), settings);
    std::string line;
    std::getline(std::cin, line);
    std::istringstream lower_ranks(line);
    rank.connect(lower_ranks);
    std::cout << "running" << std::endl;
    rank.run();
    return 0;
  } catch (const std::exception& error) {
    std::cout << error.what() << std::endl;
    return 1;
  }
}
