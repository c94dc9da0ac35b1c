#pragma once

#include "ia/verbs/link.h"
#include "ia/verbs/stock/routes.h"

namespace redat::ia::verbs::stock {

// A link whose queue pair is moved by hand, from what the two sides have told each other.
class HandMovedLink : public VerbsLink {
 protected:
  HandMovedLink(Device& device, const Routes& routes, LinkOwner& owner, WorkOwner& work, State state);

  Offer own_offer() const { return routes_.offer(info().queue_pair, IBV_QPT_RC, work().max_reads_in); }
  // Makes the queue pair ready to send. Returns 0 or an errno value.
  int move_to_peer(const Offer& theirs, std::uint32_t own_first_packet = kFirstPacket,
                   std::uint32_t their_first_packet = kFirstPacket);

 private:
  const Routes& routes_;
};

}  // namespace redat::ia::verbs::stock
