#include "dapl/runtime/balance.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "dapl/objects/endpoint.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/scope_exit.h"
#include "ia/os/log.h"

namespace redat::dapl {
namespace {

struct Group {
  std::unordered_set<Evd*> evds;
  std::unordered_set<Endpoint*> endpoints;
};

Group group_of(Evd& first) {
  Group group;
  for (std::vector<Evd*> reached{&first}; !reached.empty();) {
    Evd* const evd = reached.back();
    reached.pop_back();
    if (evd == nullptr || !group.evds.insert(evd).second) continue;
    evd->members.for_each([&](const Evd::Member& member) {
      if (group.endpoints.insert(&member.endpoint).second)
        std::ranges::copy(member.endpoint.dto_evds(), back_inserter(reached));
    });
  }
  return group;
}

// The EVDs go first, because an endpoint that cannot follow ends its connection.
void move(const Group& group, Shard& shard) {
  for (Evd* const evd : group.evds) evd->move_to(shard);
  for (Endpoint* const endpoint : group.endpoints) endpoint->follow_evds();
}

// The EVD to charge contention on `object` to: itself, or an endpoint's DTO EVD. Null if that is in another
// shard, or there is none.
Evd* evd_of(Object& object) {
  if (object.type() != Endpoint::kType)
    return object.type() == Evd::kType ? static_cast<Evd*>(&object) : nullptr;
  const auto [receive, request] = static_cast<Endpoint&>(object).dto_evds();
  Evd* const evd = request != nullptr ? request : receive;
  return evd != nullptr && &evd->shard() == &object.shard() ? evd : nullptr;
}

// Returns false if it had to add a shard. That shard is not locked yet, so the caller tries again.
bool try_to_move(DAT_HANDLE handle) {
  static constinit thread_local char this_thread;
  const Locked<Object> object(handle, {}, DAT_INVALID_HANDLE1);
  Ia& ia = object.ia();
  // An attempt holds every lock, for a time that grows with the group. So the next must wait 20 times as long
  // as this one took.
  const ScopeExit pause(
      [&ia, start = ia::Clock::now()] { ia.next_move = start + 20 * (ia::Clock::now() - start); });
  Evd* const evd = evd_of(*object);
  const Group group = evd != nullptr ? group_of(*evd) : Group();
  if (group.endpoints.empty() || group.endpoints.size() >= object->shard().endpoints ||
      !std::ranges::all_of(group.evds, &Evd::movable) ||
      !std::ranges::all_of(group.endpoints, &Endpoint::movable))
    return true;

  // Prefer the shard that this thread was given before, and otherwise the one with the fewest endpoints.
  Shard* best = nullptr;
  std::size_t least = SIZE_MAX;
  for (Shard& shard : ia.shards().locked().subspan(1)) {
    if (&shard == &object->shard()) continue;
    const std::size_t rivals = shard.thread == &this_thread ? 0 : shard.endpoints;
    if (rivals > least || (rivals == least && best->thread == &this_thread)) continue;
    best = &shard;
    least = rivals;
  }
  if (least > 0 && !ia.shards().full()) {
    ia.add_shard();
    return false;
  }
  ia::log(ia::Level::debug, group.endpoints.size(), " endpoints move to shard ", best - &ia.shards().main());
  best->thread = &this_thread;
  move(group, *best);
  return true;
}

}  // namespace

// Asks for a move after 16 contentions, then after 32, 64 and so on. Threads that share these endpoints would
// contend on any shard.
bool note_contention(Object& object) {
  constexpr std::uint32_t kFirst = 16;
  Evd* const evd = evd_of(object);
  Ia& ia = object.ia();
  if (evd == nullptr || !evd->movable() || !ia.capabilities().movable_links ||
      ia::Clock::now() < ia.next_move)
    return false;
  const std::uint32_t times = ++evd->contentions;
  return times >= kFirst && std::has_single_bit(times) && ia.sharding.allowed();
}

void move_away_from_rivals(DAT_HANDLE handle) {
  const ia::Uncancellable held;
  try {
    while (!try_to_move(handle)) continue;
  } catch (const std::exception& error) {
    ia::log(ia::Level::info, "threads go on sharing a lock: ", error.what());
  }
}

void move_to_main_shard(Evd* evd) {
  if (evd == nullptr || &evd->shard() == &evd->ia().shards().main()) return;
  const Group group = group_of(*evd);
  for (Evd* const member : group.evds) member->contentions = 0;
  move(group, evd->ia().shards().main());
}

}  // namespace redat::dapl
