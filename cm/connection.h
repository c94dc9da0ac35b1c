#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cm/attempt.h"
#include "cm/context.h"
#include "cm/private_data.h"
#include "cm/state_table.h"

namespace redat::cm {

class PendingRequest;

// The endpoint, as its connection sees it.
class ConnectionOwner : public ia::WorkOwner {
 public:
  // The private data stays valid until the next connection.
  virtual void on_connection_event(DAT_EVENT_NUMBER event, ia::Bytes private_data) = 0;
  virtual void flush_queues() = 0;
  // Whether this thread holds the lock of the endpoint's EVDs, which during a handshake may be in another
  // shard. After a false, the owner arranges a later call of resume().
  virtual bool reach_evds() = 0;

 protected:
  ~ConnectionOwner() = default;
};

// Runs the state table for one endpoint, and owns its link. A call that throws has changed nothing.
class Connection final : private ia::LinkOwner {
 public:
  Connection(const Context& context, ConnectionOwner& owner, bool datagram);
  ~Connection();

  State state() const { return state_; }
  ia::Link* link() const { return link_.get(); }
  state::EndpointSlot& published() { return published_; }
  const ia::Address& local() const { return local_; }
  const Destination& remote() const { return remote_; }

  // Throws DAT_INVALID_STATE if the table has no row for the call.
  void require(Cause call) const;
  [[noreturn]] void refuse(std::string_view call) const;

  void connect(const Destination& remote, DAT_TIMEOUT timeout, ia::Bytes private_data);
  void accept(PendingRequest& request, ia::Bytes private_data);
  // Takes the state table's step for `cause`. Two kinds of step are postponed as a whole (state, flush and
  // event) until resume(). An end gives buffers back to the application, so it waits while a peer or the
  // device may still touch them. A handshake's outcome waits until reach_evds() is true.
  void apply(Cause cause, const ia::Ending& ending = {});
  // Publishes the link's addresses and transport, for datctl.
  void show_ends(const ia::LinkInfo& ends);

  // Not during a handshake. The connection breaks if its link cannot follow.
  void move_to(ia::Engine& engine);

  // Applies the postponed step, if any. False if it had to be postponed again.
  bool resume();
  // Call until it returns true, before destroying the endpoint; see ia::Link::quiesce.
  bool quiesce() noexcept { return !link_ || link_->quiesce(); }

  void on_requests_done() {
    if (state_ == State::disconnecting && !closing_) apply(Cause::drained);
  }

 private:
  void on_established(ia::Bytes private_data) override;
  void on_ended(const ia::Ending& ending) override;
  ia::Clock::time_point deadline() const override {
    return attempt_ ? attempt_->deadline() : LinkOwner::deadline();
  }
  void on_replaced(std::unique_ptr<ia::Link> link) override;
  void on_quiet() override { resume(); }
  void on_network(const ia::NetworkReport& report) noexcept override;
  void on_detour(const state::Detour& detour) noexcept override { published_.set_detour(detour); }

  void adopt(std::unique_ptr<ia::Link> link);
  void close_link() noexcept;
  bool must_postpone(Action action);
  void record_end(State from, Cause cause, DAT_EVENT_NUMBER event, const ia::Ending& ending);

  State state_ = State::unconnected;
  bool closing_ = false;
  std::unique_ptr<ia::Link> link_;
  const Context& context_;
  ia::Engine* engine_ = &context_.engine;
  ConnectionOwner& owner_;
  state::EndpointSlot published_;
  std::optional<state::PathsSlot> paths_;
  std::unique_ptr<Attempt> attempt_;
  std::optional<std::pair<Cause, ia::Ending>> postponed_;
  ia::Address local_;
  Destination remote_;
  PrivateData peer_data_;
};

}  // namespace redat::cm
