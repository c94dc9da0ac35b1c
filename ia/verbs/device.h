// One port of an RDMA device, as one adapter uses it.
//
// librdmacm shares one device context among all its users in a process, and never closes it. The adapter
// opens a context of its own and moves its queue pairs through their states itself. So it alone reads its
// asynchronous events, closing it frees everything, and a forked child can drop it.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>

#include "ia/adapter.h"
#include "ia/verbs/completions.h"
#include "ia/verbs/drivers.h"
#include "ia/verbs/fork_guard.h"
#include "ia/verbs/tuning.h"

namespace redat::ia::verbs {

class Device;

// Which port to open, and what its connection manager needs of it.
struct Site {
  ibv_device* device;
  std::uint8_t port;
  std::uint32_t queue_key;                   // of datagram endpoints
  std::uint32_t default_inline;              // in bytes
  std::optional<std::uint16_t> partition{};  // if the manager leaves no choice
};

// Holds an rdma_cm id or a queue pair, which it must give up when the device goes.
class Dependent {
 public:
  explicit Dependent(Device& device);
  Dependent(const Dependent&) = delete;
  Dependent& operator=(const Dependent&) = delete;

  virtual void on_device_lost(const std::string& reason) = 0;
  // Returns whether to be called again. Calls no owner.
  virtual bool on_keepalive() { return false; }
  // Whether it has requests that the device has yet to be given.
  virtual bool holds_requests() const { return false; }
  // The partition has another index. Calls no owner.
  virtual void on_partition_moved() {}

 protected:
  ~Dependent();
  Device& device() const { return device_; }

 private:
  Device& device_;
};

class Device {
 public:
  Device(const AdapterContext& context, const Site& site);

  Engine& engine() const { return engine_; }
  const Tuning& tuning() const { return tuning_; }
  ibv_context& context() const { return *context_; }
  Completions& completions() { return completions_; }
  // Null where a fork is safe.
  ForkGuard* fork_guard() { return fork_guard_ ? &*fork_guard_ : nullptr; }
  const ibv_device_attr& limits() const { return limits_; }
  const Driver& driver() const { return driver_; }
  std::uint8_t port_number() const { return site_.port; }
  std::uint32_t queue_key() const { return site_.queue_key; }
  const ibv_port_attr& port() const { return port_; }
  std::uint16_t partition_index() const { return partition_index_; }
  const ibv_gid& gid() const { return gid_; }  // the first
  std::string name() const { return rdma().ibv_get_device_name(context_->device); }

  bool is_iwarp() const { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }
  bool is_infiniband() const { return !is_iwarp() && port_.link_layer != IBV_LINK_LAYER_ETHERNET; }
  bool has_connections() const { return has_connections_; }
  bool has_datagrams() const { return has_datagrams_; }
  bool has_atomics() const {
    return has_connections() && !is_iwarp() && limits_.atomic_cap != IBV_ATOMIC_NONE;
  }
  bool has_window_type(ibv_mw_type type) const { return has_connections() && (window_types_ & type) != 0; }
  bool has_windows() const { return has_window_type(IBV_MW_TYPE_1) || has_window_type(IBV_MW_TYPE_2); }
  // Whether the largest ACK retry count must give way to the next, so that a lost peer is noticed.
  bool avoids_most_retries() const { return avoids_most_retries_; }
  // To append to the reason why a peer did not answer.
  const char* unreachable_hint() const {
    return is_infiniband() ? "; `datctl fabric path LID-OR-GID` asks the subnet why" : "";
  }

  bool lost() const { return !loss_.empty(); }
  void require_present() const;

  // Ends all that depends on it. `what` reads as "the device <what>".
  void lose(const std::string& what);

  void add_parents(Parents& parents) const { parents.push_back(context_); }
  // The program has begun a connect or a disconnect, whose further steps cannot wait for its next call.
  void rely_on_standby() {
    if (fork_guard_) fork_guard_->lift();
  }
  // As Adapter's.
  void before_fork() noexcept {
    if (fork_guard_) fork_guard_->reset();
  }
  void on_user_changed() {
    if (fork_guard_) fork_guard_->on_user_changed();
  }
  void start_keepalive();
  // Calls no owner, so it is safe anywhere.
  bool read_async_events();

  // Whether the device raises IBV_EVENT_QP_LAST_WQE_REACHED. It starts from the driver's table, and then
  // follows what the device does.
  bool reports_last_receive = true;

 private:
  friend class Dependent;

  void refresh_port();
  bool find_partition();
  void on_async_event(const ibv_async_event& event);
  void lose_soon(const std::string& what);

  Engine& engine_;
  AdapterOwner& owner_;
  Tuning tuning_;
  Site site_;
  std::shared_ptr<ibv_context> context_;
  ibv_device_attr limits_;
  const Driver& driver_;
  unsigned window_types_;
  bool avoids_most_retries_;
  ibv_gid gid_{};
  ibv_port_attr port_{};
  std::uint16_t partition_index_ = 0;
  bool has_connections_ = false;
  bool has_datagrams_ = false;
  Completions completions_;
  Watch async_watch_;
  Timer keepalive_timer_;
  Timer loss_timer_;
  std::unordered_set<Dependent*> dependents_;
  std::string loss_;
  std::optional<ForkGuard> fork_guard_;
};

}  // namespace redat::ia::verbs
