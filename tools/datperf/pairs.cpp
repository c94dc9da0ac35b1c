// The ranks agree on each step, and hand in their readings, through the launcher, so that neither depends on
// a link that is under test.
#include "tools/datperf/pairs.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tools/common/escape.h"
#include "tools/datperf/pair_probe.h"
#include "tools/datperf/survey_report.h"

namespace redat::datperf {
namespace {

using std::to_string;

constexpr size_t kMostRanks = 2048;
constexpr double kUsualSeconds = 0.05;
// A sleeping rank's wake-up varies by this much, with the core that it lands on.
constexpr double kWakeUpUs = 100;
// A link is slow if it is so in each of this many tries alone.
constexpr size_t kTries = 4;
constexpr size_t kMostSuspects = 64;
// These keep a rank's readings within the 864 bytes that datrun stores under a key.
constexpr size_t kLongestBatch = 16;
constexpr size_t kLongestFailure = 480;

std::string probe_key(size_t rank) { return "pairs-card-" + to_string(rank); }
std::string order_key(size_t step) { return "pairs-order-" + to_string(step); }
std::string readings_key(size_t step, size_t rank) {
  return "pairs-" + to_string(step) + '-' + to_string(rank);
}

// "LATENCY,BANDWIDTH," for each, and then the first failure, which stands for all. A failure has no
// bandwidth.
std::string encode_readings(const std::vector<Reading>& readings) {
  std::ostringstream text;
  text.precision(5);
  std::string failure;
  for (const Reading& reading : readings) {
    text << reading.latency_us << ',' << reading.mib_per_second << ',';
    if (failure.empty()) failure = reading.failure;
  }
  return text.str() + pmi::quote(failure).substr(0, kLongestFailure);
}

std::vector<Reading> decode_readings(const std::string& text, size_t count) {
  std::vector<Reading> readings(count);
  std::istringstream fields(text);
  char comma = 0;
  for (Reading& reading : readings) fields >> reading.latency_us >> comma >> reading.mib_per_second >> comma;
  if (!fields)
    throw std::runtime_error("'" + tools::escape(text) + "' is not a reading from this version of datperf");
  std::string failure = "no reason is known";
  fields >> failure;
  for (Reading& reading : readings) {
    if (reading.mib_per_second <= 0) reading.failure = pmi::unquote(failure);
  }
  return readings;
}

PairResult result_of(const Reading& dialer, const Reading& listener) {
  return {{dialer.latency_us, {dialer.mib_per_second, listener.mib_per_second}},
          dialer.failure.empty() ? listener.failure : dialer.failure};
}

// Ranks that poll for a CPU which they share would measure the scheduler.
Wait choose_wait(const std::vector<ProbeCard>& cards) {
  std::map<std::string, unsigned> ranks_on;
  for (const ProbeCard& card : cards) {
    if (++ranks_on[card.rank.machine()] > card.cpus) return Wait::block;
  }
  return Wait::poll;
}

// What every rank does. Each step starts with a barrier, and has a number of its own.
class Player {
 public:
  Player(pmi::Client& launcher, const Options& options)
      : launcher_(launcher),
        probe_(options.adapter,
               {options.sizes[0], options.seconds, std::chrono::seconds(options.timeout_seconds)}) {
    launcher.put(probe_key(launcher.rank()), probe_.card().encode());
    launcher.barrier();
  }

  const tools::Adapter& adapter() const { return probe_.adapter(); }
  ProbeCard card_of(size_t rank) const { return ProbeCard::decode(launcher_.get(probe_key(rank))); }
  size_t step() const { return step_; }

  // Rank 0 gives each order, and every rank gets it.
  std::string share(const std::string& order = {}) {
    const std::string key = order_key(++step_);
    if (launcher_.rank() == 0) launcher_.put(key, order);
    launcher_.barrier();
    return launcher_.get(key);
  }
  void agree_on_wait(Wait wait = Wait::block) {
    wait_ = share(name(wait)) == name(Wait::poll) ? Wait::poll : Wait::block;
  }

