// What the protocol needs of whatever carries its frames, in order and without loss.
#pragma once

#include <concepts>

#include "ia/emulation/keys.h"
#include "ia/emulation/placement.h"
#include "ia/emulation/wire.h"
#include "ia/link.h"

namespace redat::ia::emulation {

struct MediumLimits {
  std::uint32_t payload;                 // of a frame that we send
  std::uint32_t accepted_payload;        // and of one that we receive
  std::uint32_t rendezvous_payload = 0;  // the same two, where the payload stays in its sender
  std::uint32_t accepted_rendezvous_payload = 0;
  // How many requests or bytes may await an acknowledgement that rides on traffic.
  std::uint32_t ack_every;
  std::uint32_t ack_bytes;
};

template <typename M>
concept Medium = requires(M& medium, const wire::Head& head, Cursor& payload, Sink& sink,
                          std::uint32_t size) {
  { M::kLimits } -> std::convertible_to<MediumLimits>;

  // Queues a whole frame, or has no room and returns false. push() sends what was queued, unless the medium
  // chooses to hold it back for more.
  { medium.put(head, payload, size) } -> std::same_as<bool>;
  medium.push();
  // The same for a frame that the caller writes: room for it or null, and then the put and the push in one.
  { medium.reserve(size) } -> std::same_as<std::byte*>;
  medium.commit();
  medium.expect_more();  // a hint
  { medium.holds_output() } -> std::same_as<bool>;

  // The next input bytes: at least `size` of them, or none.
  { medium.window(size) } -> std::same_as<Bytes>;
  medium.consume(size);
  medium.consume_frame(size, head.frame);  // the last bytes of a frame
  // Places up to `size` bytes without a copy, and returns how many; 0 sends them through window().
  { medium.receive_into(sink, size) } -> std::same_as<std::uint32_t>;

  // As Source has them, and Engine::polling.
  medium.schedule();
  medium.defer();
  { medium.callers_poll() } -> std::same_as<bool>;
};

// One whose ends can also reach into each other's memory.
template <typename M>
concept SharedMemoryMedium = requires(M& medium, const Work& work, const Grant& grant, Sink& sink,
                                      std::uint32_t n) {
  medium.on_granted(grant);
  medium.on_placed(n);
  // Whether the peer is to fetch this request's payload, part of which lies in the region, by itself.
  { medium.offers_rendezvous(work, DAT_LMR_CONTEXT{}) } -> std::same_as<bool>;
  // After `pending`, no frame is taken until Protocol::end_rendezvous.
  { medium.fetch(sink, std::uint64_t{}, n) } -> std::same_as<Fetch>;
};

}  // namespace redat::ia::emulation
