// The seam between a stock manager, which carries messages, and the queue pairs that they are about.
#pragma once

#include "ia/verbs/stock/message.h"

namespace redat::ia::verbs::stock {

// Its functions are never called from inside a function of the Call. They may destroy the Call, and the
// private data stays valid even then.
class CallOwner {
 public:
  // The owner confirms the call, or destroys it.
  virtual void on_reply(const Offer& theirs, Bytes private_data) = 0;
  // The requester has confirmed.
  virtual void on_ready() = 0;
  virtual void on_ended(const Ending& ending) = 0;

 protected:
  ~CallOwner() = default;
};

// One request and all that follows from it. Destroying it refuses, abandons or disconnects, as is due.
class Call {
 public:
  virtual ~Call() = default;

  // As Link's.
  virtual const char* unreached() const { return nullptr; }
  virtual void confirm() noexcept = 0;

  // If it throws, nothing has changed.
  virtual void accept(CallOwner& owner, const Offer& own, Bytes private_data) = 0;
  virtual void reject(Bytes private_data) = 0;
  // The requester's data has come, so it has had the reply.
  virtual void on_early_data() noexcept = 0;

  Address local;
  Address remote;
};

inline Ending rejected_by(const Address& remote, Bytes private_data) {
  return {EndReason::rejected, 0, "the application at " + remote.text() + " rejected the request",
          private_data};
}

inline Ending unfit_reply() {
  return {EndReason::refused, EPROTO, "the peer's reply names no queue pair of the right type"};
}

}  // namespace redat::ia::verbs::stock