  // Plays every round. After each batch of them, `handed_in` gets the first round and their number.
  // A launcher's store slows as it grows, so a larger job hands in more rounds under one key.
  void play_rounds(const std::function<void(size_t, size_t)>& handed_in) {
    const size_t rounds = count_rounds(launcher_.size());
    const size_t batch = std::clamp<size_t>(rounds / 16, 1, kLongestBatch);
    for (size_t first = 0; first < rounds; first += batch) {
      std::vector<Reading> readings;
      for (size_t round = first; round < std::min(first + batch, rounds); ++round) {
        ++step_;
        launcher_.barrier();
        const std::optional<size_t> partner = partner_in(round, launcher_.rank(), launcher_.size());
        readings.push_back(partner ? measure(*partner, launcher_.rank() < *partner) : Reading{});
      }
      launcher_.put(readings_key(step_, launcher_.rank()), encode_readings(readings));
      launcher_.barrier();
      handed_in(first, readings.size());
    }
  }

  // The order is "DIALER,LISTENER", for a pair to run alone. False for any other, which ends the test.
  bool play_alone(const std::string& order) {
    Pair ranks;
    char comma = 0;
    if (!(std::istringstream(order) >> ranks.first >> comma >> ranks.second)) return false;
    const bool dials = launcher_.rank() == ranks.first;
    if (dials || launcher_.rank() == ranks.second)
      launcher_.put(readings_key(step_, launcher_.rank()),
                    encode_readings({measure(dials ? ranks.second : ranks.first, dials)}));
    launcher_.barrier();
    return true;
  }

  // What the rank handed in at the end of the last step.
  std::vector<Reading> readings_of(size_t rank, size_t count) const {
    return decode_readings(launcher_.get(readings_key(step_, rank)), count);
  }

 private:
  Reading measure(size_t partner, bool dials) const {
    return probe_.measure(card_of(partner), dials, step_, wait_);
  }

  pmi::Client& launcher_;
  const PairProbe probe_;
  Wait wait_ = Wait::block;
  std::atomic<size_t> step_ = 0;
};

void play_along(pmi::Client& launcher, const Options& options) {
  Player player(launcher, options);
  player.agree_on_wait();
  player.play_rounds([](size_t, size_t) {});
  while (player.play_alone(player.share())) continue;
}

// Rank 0's further work: it collects the readings, and has each suspect measured again.
class Referee {
 public:
  Referee(Player& player, Survey& survey) : player_(player), survey_(survey), first_step_(player.step()) {}

  void run() {
    player_.play_rounds([this](size_t first, size_t count) { collect(first, count); });
    {
      const auto held = hold_monitor();
      survey_.summarize();
      summarized_ = true;
    }
    const std::optional<Pair> control = survey_.control();
    for (; control && suspects_ < kMostSuspects; ++suspects_) {
      const std::optional<Pair> suspect = survey_.next_suspect();
      if (!suspect) break;
      try_alone(*suspect, *control);
    }
    player_.share("end");
  }

  // These two are for the monitor's thread too.
  const Survey& results() {
    if (!summarized_) survey_.summarize();
    return survey_;
  }
  Progress::Position position() const {
    constexpr double kRoundsShare = 0.9;
    if (summarized_) return {kRoundsShare, "measuring slow link " + to_string(suspects_ + 1) + " alone"};
    const size_t rounds = count_rounds(survey_.ranks().size());
    const size_t round = player_.step() - first_step_;
    return {kRoundsShare * static_cast<double>(round) / static_cast<double>(rounds + 1),
            count_text("round", round, rounds)};
  }

 private:
  void collect(size_t first, size_t count) {
    const size_t ranks = survey_.ranks().size();
    std::vector<std::vector<Reading>> readings(ranks);
    for (size_t rank = 0; rank < ranks; ++rank) readings[rank] = player_.readings_of(rank, count);
    const auto held = hold_monitor();
    for (size_t index = 0; index < count; ++index) {
      for (size_t rank = 0; rank < ranks; ++rank) {
        const size_t partner = partner_in(first + index, rank, ranks).value_or(rank);
        if (rank < partner)
          survey_.record({rank, partner}, result_of(readings[rank][index], readings[partner][index]));
      }
    }
  }

  PairResult measure_alone(Pair link) {
    const auto [dialer, listener] = survey_.links().at(link).ranks;
    player_.play_alone(player_.share(to_string(dialer) + ',' + to_string(listener)));
    return result_of(player_.readings_of(dialer, 1)[0], player_.readings_of(listener, 1)[0]);
  }

