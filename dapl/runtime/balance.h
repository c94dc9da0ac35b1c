// Which shard an EVD or an endpoint lives in. Everything starts in the main shard. An endpoint shares a shard
// with its two DTO EVDs, except during its handshake. So a move takes a whole group: an EVD, its endpoints,
// their other EVDs, and so on.
#pragma once

#include "dapl/objects/evd.h"

namespace redat::dapl {

// Call under the object's lock, after having found that held by another caller. Returns whether this has
// happened often enough to call move_away_from_rivals().
bool note_contention(Object& object);
// With no lock held. Moves the object's group to the shard where the calling thread meets the fewest other
// endpoints.
void move_away_from_rivals(DAT_HANDLE handle);

// With every shard locked. Moves the EVD's group back, before it gets a CNO, an SRQ or an EVD of another
// shard. `evd` may be null.
void move_to_main_shard(Evd* evd);

}  // namespace redat::dapl
