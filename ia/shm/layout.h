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
constexpr std::size_t kExportedKeys = 16;

template <typename T>
using Shared = std::atomic<T>;
constexpr auto relaxed = std::memory_order_relaxed;

// A key that the peer may use without a frame. The other fields change only while the key is 0.
struct alignas(kLine) ExportedKey {
  Shared<std::uint32_t> key;
  Shared<std::uint32_t> rights;
  Shared<std::uint64_t> origin, address, length;
  Shared<std::uint64_t> device, inode, offset;
};

// Part of a rendezvous payload, which the receiver invites the sender to write while it reads the rest.
struct SplitCopy {
  // The sender moves it from offered to taken, and from there to written or none. The receiver makes every
  // other change, and touches the fields below only while it is not taken, except to spoil `target`.
  enum State : std::uint32_t { kNone, kOffered, kTaken, kWritten };
  Shared<std::uint32_t> state;
  iovec source;
  std::array<iovec, 2> target;  // the sentinel, then the buffer
};

// What one side tells the other.
struct Side {
  // Read by the peer after every frame, so they change rarely.
  alignas(kApart) Shared<std::uint32_t> awake;  // no doorbell is needed; the peer sets it when it rings
  Shared<std::uint32_t> peer_wants_room;        // set by the peer
  Shared<std::uint32_t> refuses_cma;
  Shared<std::uint32_t> closed;  // 1 + the status of the bye
  Shared<std::int32_t> process;  // its pid in its own namespace, in which `copier` counts too
  Shared<std::uint32_t>
      counting;  // it will look at the peer's `accessed` soon; the peer sets it when it rings
  Shared<std::uint64_t> sentinel;

  // Of a payload that this side is sending.
  alignas(kApart) SplitCopy split;

  // Written for every frame, so the peer reads them rarely.
  alignas(kApart) Shared<std::uint64_t> consumed;  // the position in the incoming ring
  Shared<std::uint32_t> placed;

  // The direct access that this side is making. The peer clears the first address to call it off.
  alignas(kApart) Shared<std::uint32_t> key_in_use;
  Shared<std::int32_t> copier;  // the thread that makes it, or that has taken half of a split copy
  std::array<iovec, 3> vector;  // the peer's sentinel, the body and the tail
  std::array<Shared<std::uint64_t>, 2> accessed;  // bytes written, and read, by all of them

  alignas(kApart) std::array<ExportedKey, kExportedKeys> exported_keys;
};

// A ring holds records that start on a line: a stamp, then one frame. The stamp is `salt` plus the record's
// position, counted from the connection's start, so nothing left from an earlier lap can pass for it. One
// more than that says that the next record is at the start of the ring.
struct Layout {
  alignas(4096) std::array<Side, 2> sides;  // the passive side, then the active one
  Shared<std::uint64_t> salt;
  alignas(4096) std::array<std::array<std::byte, kRingSize>, 2> rings;  // by the side that writes it
};
static_assert(sizeof(Side) == 1536 && offsetof(Side, vector) == 392);
static_assert(sizeof(Layout) == 4096 + 2 * kRingSize);

}  // namespace redat::ia::shm
