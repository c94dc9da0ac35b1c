// The seam between a transport and the layers above it, for one connection.
//
// Every call, in either direction, is made under the lock of the link's shard. An owner may close a link from
// inside any of its callbacks. It then keeps the object until the engine's turn is over, so a link need only
// check, after a callback, whether it has been closed.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <dat2/dat_ib_extensions.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ia/memory.h"
#include "ia/net/address.h"
#include "ia/progress/engine.h"
#include "ia/work.h"
#include "state/layout.h"

namespace redat::ia {

using Bytes = std::span<const std::byte>;

// Why a link ended, as its transport saw it. The state machine turns this into a DAT event.
enum class EndReason : std::uint8_t {
  rejected,     // the peer's application called dat_cr_reject
  busy,         // the listener is behind with its requests; it is tried again until the deadline
  no_listener,  // nothing listens there; the connection manager tries again briefly
  refused,      // the peer's provider said no, or the handshake failed
  unreachable,  // no route to the host, or no answer from it
  peer_closed,  // the peer disconnected in an orderly way
  failed,       // anything else: a failed operation, a dead peer, a lost device, bad bytes
};

// What a connect's flags ask for.
enum class Multipath : std::uint8_t { unasked, requested, required };

struct Ending {
  EndReason why = EndReason::failed;
  int status = 0;      // raw: an errno value, or the transport's own code
  std::string reason;  // in words, for the operator
  Bytes private_data{};
};

// Its reason is short enough for a string to hold without allocating.
inline Ending out_of_memory() noexcept { return {EndReason::failed, ENOMEM, "out of memory"}; }

// A connection must be able to end when no memory is left for the words.
inline Ending ending_of(EndReason why, int status, std::string_view reason,
                        Bytes private_data = {}) noexcept {
  try {
    return {why, status, std::string(reason), private_data};
  } catch (const std::bad_alloc&) {
    return {why, status, out_of_memory().reason, private_data};
  }
}

class SharedQueueOwner {
 public:
  // The device used up this slot for a link that had already closed. The owner posts it again.
  virtual void on_slot_unused(std::uint32_t slot) = 0;

 protected:
  ~SharedQueueOwner() = default;
};

// The transport's side of an SRQ, on a device that hands out shared receives by itself.
class SharedQueue {
 public:
  virtual ~SharedQueue() = default;
  // `slot` comes back through WorkOwner::take_shared_receive.
  virtual void post(const Work& receive, std::uint32_t slot) = 0;
  virtual void resize(std::uint32_t depth) = 0;
};

// The receives of an EVD that is woken only by solicited messages. A device signals such a message by a
// queue's notification, and not in its completion.
class SolicitedStream {
 public:
  // A solicited message may have arrived, though its receive was reported as unsolicited. Wakes the EVD's
  // waiter.
  virtual void on_solicited() noexcept = 0;

 protected:
  ~SolicitedStream() = default;
};

// What a transport has made ahead for an endpoint's first connection; see Adapter::prepare.
class Preparation {
 public:
  virtual ~Preparation() = default;
};

// An endpoint's queues, as a transport sees them. Both complete strictly from the front.
class WorkOwner {
 public:
  static constexpr std::uint32_t kOldestSlot = ~0U;

  WorkQueue requests;
  WorkQueue receives;
  Zone* zone = nullptr;
  bool shares_receives = false;
  SharedQueue* shared_queue = nullptr;          // the device's side of that SRQ
  SolicitedStream* solicited_stream = nullptr;  // null if every message wakes
  std::unique_ptr<Preparation> prepared;        // reset it before any field above changes
  std::uint32_t max_reads_in = 0;
  std::uint32_t max_reads_out = 0;
  // Whether a receive completes the same way whatever its message's flags, and belongs to no SRQ.
  bool plain_receives = false;
  // An open link clears this while it has no use for Link::receive_posted().
  bool announces_receives = true;

  // Each pops the front entry and reports it, unless it succeeded and was suppressed. After a failure, a
  // link completes no later entry with success and calls on_ended; the owner flushes what is left.
  virtual void complete_request(DAT_DTO_COMPLETION_STATUS status) = 0;
  virtual void complete_receive(const Arrival& arrival) = 0;
  // The batch form, for successes. Completes the requests before sequence number `requests_end`, and then the
  // first `messages` receives. Those must hold plain sends, have their `length` set to the message's, and
  // need `plain_receives`.
  virtual void complete(std::uint32_t requests_end, std::uint32_t messages) = 0;

  // Moves a buffer from the endpoint's SRQ to `receives`. False if there is no SRQ or no buffer, or if the
  // hard watermark has just closed the link. After a false for kOldestSlot, receive_posted() tells of the
  // next.
  virtual bool take_shared_receive(std::uint32_t slot) = 0;

  // How many receives can be posted for it at a time, in its SRQ if it has one.
  virtual std::uint32_t receive_depth() const { return receives.depth(); }
  virtual void on_datagrams_dropped(const char* why, std::uint32_t count = 1) = 0;

  // For the published state. The first counts the bytes that the peer has written and read by RDMA. The
  // second says whether the peer's next message is waiting for a receive.
  virtual void on_accessed(std::uint64_t /*written*/, std::uint64_t /*read*/) {}
  virtual void on_starving(bool /*starving*/) {}

