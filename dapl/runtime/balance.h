// Which shard an EVD or an endpoint lives in. An endpoint and its two DTO EVDs share one, except during its
// handshake, so they move as a group with all that they are joined to. Everything starts in the main shard.
#pragma once

#include "dapl/objects/evd.h"

namespace redat::dapl {

// Under the object's lock, which the caller found held by another caller. Returns whether that has now
// happened often enough to call move_away_from_rivals().
bool note_contention(Object& object);
// With no lock held. Gives the object's group a shard that the calling thread shares with as few as possible.
void move_away_from_rivals(DAT_HANDLE handle);

// With every shard locked, before something that ties the EVD's group to it. `evd` may be null.
void move_to_main_shard(Evd* evd);

}  // namespace redat::dapl
