// A stranger's datagrams to a manager that listens and has a request out. Each follows two bytes: its length,
// and one that says how much time passes and what the listener does.
#include <list>

#include "tests/fuzz/require.h"
#include "tests/unit/simulated_fabric.h"

using namespace redat::ia;
using namespace redat::ia::verbs::stock;
using redat::fuzz::require;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  SimulatedFabric fabric({.loss = 1}, 1);
  SimulatedFabric::Manager& manager = fabric.add();
  std::list<Party> parties(1);
  parties.front().call =
      manager.board.dial(parties.front(), fabric.add().at(2), manager.offer(IBV_QPT_RC), {});
  unsigned choice = 0;
  const auto listener =
      manager.board.listen(1, [&](std::unique_ptr<Call> call, const Offer& theirs, Bytes text) {
        require(theirs.names_queue_pair() && text.size() <= kOldestRoom, "a request is whole");
        if (choice % 4 == 0) call->reject(text);
        if (choice % 4 < 2) return;
        Party& party = parties.emplace_back();
        party.call = std::move(call);
        if (choice % 4 == 2)
          party.call->accept(party, manager.offer(static_cast<ibv_qp_type>(theirs.from.type)), text);
      });

  for (std::span rest(data, size); rest.size() >= 2;) {
    const std::span datagram = rest.subspan(2, std::min<std::size_t>(rest[0], rest.size() - 2));
    choice = rest[1];
    manager.board.receive(std::as_bytes(datagram));
    fabric.run(std::chrono::seconds(choice / 4));
    rest = rest.subspan(2 + datagram.size());
  }
  for (const Party& party : parties)
    require(party.news.size() < 2 || party.news == "CD",
            "a call connects at most once, and ends at most once");
  parties.clear();
  fabric.run();
  require(manager.board.calls_remembered() == 0 && manager.board.flushed(), "every call is forgotten");
  return 0;
}
