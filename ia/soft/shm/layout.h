// The memory that the two ends of a shm connection share. wire::kVersion covers it, and docs/wire-formats.md
// describes it. All zeros is its initial state. The peer can write any of it at any time.
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace redat::ia::shm {

constexpr std::size_t kLine = 64;
// Processors fetch lines in pairs, so what two cores write is kept this far apart.
constexpr std::size_t kApart = 2 * kLine;
constexpr std::size_t kRingSize = 256 << 10;
constexpr std::uint32_t kLargestPayload = 32 << 10;  // of a record
// A record that starts in the ring may end here.
constexpr std::size_t kOverhang = kLargestPayload + 4096;
constexpr std::size_t kExportedKeys = 16;

template <typename T>
using Shared = std::atomic<T>;
constexpr auto relaxed = std::memory_order_relaxed;

// A key that the peer may use without a frame. The other fields change only while the key is 0.
struct alignas(kLine) ExportedKey {
  Shared<std::uint32_t> key;
  Shared<std::uint32_t> rights;
  Shared<std::uint64_t> origin, address, length;
};

// Whether a side needs its doorbell for the next record.
enum Awake : std::uint32_t {
  kAsleep,   // ring it, and send RDMA as frames too: its callers may be polling its other connections
  kPassive,  // ring it; its application makes no calls, so the peer should copy RDMA directly
  kRung,     // the doorbell has been rung already; the peer sets this
  kPolling,  // no doorbell is needed, and the writer need not even fence
};

// What one side tells the other.
struct Side {
  // Read by the peer after every frame, so they change rarely.
  alignas(kApart) Shared<std::uint32_t> awake;
  Shared<std::uint32_t> peer_wants_room;  // set by the peer
  Shared<std::uint32_t> refuses_cma;
  Shared<std::uint32_t> closed;  // 1 + the status of the bye
  Shared<std::int32_t> process;  // its pid in its own namespace, in which `copier` counts too
  Shared<std::uint64_t> sentinel;

  // Written in every turn, so the peer reads them rarely.
  alignas(kApart) Shared<std::uint64_t> consumed;  // the position in the incoming ring
  Shared<std::uint32_t> placed;

  // The cross-memory copy that this side is making. The peer nulls vector[0].iov_base to call it off.
  alignas(kApart) Shared<std::uint32_t> key_in_use;
  Shared<std::int32_t> copier;  // the thread that makes it
  union {
    std::array<iovec, 3> vector;     // the peer's sentinel, the body and the tail
    std::array<std::byte, 48> room;  // keeps what follows in its place in a 32-bit process
  };
  std::array<Shared<std::uint64_t>, 2> accessed;  // bytes written, and read, by all such copies

  alignas(kApart) std::array<ExportedKey, kExportedKeys> exported_keys;
};

// ring.h describes the records in the rings.
struct Layout {
  alignas(4096) std::array<Side, 2> sides;  // the passive side, then the active one
  Shared<std::uint64_t> salt;
  alignas(
      4096) std::array<std::array<std::byte, kRingSize + kOverhang>, 2> rings;  // by the side that writes it
};
static_assert(offsetof(Side, sentinel) == 24 && offsetof(Side, accessed) == 312);
static_assert(sizeof(Side) == 1408 && sizeof(Layout) == 4096 + 2 * (kRingSize + kOverhang));

}  // namespace redat::ia::shm