  // A pair that runs alone has the switches and its hosts to itself, so the typical speed of the rounds is no
  // measure for it. It takes turns with the control, which also lets a passing load fall on both.
  void try_alone(Pair suspect, Pair control) {
    std::optional<Speed> best;
    for (size_t tries = 0; tries < kTries; ++tries) {
      // Three at first, so that one stall of the control clears no suspect.
      for (size_t wanted = controls_.empty() ? 3 : 1; wanted > 0; --wanted) {
        const PairResult usual = measure_alone(control);
        if (usual.failure.empty()) controls_.insert(controls_.end(), {usual.speed, reversed(usual.speed)});
      }
      const PairResult result = measure_alone(suspect);
      best = better_speed(best.value_or(result.speed), result.speed);
      if (result.failure.empty() &&
          survey_.is_slow(*best, controls_.empty() ? survey_.typical() : median_speed(controls_)))
        continue;
      const auto held = hold_monitor();
      return survey_.revise(suspect, {*best, result.failure});
    }
    const auto held = hold_monitor();
    survey_.confirm(suspect);
  }

  Player& player_;
  Survey& survey_;
  const size_t first_step_;
  bool summarized_ = false;
  std::atomic<size_t> suspects_ = 0;
  std::vector<Speed> controls_;
};

void write_page(const std::string& path, const std::string& page, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  file << page;
  file.close();
  tools::check_errno(file ? 0 : -1, ("cannot write '" + tools::escape(path) + "'").c_str());
}

// Leaves the folder as it was, in case the run ends with no page.
void check_writable(const std::string& path) {
  const bool existed = std::filesystem::exists(std::filesystem::symlink_status(path));
  write_page(path, "", std::ios::app);
  if (!existed) std::filesystem::remove(path);
}

// Returns whether every pair worked.
bool conduct(pmi::Client& launcher, const Options& options) {
  if (!options.html.empty()) check_writable(options.html);
  Player player(launcher, options);
  std::vector<ProbeCard> cards;
  std::vector<RankPlace> places;
  for (size_t rank = 0; rank < launcher.size(); ++rank) {
    const RankCard& card = cards.emplace_back(player.card_of(rank)).rank;
    card.check_reach(player.adapter());
    places.push_back({card.host, card.network, card.address.text()});
  }
  const Wait wait = options.wait.value_or(choose_wait(cards));
  player.agree_on_wait(wait);

  const tools::Adapter& adapter = player.adapter();
  const std::string title = "pairs on " + tools::escape(adapter.name()) + " (" + adapter.provider() +
                            "), writes of " + to_string(options.sizes[0]) + " bytes, wait " + name(wait);
  Report report(options.format, title,
                {{"test", "pairs"},
                 {"adapter", adapter.name()},
                 {"provider", adapter.provider()},
                 {"bytes", options.sizes[0]},
                 {"wait", name(wait)}});
  for (const RankPlace& place : places) report.add_host(place.host);
  Survey survey(std::move(places), options.factor, wait == Wait::block ? kWakeUpUs : 0);
  Referee referee(player, survey);
  const std::time_t started = std::time(nullptr);
  const auto present = [&] {
    const auto held = hold_monitor();
    if (report.finished() || referee.results().pairs().empty()) return;
    report_survey(survey, options.format, report);
    if (!options.html.empty()) write_page(options.html, survey_page(survey, title, started), std::ios::trunc);
  };
  const Progress progress([&referee] { return referee.position(); });
  const OnInterrupt partial(present);
  referee.run();
  present();
  return std::ranges::all_of(survey.pairs(), [](const auto& pair) { return pair.second.failure.empty(); });
}

}  // namespace

void run_pairs(const Options& given) {
  Options options = given;
  if (options.seconds == 0) options.seconds = kUsualSeconds;
  tools::pin_to(options.cpus);
  bool worked = true;
  run_as_rank("pairs", options, [&](pmi::Client& launcher) {
    in_range("the number of ranks", launcher.size(), 2, kMostRanks);
    if (launcher.rank() != 0) return play_along(launcher, options);
    worked = conduct(launcher, options);
  });
  if (!worked) throw std::runtime_error("not every pair could be measured");
}

}  // namespace redat::datperf
