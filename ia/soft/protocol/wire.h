// The wire format of the software transports, which docs/wire-formats.md describes. Little-endian.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace redat::ia::wire {

static_assert(std::endian::native == std::endian::little, "these structures go on the wire as they are");

constexpr std::uint32_t kMagic = 0x54414472;  // "rDAT"
constexpr std::uint16_t kVersion = 2;

constexpr std::size_t kMostPrivateData = 256;
constexpr std::uint32_t kMostMessage = 1U << 31;
constexpr std::uint32_t kMostReads = 64;  // reads and atomics that await their responses
constexpr std::uint32_t kMostDatagram = 4096;

enum class Kind : std::uint8_t { request = 1, datagram_request, accept, reject, refuse };

// Of a greeting. In a request or an accept: the sender can move this connection to TCP.
constexpr std::uint16_t kMayMove = 1;
// In an accept: it must. The requester connects to `port`, and sends `data` as its private data.
constexpr std::uint16_t kMove = 2;
// In a refusal, which is then sent in clear whatever the two sides' keys.
constexpr std::uint16_t kNeedsKey = 4;
constexpr std::uint16_t kWrongKey = 8;
constexpr std::uint16_t kBusy = 16;  // it has made room for another client, and the requester may call again
constexpr std::uint16_t kMisled = 32;  // the request was meant for another address or port
// In a request or an accept: `queue_pair` may take the connection over.
constexpr std::uint16_t kOffersDevice = 64;

using QueuePair = std::array<std::byte, 40>;  // ia/auto/device_link.cpp has its fields

// Each side sends one. After an accept, the requester sends kReady, and frames follow.
struct Greeting {
  std::uint32_t magic = kMagic;
  std::uint16_t version = kVersion;
  Kind kind{};
  std::uint8_t ip_version = 0;  // this, the port and the host stand in for the peer address of a Unix socket
  std::uint16_t data_size = 0;
  std::uint16_t port = 0;
  std::uint16_t datagram_port = 0;
  std::uint16_t flags = 0;
  std::uint64_t datagram_token = 0;
  std::array<std::byte, 16> host{};
  std::array<std::byte, kMostPrivateData> data{};
  // For the operator. Zero is unknown.
  std::int32_t pid = 0;
  std::uint32_t rank_plus_one = 0;
  // In a request inside TLS: the address and port that its sender dialed. Many listeners share a key, so the
  // key alone would not show that the request was meant for this one.
  std::array<std::byte, 16> dialed_host{};
  std::uint16_t dialed_port = 0;
  std::uint8_t obstacle = 0;  // a state::Obstacle: why there is no offer
  std::array<std::byte, 5> reserved{};
  QueuePair queue_pair{};
};
static_assert(sizeof(Greeting) == 368);

// With a key, a TLS handshake comes first, and everything else is inside its records. Its first byte:
constexpr std::byte kTlsStart{22};

constexpr std::byte kReady{'R'};
// Replaces kReady if both sides set kMayMove, and the requester could not map the shared memory.
constexpr std::byte kAskToMove{'M'};
// Replaces kReady if both sides set kOffersDevice, and the devices reach each other. They carry the
// connection from then on.
constexpr std::byte kOnDevice{'V'};
// The only byte that may follow kOnDevice, from either side: an orderly disconnect.
constexpr std::byte kLeaving{'L'};

enum class Type : std::uint8_t {
  // Requests, which are counted in order. The first two have no Target.
  send = 1,
  nothing,  // holds the place of a request that is local to its sender
  send_invalidate,
  write,
  write_immediate,
  read,
  fetch_add,
  compare_swap,
  // The rest have no Target.
  more,      // the next part of a request's payload
  response,  // the next part of the answer to the oldest read or atomic
  ack,
  bye,  // `length` is its status
};

constexpr std::uint8_t kAckSoon = 1;  // the sender is waiting for this request to complete
constexpr std::uint8_t kSolicited = 2;
constexpr std::uint8_t kAckNow = 4;  // the sender can send no more until it hears

// A bye's status is 0 for an orderly end, the DAT status of the first request that was not placed, or this
// for any other failure.
constexpr std::uint16_t kBroken = 0xffff;

// Requests may go ahead of the receives that a peer has announced by this much, which the peer holds if it
// must. Each counts for its payload and kHeldCost.
constexpr std::uint32_t kMostHeld = 64 << 10;
constexpr std::uint32_t kHeldCost = 64;
// A frame announces at most this many unused receives, so that the 16-bit count can wrap safely.
constexpr std::uint32_t kMostAnnounced = 1 << 14;

struct Frame {
  Type type;
  std::uint8_t flags;
  std::uint16_t receives;  // how many the sender has posted on this connection, modulo 2^16
  std::uint32_t size;      // of the payload in this frame
  std::uint32_t placed;    // how many of the receiver's requests the sender has carried out, modulo 2^32
  std::uint32_t length;    // of the whole request
};

struct Target {
  std::uint64_t address;
  std::uint32_t key;
  std::uint32_t immediate;
};

struct Operands {
  std::uint64_t first;   // the addend, or the expected value
  std::uint64_t second;  // the new value
};

// A frame starts with as much of this as head_size() says.
struct Head {
  Frame frame;
  Target target;
  Operands operands;
};
static_assert(sizeof(Frame) == 16 && sizeof(Head) == 48);

constexpr std::size_t head_size(const Frame& frame) {
  if (frame.type == Type::fetch_add || frame.type == Type::compare_swap) return sizeof(Head);
  return frame.type >= Type::send_invalidate && frame.type <= Type::read ? sizeof(Frame) + sizeof(Target)
                                                                         : sizeof(Frame);
}

// How much payload a request brings, in this frame and the `more` frames after it.
constexpr std::uint32_t payload_of(const Frame& request) {
  return request.type == Type::nothing || request.type >= Type::read ? 0 : request.length;
}

// Before the payload of each UDP datagram.
struct Datagram {
  std::uint32_t magic = kMagic;
  std::uint16_t version = kVersion;
  std::uint8_t flags = 0;
  std::uint8_t reserved = 0;
  std::uint64_t token = 0;  // the receiver's, from its greeting
};
static_assert(sizeof(Datagram) == 16);

// Of a datagram: its payload is encrypted, and a Seal follows.
constexpr std::uint8_t kSealed = 2;

struct Seal {
  std::uint64_t number;  // from 0, for each token
  std::array<std::byte, 16> tag;
};

}  // namespace redat::ia::wire
