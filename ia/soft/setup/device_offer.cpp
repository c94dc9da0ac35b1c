#include "ia/soft/setup/device_offer.h"

#include "ia/soft/setup/handshake.h"

namespace redat::ia::soft {
namespace {

using state::Obstacle;

bool offers_device(const wire::Greeting& greeting) { return (greeting.flags & wire::kOffersDevice) != 0; }

// Only redat-auto gives a reason.
Obstacle obstacle_in(const wire::Greeting& greeting) {
  return greeting.obstacle != 0 ? static_cast<Obstacle>(greeting.obstacle) : Obstacle::switched_off;
}

}  // namespace

void DeviceOffer::request(Multipath multipath, wire::Greeting& request) {
  const bool has_paths = multipath != Multipath::unasked || host_.options.multipath == true;
  propose(has_paths ? Obstacle::multipath : host_.obstacle, false);
  describe(request);
}

void DeviceOffer::on_accepted(const wire::Greeting& accept, Clock::time_point deadline, Verdict verdict) {
  if (verdict_) return;  // a peer's second accept
  private_data_.assign(data_of(accept).begin(), data_of(accept).end());
  verdict_ = std::move(verdict);
  join(accept) ? candidate_.trial->probe(deadline) : verdict_(false, private_data_);
}

void DeviceOffer::accept(const wire::Greeting& request, wire::Greeting& accept, Verdict verdict) {
  verdict_ = std::move(verdict);
  if (offers_device(request) || host_.obstacle != Obstacle::none) {
    propose(host_.obstacle, true);
    join(request);
  } else {
    give_up(obstacle_in(request), true);
  }
  describe(accept);
}

bool DeviceOffer::confirm() {
  if (!candidate_.link) return false;
  candidate_.trial->confirm();
  return true;
}

void DeviceOffer::on_declined() {
  if (candidate_.link) give_up(Obstacle::unreachable, true);
}

void DeviceOffer::propose(Obstacle known, bool accepting) {
  ends_.detour.missed_shm = ends_.remote.same_host(ends_.local) ? 1 : 0;
  if (known == Obstacle::none)
    candidate_ = host_.keys.offload()->propose(*this, work_, host_.keys, accepting);
  if (!candidate_.link) give_up(known != Obstacle::none ? known : candidate_.obstacle, false);
}

bool DeviceOffer::join(const wire::Greeting& theirs) {
  if (!candidate_.link) return false;
  if (!offers_device(theirs)) {
    give_up(obstacle_in(theirs), true);
  } else if (!candidate_.trial->join(theirs.queue_pair)) {
    give_up(Obstacle::unreachable, false);
  }
  return candidate_.link != nullptr;
}

void DeviceOffer::describe(wire::Greeting& own) const {
  own.obstacle = static_cast<std::uint8_t>(ends_.detour.obstacle);
  if (!candidate_.link) return;
  own.flags |= wire::kOffersDevice;
  own.queue_pair = candidate_.trial->offer();
}

void DeviceOffer::give_up(Obstacle obstacle, bool at_peer) {
  ends_.detour.obstacle = obstacle;
  ends_.detour.at_peer = at_peer ? 1 : 0;
  withdraw();
}

void DeviceOffer::withdraw() noexcept {
  if (!candidate_.link) return;
  candidate_.link->close();
  host_.engine.retire(std::move(candidate_.link));
}

std::unique_ptr<Link> DeviceOffer::release(LinkOwner& owner, Stream stream) {
  candidate_.trial->adopt(owner, std::move(stream), ends_);
  return std::move(candidate_.link);
}

void DeviceOffer::on_established(Bytes /*private_data*/) { verdict_(true, private_data_); }

void DeviceOffer::on_ended(const Ending& /*ending*/) {
  give_up(Obstacle::unreachable, false);
  if (verdict_) verdict_(false, private_data_);
}

}  // namespace redat::ia::soft
