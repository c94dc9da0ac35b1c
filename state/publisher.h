// The writer of an adapter's published state. Every call on a Publisher and its slots is made under that
// adapter's lock. Nothing here fails: what cannot be published goes to private memory. Long text is cut
// short.
#pragma once

#include <sys/socket.h>

#include <ctime>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "state/layout.h"

namespace redat::state {

class CardFile;
class Table;

// What an operator may ask of an adapter. Ids are those of its slots.
class Actions {
 public:
  virtual ~Actions() = default;
  virtual ActionResult disconnect(uint64_t endpoint) = 0;
  virtual ActionResult reject(uint64_t request) = 0;
  virtual ActionResult set_log_level(std::string_view level) = 0;
};

// One end of a connection. `address` may be null. A qualifier of 0 means the address's port.
Address make_address(const sockaddr* address, uint64_t qualifier = 0) noexcept;

// Reads no timer hardware and makes no system call; it moves once a kernel tick.
inline uint64_t coarse_now() noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

// It must outlive its slots.
class Publisher {
 public:
  // Throws only std::bad_alloc, when even private memory is refused.
  Publisher(std::string_view adapter, std::string_view transport, std::string_view address, bool enabled,
            ApiVersion api = {2, 0});
  // Removes its files, except that a card with failures in it stays (see kKeptCards).
  ~Publisher();
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;

  // Why publishing is enabled and yet missing or incomplete; else empty.
  std::string problem() const;

  // A request that was turned away before it had an endpoint. It counts as a failure. With no `transport`, it
  // shows the adapter's.
  void record_refusal(const Address& local, const Address& remote, std::string_view stage, int raw_status,
                      std::string_view reason, std::string_view transport = {}) noexcept;
  void set_log_level(std::string_view level) noexcept;
  // The failures that the journal still holds, from event number `next` on, which it moves past them.
  std::vector<Event> failures(uint64_t& next) const;

  // A non-blocking socket to watch for input, or -1. It stays the Publisher's to close.
  int control_fd() const noexcept;
  // Serves the requests that are waiting. Never blocks.
  void serve_control(Actions& actions) const;

  // These two need a control_fd(). Restoring keeps the adapter's id and its failures, and replaces that
  // socket. If it throws, the old one stays.
  bool files_removed() const noexcept;
  void restore_files();

  // For a forked child: lets go of the parent's files and memory. The Publisher and its slots stay usable,
  // and publish nothing. Async-signal-safe.
  void abandon() noexcept;

 private:
  friend class Slot;

  void commit(const Event& event) noexcept;

  std::unique_ptr<Table> table_;
  std::unique_ptr<CardFile> card_;  // after table_, so that it goes first: a live card always has its table
  std::string problem_;
  Text<16> transport_{};
  uint64_t last_id_ = 0;
};

// An object's cell, published from construction to destruction. References to its counters survive a move.
// A slot that was moved from may only be destroyed or assigned to.
class Slot {
 public:
  Slot(Slot&& other) noexcept;
  Slot& operator=(Slot&& other) noexcept;

  // Never 0, and never used again by this Publisher.
  uint64_t id() const noexcept { return id_; }

 protected:
  // Brackets a change of the cell, so that a reader can tell a torn copy.
  class Change;

  explicit Slot(Publisher& publisher) noexcept;
  ~Slot();

  Cell& cell() const noexcept { return *cell_; }
  // Clears the cell and makes it this object's. Call it inside a Change.
  void claim(Kind kind) noexcept;
  const Text<16>& adapter_transport() const noexcept { return publisher_->transport_; }
  Event& begin_event(EventKind kind) noexcept;
  void commit(const Event& event) noexcept { publisher_->commit(event); }

 private:
  void release() noexcept;

  Publisher* publisher_;
  Cell* cell_;
  uint64_t id_;
};

class EndpointSlot : public Slot {
 public:
  // It starts in DAT_EP_STATE_UNCONNECTED, on the adapter's transport.
  explicit EndpointSlot(Publisher& publisher, bool datagram = false) noexcept;

  void set_local(const sockaddr* address, uint64_t qualifier = 0) noexcept;
  void set_remote(const sockaddr* address, uint64_t qualifier = 0) noexcept;
  void set_transport(std::string_view transport) noexcept;
  void set_qp_number(uint32_t number) noexcept;
  void set_peer(Peer peer) noexcept;
  void set_detour(Detour detour) noexcept;
  void set_flag(uint32_t flag, bool set) noexcept;
  void set_network(uint32_t retransmissions, std::chrono::nanoseconds unanswered_for) noexcept;
  void set_starving(bool starving) noexcept;
  // The ids of EvdSlots, or 0 for none.
  void set_evds(uint64_t receive, uint64_t request, uint64_t connect) noexcept;

  // `from` and `to` are DAT_EP_STATE values. 22 bytes of the cause are kept.
  void transition(uint32_t from, uint32_t to, std::string_view cause) noexcept;
  // Once for each connection or attempt, with its final DAT_EVENT_NUMBER. It counts as a failure, which costs
  // a write to the card, unless the event is DAT_CONNECTION_EVENT_DISCONNECTED and `raw_status` is 0. 28
  // bytes of the stage are kept, and 224 of the reason.
  void closed(uint32_t event, std::string_view stage, int raw_status, std::string_view reason) noexcept;

  EndpointCounters& counters() noexcept { return cell().endpoint.counters; }
  void touch(uint64_t now = coarse_now()) noexcept { counters().last_activity.set(now); }

 private:
  Event& describe(EventKind kind) noexcept;
};

class PathsSlot : public Slot {
 public:
  PathsSlot(Publisher& publisher, uint64_t endpoint) noexcept;

  // At most kMostPaths.
  void set(std::span<const PathRecord> paths, const DeliveryRecord& delivery = {}) noexcept;
};

class ServicePointSlot : public Slot {
 public:
  ServicePointSlot(Publisher& publisher, ServiceKind kind, const Address& address, uint64_t backlog) noexcept;

  // Requests that arrived, and those of them that were turned away. Readers count the pending ones
  // themselves.
  Counter& received() noexcept { return cell().service_point.received; }
  Counter& refused() noexcept { return cell().service_point.refused; }
};

// A connection request that the application has yet to accept or reject.
class RequestSlot : public Slot {
 public:
  // An empty `transport` means the adapter's.
  RequestSlot(Publisher& publisher, uint64_t service_point, const Address& local, const Address& remote,
              size_t private_data_size, std::string_view transport = {}) noexcept;
};

class EvdSlot : public Slot {
 public:
  EvdSlot(Publisher& publisher, uint64_t length) noexcept;

  Counter& fill() noexcept { return cell().evd.fill; }
  Counter& length() noexcept { return cell().evd.length; }
  Counter& last_look() noexcept { return cell().evd.last_look; }
  Counter& waiters() noexcept { return cell().evd.waiters; }
};

}  // namespace redat::state
