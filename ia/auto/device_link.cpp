// A verbs connection whose queue pairs were exchanged over a software connection's stream.
#include "ia/auto/device_link.h"

#include <bit>

#include "ia/os/random.h"
#include "ia/os/survive.h"
#include "ia/soft/memory/memory_keys.h"
#include "ia/verbs/stock/link.h"

namespace redat::ia::automatic {
namespace {

using namespace verbs;
using state::Obstacle;

constexpr std::chrono::seconds kLongestProbe{2};

struct Offer {
  stock::Offer queue_pair;
  // Random, since on another subnet the peer's LID and number may be those of a stranger's queue pair.
  stock::BigEndian<std::uint32_t> first_packet;
  std::array<std::uint8_t, 6> reserved{};
};

class DeviceLink final : public stock::HandMovedLink, public soft::Trial {
 public:
  DeviceLink(Port& port, LinkOwner& owner, WorkOwner& work, soft::MemoryKeys& keys, bool accepting)
      : HandMovedLink(port.device, port.routes, owner, work, accepting ? State::accepting : State::dialing),
        dead_ends_(port.dead_ends),
        keys_(keys),
        watch_(port.device.engine()),
        patience_(port.device.engine()) {
    port.device.rely_on_standby();
  }
  ~DeviceLink() override { leave_zone(); }

  // Here an RMR's bind registers its range anew, so that the key serves on every transport.
  std::uint32_t bind(Window& window, const Binding& binding) override {
    return keys_.bind(window, binding, 0);
  }

  wire::QueuePair offer() const override {
    return std::bit_cast<wire::QueuePair>(Offer{own_offer(), first_packet_});
  }

  Obstacle join(const wire::QueuePair& bytes) override {
    const auto theirs = std::bit_cast<Offer>(bytes);
    peer_ = theirs.queue_pair.from;
    if (!theirs.queue_pair.names_queue_pair() || dead_ends_.has(peer_)) return Obstacle::unreachable;
    zone_ = DeviceZone::of(*work().zone);
    ++zone_->links;
    if (zone_->ranges_left_out > 0) return Obstacle::unregistered_memory;  // since the offer
    if (move_to_peer(theirs.queue_pair, first_packet_, theirs.first_packet) == 0) return Obstacle::none;
    dead_ends_.add(peer_);
    return Obstacle::unreachable;
  }

  // Half of a short timeout is left for TCP.
  void probe(Clock::time_point deadline) override {
    const Clock::duration wait = std::min<Clock::duration>(kLongestProbe, (deadline - Clock::now()) / 2);
    patience_.start(wait, [this, wait] {
      if (wait == kLongestProbe) survive([this] { dead_ends_.add(peer_); });
      end({EndReason::unreachable, ETIMEDOUT, {}});
    });
    if (const int error = post_probe()) end_soon(failed_call(error, "post a probe"));
  }

  void confirm() override { establish({}); }

  void adopt(LinkOwner& owner, soft::Stream stream, const LinkInfo& ends) override {
    patience_.cancel();
    hand_to(owner, ends);
    stream_ = std::move(stream);
    try {
      watch_.start(stream_.fd(), EPOLLIN, [this](std::uint32_t) { return hear(); });
    } catch (const std::exception& error) {
      end_soon(ending_of(EndReason::failed, 0, error.what()));
    }
  }

 private:
  bool hear() {
    std::byte word = wire::kOnDevice;  // the requester's kOnDevice is still unread if its data came first
    soft::Stream::Result result{1, 0};
    while (result.bytes == 1 && word == wire::kOnDevice) result = stream_.receive(std::span(&word, 1));
    if (result.would_block()) return false;
    watch_.stop();
    if (result.bytes == 1) {
      end_without_peer(stock::peer_left());
    } else {
      end_without_peer(
          {EndReason::failed, result.error, "the peer's process ended, or its host has vanished"});
    }
    return true;
  }

  void on_early_data() override {}

  void hang_up() noexcept override {
    patience_.cancel();
    watch_.stop();
    if (stream_) {
      survive([this] { stream_.send_message(Bytes(&wire::kLeaving, 1)); });
      stream_.discard_input();  // or the close would be a reset
      stream_.end_output();     // a child between fork and exec would keep the socket open
    }
    stream_.close();
    leave_zone();
  }

  void leave_zone() noexcept {
    if (zone_ != nullptr) --std::exchange(zone_, nullptr)->links;
  }

  DeadEnds& dead_ends_;
  soft::MemoryKeys& keys_;
  DeviceZone* zone_ = nullptr;  // while it counts among that zone's links
  std::uint32_t first_packet_ = random_bits() & 0xffffff;
  stock::Record peer_;
  soft::Stream stream_;
  Watch watch_;
  Timer patience_;
};

}  // namespace

soft::Candidate make_candidate(Port& port, LinkOwner& owner, WorkOwner& work, soft::MemoryKeys& keys,
                               bool accepting) {
  auto link = std::make_unique<DeviceLink>(port, owner, work, keys, accepting);
  soft::Trial* const trial = link.get();
  return {std::move(link), trial};
}

}  // namespace redat::ia::automatic
