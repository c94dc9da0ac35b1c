#include "cm/connection.h"

#include <algorithm>

#include "cm/service_point.h"
#include "ia/os/cancellation.h"
#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/os/survive.h"

namespace redat::cm {
namespace {

std::string_view stage_of(State state) {
  switch (state) {
    case State::active:
      return "connect";
    case State::completing:
      return "accept";
    case State::disconnecting:
      return "disconnect";
    default:
      return "connected";
  }
}

std::string_view default_reason(Cause cause) {
  if (cause == Cause::free) return "the application freed the endpoint";
  if (cause == Cause::disconnect_abruptly) return "the application disconnected abruptly";
  return "the application disconnected";
}

}  // namespace

Connection::Connection(const Context& context, ConnectionOwner& owner, bool datagram)
    : context_(context),
      owner_(owner),
      published_(context.publisher, datagram),
      local_(context.adapter.address()) {}

Connection::~Connection() { close_link(); }

void Connection::require(Cause call) const {
  if (step(state_, call).action == Action::invalid) refuse(name(call));
}

void Connection::refuse(std::string_view call) const {
  ia::fail(DAT_INVALID_STATE, info(state_).refusal,
           "an endpoint that is " + std::string(info(state_).name) + " does not allow " + std::string(call));
}

void Connection::connect(const Destination& remote, DAT_TIMEOUT timeout, ia::Bytes private_data) {
  require(Cause::connect);
  attempt_ = std::make_unique<Attempt>(
      context_.engine, timeout, private_data,
      [this, remote](ia::Bytes data) {
        adopt(context_.adapter.connect(*this, owner_, remote.address, data, remote.multipath));
      },
      [this] { return link_ ? link_->unreached() : nullptr; },
      [this](Cause cause, const ia::Ending& ending) { apply(cause, ending); });
  remote_ = remote;
  show_ends(link_->info());
  apply(Cause::connect);
}

void Connection::accept(PendingRequest& request, ia::Bytes private_data) {
  require(Cause::accept);
  if (request.open()) adopt(request.transport().accept(*this, owner_, private_data));
  remote_ = {request.ends().remote, request.ends().remote.port()};
  show_ends(request.ends());
  apply(Cause::accept);
  if (!link_)
    apply(Cause::failed, ia::ending_of(ia::EndReason::failed, 0, "an operator had rejected the request"));
}

void Connection::adopt(std::unique_ptr<ia::Link> link) {
  link_ = std::move(link);
  closing_ = false;
}

void Connection::show_ends(const ia::LinkInfo& ends) {
  local_ = ends.local;
  if (remote_.address.is_wildcard()) remote_.address = ends.remote;  // a LID alone leaves the GID open
  published_.set_local(local_.get());
  published_.set_remote(remote_.address.get(), remote_.qualifier);
  published_.set_transport(ends.transport);
  published_.set_qp_number(ends.queue_pair);
  published_.set_peer(ends.peer);
  published_.set_detour(ends.detour);
  published_.set_flag(state::kEncrypted, ends.encrypted);
  // A device does not say when a message waits for a receive.
  if (ends.queue_pair != 0) published_.set_flag(state::kTellsStarving, false);
}

void Connection::on_established(ia::Bytes private_data) {
  attempt_.reset();
  const ia::LinkInfo ends = link_->info();
  show_ends(ends);
  if (ia::log_level >= ia::Level::debug) {
    ia::survive([&] {
      const std::string reason = state::explain(ends.detour);
      ia::log(ia::Level::debug, "endpoint ", published_.id(), " uses ", ends.transport,
              reason.empty() ? "" : ", ", reason);
    });
  }
  apply(Cause::established, {.reason = {}, .private_data = private_data});
}

void Connection::on_ended(const ia::Ending& ending) {
  if (closing_) return;
  if (attempt_ && attempt_->schedule_retry(ending)) return close_link();
  apply(cause_of(ending.why), ending);
}

void Connection::on_replaced(std::unique_ptr<ia::Link> link) {
  close_link();
  adopt(std::move(link));
  show_ends(link_->info());
}

void Connection::on_network(const ia::NetworkReport& report) noexcept {
  published_.set_network(report.retransmissions, report.unanswered_for);
  if (!paths_) {
    const ia::EnsureLocked shared_state(context_.lock);
    paths_.emplace(context_.publisher, published_.id());
  }
  std::array<state::PathRecord, state::kMostPaths> records{};
  const std::size_t count = std::min(report.paths.size(), records.size());
  std::ranges::transform(report.paths.first(count), records.begin(), [](const ia::Path& path) {
    return state::PathRecord{state::make_address(path.local.get()), state::make_address(path.remote.get()),
                             path.bytes_sent, path.bytes_received, path.answers};
  });
  paths_->set(std::span(records).first(count), report.delivery);
}

void Connection::apply(Cause cause, const ia::Ending& ending) {
  const Step next = step(state_, cause);
  if (next.action == Action::invalid || (postponed_ && cause != Cause::free)) return;
  const ia::Uncancellable held;
  const ia::EnsureLocked shared_state(context_.lock);
  // An empty assign() keeps the old bytes, so the ESTABLISHED event's private data stays readable after the
  // connection has ended. This is the only step here that can throw, so it comes first.
  peer_data_.assign(ending.private_data);
  const ia::Bytes data = peer_data_.bytes();
  if (must_postpone(next.action)) {
    postponed_.emplace(cause, ia::ending_of(ending.why, ending.status, ending.reason, data));
    return;
  }
  const State from = std::exchange(state_, next.next);
  if (from != state_) {
    ia::log(ia::Level::debug, "endpoint ", published_.id(), ": ", info(from).name, " -> ", info(state_).name,
            " (", name(cause), ")");
    published_.transition(info(from).dat, info(state_).dat, name(cause));
  }

  if (next.action == Action::drain) {
    if (owner_.requests.empty()) return apply(Cause::drained);
    return link_->drain();
  }
  if (next.action == Action::none) return;

  if (next.action != Action::announce) {
    record_end(from, cause, next.event, ending);
    close_link();
    attempt_.reset();
    if (next.action == Action::abandon) return;
    owner_.flush_queues();
  }
  owner_.on_connection_event(next.event, data);
}

void Connection::move_to(ia::Engine& engine) {
  engine_ = &engine;
  if (link_ && !link_->move_to(engine)) apply(Cause::failed, ia::out_of_memory());
}

bool Connection::must_postpone(Action action) {
  if (action != Action::finish && action != Action::announce) return false;
  if (owner_.reach_evds()) return action == Action::finish && !quiesce();
  attempt_.reset();
  action == Action::finish ? close_link() : link_->suspend();
  return true;
}

bool Connection::resume() {
  const auto postponed = std::exchange(postponed_, {});
  if (!postponed) return true;
  apply(postponed->first, postponed->second);
  // Resumes the suspended link, even if the endpoint did not move because its EVDs came to the main shard.
  if (postponed->first == Cause::established) move_to(*engine_);
  return !postponed_;
}

void Connection::record_end(State from, Cause cause, DAT_EVENT_NUMBER event, const ia::Ending& ending) {
  const std::string_view reason = ending.reason.empty() ? default_reason(cause) : ending.reason;
  const bool orderly = event == DAT_CONNECTION_EVENT_DISCONNECTED;
  const ia::Level level = orderly ? ia::Level::info : ia::Level::warning;
  ia::log(level, "endpoint ", published_.id(), " to ", remote_.address, " ended: ", reason);
  paths_.reset();
  published_.closed(event, stage_of(from), ending.status, reason);
}

void Connection::close_link() noexcept {
  if (!link_ || std::exchange(closing_, true)) return;
  link_->close();
  engine_->retire(std::move(link_));
}

}  // namespace redat::cm
