#include "tools/datperf/mesh.h"

#include "tools/common/escape.h"
#include "tools/common/number.h"
#include "tools/common/process.h"
#include "tools/datperf/mesh_rank.h"
#include "tools/datperf/timing.h"
#include "tools/pmi/client.h"

namespace redat::datperf {
namespace {

using std::to_string;

constexpr uint64_t kDefaultMessages = 4;
constexpr size_t kPhases = 5;

std::string card_key(size_t rank) { return "mesh-card-" + to_string(rank); }
std::string memory_key(size_t rank) { return "mesh-memory-" + to_string(rank); }

// Each phase ends in a barrier, so its time is the slowest rank's.
class Phases {
 public:
  explicit Phases(pmi::Client& launcher) : launcher_(launcher) { restart(); }

  void restart() {
    launcher_.barrier();
    start_ = Clock::now();
  }
  // Returns its seconds.
  double end(const std::string& name) {
    const Clock::time_point start = start_;
    restart();
    const double seconds = seconds_between(start, start_);
    const auto held = hold_monitor();
    figures_.push_back({name + "_ms", name + " ms", seconds * 1e3, 1});
    return seconds;
  }
  const Row& figures() const { return figures_; }
  Progress::Position position() const {
    const size_t ended = figures_.size();
    return {static_cast<double>(ended) / kPhases, count_text("phases", ended, kPhases)};
  }

 private:
  pmi::Client& launcher_;
  Clock::time_point start_;
  Row figures_;
};

// A rank fetches only the cards of those that it dials. Rank 0 also reports the hosts of the rest.
std::map<size_t, RankCard> swap_cards(pmi::Client& launcher, const MeshRank& own) {
  launcher.put(card_key(launcher.rank()), own.card().encode());
  launcher.barrier();
  std::map<size_t, RankCard> cards;
  for (size_t rank = 0; rank < launcher.size(); ++rank) {
    if (launcher.rank() == 0 || own.dials(launcher.rank(), rank))
      cards[rank] = RankCard::decode(launcher.get(card_key(rank)));
  }
  return cards;
}

double total_growth(pmi::Client& launcher) {
  double bytes = 0;
  for (size_t rank = 0; rank < launcher.size(); ++rank) {
    const std::optional<int64_t> growth = tools::to_number<int64_t>(launcher.get(memory_key(rank)));
    if (!growth) throw std::runtime_error("rank " + to_string(rank) + " published no figure for its memory");
    bytes += static_cast<double>(*growth);
  }
  return bytes;
}

void measure(pmi::Client& launcher, const Options& options) {
  const MeshShape shape{launcher.rank(), launcher.size(), options.sizes[0],
                        options.iterations == 0 ? kDefaultMessages : options.iterations,
                        std::chrono::seconds(options.timeout_seconds)};
  Phases phases(launcher);
  MeshRank rank(options.adapter, shape);
  phases.end("open");
  Report report(options.format,
                "mesh on " + tools::escape(rank.adapter().name()) + " (" + rank.adapter().provider() + "), " +
                    to_string(shape.messages) + " x " + to_string(shape.bytes) +
                    " bytes each way, data checked",
                {{"test", "mesh"},
                 {"adapter", rank.adapter().name()},
                 {"provider", rank.adapter().provider()},
                 {"bytes", shape.bytes},
                 {"messages", shape.messages}});
  const auto ends = static_cast<double>(shape.ranks * (shape.ranks - 1));
  const auto row_so_far = [&] {
    Row row{{"ranks", "ranks", static_cast<double>(shape.ranks)}, {"connections", "connections", ends / 2}};
    row.insert(row.end(), phases.figures().begin(), phases.figures().end());
    return row;
  };
  const Progress progress([&phases] { return phases.position(); });
  const OnInterrupt partial([&] {
    if (!report.finished()) report.add(row_so_far());
  });
  const std::map<size_t, RankCard> cards = swap_cards(launcher, rank);
  phases.end("publish");
  for (const auto& card : cards) report.add_host(card.second.host);

  const uint64_t resident = tools::resident_bytes();
  phases.restart();
  rank.connect(cards);
  const double connect_seconds = phases.end("connect");
  rank.exchange();
  phases.end("exchange");
  launcher.put(memory_key(shape.rank), to_string(static_cast<int64_t>(tools::resident_bytes() - resident)));
  phases.restart();
  rank.disconnect();
  phases.end("disconnect");
  if (shape.rank != 0) return;

  Row row = row_so_far();
  row.push_back({"connections_per_second", "connections/s", ends / 2 / connect_seconds});
  row.push_back({"kib_per_connection", "KiB/connection", total_growth(launcher) / ends / 1024, 1});
  const auto held = hold_monitor();
  report.add(row);
  report.finish();
}

}  // namespace

void run_mesh(const Options& options) {
  tools::pin_to(options.cpus);
  run_as_rank("mesh", options, [&](pmi::Client& launcher) { measure(launcher, options); });
}

}  // namespace redat::datperf
