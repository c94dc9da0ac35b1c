#include "ia/soft/protocol/framed_link.h"

#include "ia/os/cancellation.h"

namespace redat::ia::soft {

FramedLink::FramedLink(Host& host, LinkOwner& owner, WorkOwner& work, Cost cost, std::size_t budget)
    : SocketLink(host, owner, work),
      Source(host.engine, cost),
      protocol_(*this, host.keys, work),
      timer_(host.engine),
      budget_(budget) {}

void FramedLink::start(Bytes private_data) {
  protocol_.start();
  open();
  owner_.on_established(private_data);
}

void FramedLink::receive_posted() {
  if (!protocol_.is_open()) return SocketLink::receive_posted();
  turn([this] {
    protocol_.receive_posted();
    return respond();
  });
}

void FramedLink::send_request() {
  turn([this] {
    if (!protocol_.is_open()) return false;
    // A bind has taken effect already. Its frame only keeps its completion in order, so with no other request
    // outstanding it needs none.
    if (work_.requests.size() == 1 && work_.requests.back().op == Op::bind) {
      protocol_.complete_unsent();
      return true;
    }
    // With a backlog a turn is due anyway. Transmit now only if no earlier request is waiting, since this
    // post should not pay for those.
    if (!backlogged() || protocol_.unsent() + 1 == work_.requests.tail()) transmit();
    if (protocol_.is_open() && protocol_.unsent() != work_.requests.tail()) work_.requests.copy_inline();
    return true;
  });
}

bool FramedLink::transmit() {
  const std::size_t sent = protocol_.transmit(budget_);
  if (sent == 0 || !protocol_.is_open()) return false;
  if (sent >= budget_) schedule();
  push();
  return true;
}

void FramedLink::flush() {
  if (!protocol_.is_open()) return;
  turn([this] {
    protocol_.acknowledge();
    if (!protocol_.has_output() || !transmit()) push();
    return true;
  });
}

bool FramedLink::move_to(Engine& engine) noexcept {
  move_source_to(engine);
  timer_.move_to(engine);
  return watch_.move_to(engine);
}

void FramedLink::close() noexcept {
  if (stage_ != Stage::open) return;
  stage_ = Stage::closing;
  // Read the acknowledgements that have arrived, so that their requests succeed and are not flushed.
  if (protocol_.is_open() && !in_turn_ && !work_.requests.empty()) poll();
  protocol_.stop();
  if (!in_turn_) end_turn();
}

void FramedLink::end_turn() noexcept {
  if (stage_ == Stage::open) {
    if (const std::optional<Ending> ending = std::exchange(protocol_.ending(), {})) owner_.on_ended(*ending);
  } else if (std::exchange(stage_, Stage::closed) == Stage::closing) {
    const Uncancellable held;
    const EnsureLocked shared_state(host_.lock);
    withdraw();
    timer_.cancel();
    shut(protocol_.bye());
    hang_up();
  }
}

}  // namespace redat::ia::soft