 protected:
  ~WorkOwner() = default;
};

class Link;

// One way through the network that a connection has.
struct Path {
  Address local;
  Address remote;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  bool answers = true;
};

// How the network treats a connection.
struct NetworkReport {
  std::uint32_t retransmissions = 0;
  Clock::duration unanswered_for{};  // zero unless packets are being sent again
  std::span<const Path> paths;       // empty unless it is multipath
  state::DeliveryRecord delivery{};
};

// Told what becomes of a connection attempt; never from inside the call that started it.
class LinkOwner {
 public:
  // The passive side gets no data. A link reports this before any completion.
  virtual void on_established(Bytes private_data) = 0;
  // The owner answers with close(). Completions that succeeded are reported first.
  virtual void on_ended(const Ending& ending) = 0;
  // The handshake goes on over another link. The owner closes this one.
  virtual void on_replaced(std::unique_ptr<Link> link) = 0;
  // Link::quiesce(), which had returned false, would now return true.
  virtual void on_quiet() {}
  // When the connect times out.
  virtual Clock::time_point deadline() const { return Clock::time_point::max(); }
  virtual void on_network(const NetworkReport& /*report*/) noexcept {}
  // The `detour` of Link::info() has changed since on_established().
  virtual void on_detour(const state::Detour& /*detour*/) noexcept {}

 protected:
  ~LinkOwner() = default;
};

struct LinkInfo {
  const char* transport = "";  // the one really in use; a string literal
  Address local;
  Address remote;
  std::uint32_t queue_pair = 0;
  bool encrypted = false;
  state::Peer peer{};  // its pid and rank, if it has told them
  state::Detour detour{};
};

// One connection, from the first step of its handshake. It takes up the receives that are already queued.
class Link : public Retirable {
 public:
  virtual LinkInfo info() const = 0;
  // During a connect: why the remote host has not been reached yet, as a literal. Null once it may have been.
  virtual const char* unreached() const { return nullptr; }

  // This entry was pushed on `requests`, after on_established. A failure is reported through the owner.
  virtual void request_posted(const Work& work) = 0;
  virtual void receive_posted() = 0;
  // Replaces receive_posted() on the short path, for a receive of one segment.
  virtual void plain_receive_posted(const Work& /*receive*/) { receive_posted(); }

  // Starts the bind that requests.next() describes, and returns the new key; the owner then pushes the entry
  // and calls request_posted(). If it throws, nothing has changed.
  virtual std::uint32_t bind(Window& window, const Binding& binding) = 0;

  // Every queued request must now be reported when it ends, the suppressed ones too.
  virtual void drain() = 0;

  // Called from inside on_established() when the endpoint must first change shards. The link then does
  // nothing until move_to().
  virtual void suspend() noexcept {}
  // Moves an established link to another shard's engine, with every shard locked. False if the link cannot go
  // on there.
  virtual bool move_to(Engine& /*engine*/) noexcept { return false; }

  // Revokes, for good, the peer's direct access to this process's memory. The connection goes on.
  virtual void stop_exporting() noexcept {}
  // Call before close(). Stops the device's work and the peer's cross-memory copies, and returns whether they
  // are known to be over. It neither waits nor calls the owner. After a false the link moves no more data,
  // and on_quiet() follows.
  virtual bool quiesce() noexcept { return true; }

  // Tells the peer, without waiting for it. May first report completions that have already succeeded; after
  // it returns, the link calls no owner and touches no queue, zone or consumer memory. Harmless if repeated.
  virtual void close() noexcept = 0;
};

// Told what becomes of a datagram endpoint's attempt to find a peer; never from inside Adapter::look_up.
class LookupOwner {
 public:
  virtual void on_found(const DAT_IB_ADDR_HANDLE& peer, Bytes private_data) = 0;
  virtual void on_ended(const Ending& ending) = 0;

 protected:
  ~LookupOwner() = default;
};

class Lookup : public Retirable {
 public:
  // As Link::unreached.
  virtual const char* unreached() const { return nullptr; }
  // After it the lookup calls its owner no more. Harmless if repeated.
  virtual void close() noexcept = 0;
};

// The queue pair of a datagram (UD) endpoint. A failed operation fails alone. Destroying it stops all access
// to the queues.
class Datagrams {
 public:
  virtual ~Datagrams() = default;
  virtual LinkInfo info() const = 0;

  // Copies what it needs of `peer` into the entry (remote_address, remote_key, immediate, operand and swap
  // are free for that) before the push. Throws if this adapter did not hand out the handle.
  virtual void address(Work& send, const DAT_IB_ADDR_HANDLE& peer) = 0;
  virtual void request_posted() = 0;
  virtual void receive_posted() = 0;
  // Before it is destroyed. False while the device is still stopping.
  virtual bool quiesce() noexcept { return true; }
};

// A connection request that waits for its answer. Destroying it unanswered refuses it. Once one of the three
// answers has returned, it is only destroyed; an answer that throws has changed nothing.
class Request {
 public:
  virtual ~Request() = default;

  LinkInfo info;
  std::vector<std::byte> private_data;
  bool datagram = false;

  // If the requester has gone, this still succeeds, and the link then ends.
  virtual std::unique_ptr<Link> accept(LinkOwner& owner, WorkOwner& work, Bytes data) = 0;
  // Returns null if it has already called on_found() or on_ended().
  virtual std::unique_ptr<Lookup> accept_datagram(LookupOwner& owner, Datagrams& endpoint, Bytes data) = 0;
  virtual void reject(Bytes data) = 0;
};

class ListenerOwner {
 public:
  // May destroy the request at once, but never the listener.
  virtual void on_request(std::unique_ptr<Request> request) = 0;
  // A client that the operator should know of was turned away before its request.
  virtual void on_refused(const LinkInfo& /*ends*/, const Ending& /*ending*/) {}

 protected:
  ~ListenerOwner() = default;
};

// Listens for as long as it lives. The requests that it raised outlive it.
class Listener {
 public:
  virtual ~Listener() = default;
};

}  // namespace redat::ia
