#include "ia/verbs/device.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "ia/os/log.h"
#include "ia/verbs/queue_pair.h"

namespace redat::ia::verbs {
namespace {

constexpr std::uint16_t kMembership = 0x8000;

std::string partition_text(std::uint16_t key) {
  std::array<char, 8> text{};
  std::snprintf(text.data(), text.size(), "0x%04x", key);
  return text.data();
}

Owned<ibv_context> open_context(ibv_device* device) {
  Owned<ibv_context> context = own(foreign(rdma().ibv_open_device, device), "open the RDMA device");
  mark_for_fork(context->cmd_fd, true);
  adopt_descriptor(context->async_fd);
  return context;
}

ibv_device_attr limits_of(ibv_context& context) {
  ibv_device_attr limits{};
  if (const int error = rdma().ibv_query_device(&context, &limits))
    fail_errno(error, "query the RDMA device");
  return limits;
}

// The symbol fills the fields that every rdma-core knows.
int query_port(ibv_context& context, std::uint8_t number, ibv_port_attr& port) {
  return rdma().ibv_query_port(&context, number, reinterpret_cast<_compat_ibv_port_attr*>(&port));
}

// Some devices advertise windows that their library cannot allocate, so one of each type is tried.
unsigned working_window_types(ibv_context& context, const ibv_device_attr& limits) {
  if (limits.max_mw <= 0) return 0;
  const Owned<ibv_pd> domain = own(foreign(rdma().ibv_alloc_pd, &context), "create a protection domain");
  const auto if_working = [&](ibv_mw_type type, unsigned flags) {
    const bool advertised = (limits.device_cap_flags & flags) != 0;
    return advertised && Owned<ibv_mw>(foreign(ibv_alloc_mw, domain.get(), type)) ? unsigned{type} : 0;
  };
  static_assert((IBV_MW_TYPE_1 & IBV_MW_TYPE_2) == 0);
  return if_working(IBV_MW_TYPE_1, IBV_DEVICE_MEM_WINDOW) |
         if_working(IBV_MW_TYPE_2, IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
}

// A driver that retries for ever would never notice a lost peer. But with a smaller count, the soft-RoCE of
// Linux 6.1 gives up on a send that is only waiting for a receive, which is worse.
bool can_limit_retries() { return kernel_is_at_least("6.12"); }

}  // namespace

Dependent::Dependent(Device& device) : device_(device) { device.dependents_.insert(this); }

Dependent::~Dependent() { device_.dependents_.erase(this); }

Device::Device(const AdapterContext& context, const Site& site)
    : engine_(context.engine),
      owner_(context.owner),
      tuning_(Tuning::from_environment(site.default_inline)),
      site_(site),
      context_(open_context(site.device)),
      limits_(limits_of(*context_)),
      driver_(driver_of(limits_)),
      window_types_(working_window_types(*context_, limits_)),
      avoids_most_retries_(driver_.retries_for_ever && can_limit_retries()),
      completions_(engine_, *context_, static_cast<std::uint32_t>(limits_.max_cqe)),
      async_watch_(engine_),
      keepalive_timer_(engine_),
      loss_timer_(engine_) {
  refresh_port();
  const std::string port = "port " + std::to_string(site_.port) + " of " + name();
  if (port_.state != IBV_PORT_ACTIVE && port_.state != IBV_PORT_ACTIVE_DEFER) {
    if (!context.query_only) {
      fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE,
           port + " is not active: " +
               (port_.state == IBV_PORT_DOWN ? "its link is down" : "no subnet manager has configured it"));
    }
  } else if (!find_partition()) {
    const std::uint16_t key = tuning_.partition.value_or(site_.partition.value_or(0));
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
         (site_.partition ? "the interface on " : "") + port + " is not in the partition " +
             partition_text(key) + (tuning_.partition ? ", which DAPL_IB_PKEY asks for" : ""));
  }
  has_connections_ = QueuePair::is_supported(*this, IBV_QPT_RC);
  has_datagrams_ = !is_iwarp() && QueuePair::is_supported(*this, IBV_QPT_UD);
  reports_last_receive = !driver_.omits_last_receive;
  if (!fork_is_safe()) {
    fork_guard_.emplace(engine_, [this] {
      return owner_.notifies_unasked() || std::ranges::any_of(dependents_, &Dependent::holds_requests);
    });
  }
  async_watch_.start(context_->async_fd, EPOLLIN, [this](std::uint32_t events) {
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) lose_soon("was removed");
    return read_async_events();
  });
}

// A key names the same partition for a full member and a limited one.
bool Device::find_partition() {
  const auto same = [](std::uint16_t one, std::uint16_t other) {
    return ((one ^ other) & ~kMembership) == 0;
  };
  constexpr std::uint16_t kDefault = 0xffff;
  if (!is_infiniband()) return same(tuning_.partition.value_or(kDefault), kDefault);
  const std::optional<std::uint16_t> key = site_.partition ? site_.partition : tuning_.partition;
  if (!key || lost()) return true;
  if (!same(tuning_.partition.value_or(*key), *key)) return false;
  int index = -1;
  for (int tried = 0; tried < port_.pkey_tbl_len; ++tried) {
    std::uint16_t entry = 0;
    if (foreign(rdma().ibv_query_pkey, context_.get(), site_.port, tried, &entry) != 0) continue;
    if (same(be16toh(entry), *key)) index = tried;
    if (be16toh(entry) == *key) break;
  }
  if (index < 0) return false;
  const auto found = static_cast<std::uint16_t>(index);
  if (std::exchange(partition_index_, found) == found) return true;
  for (Dependent* dependent : dependents_) dependent->on_partition_moved();
  return true;
}

void Device::require_present() const {
  if (lost()) fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE, loss_);
}

void Device::refresh_port() {
  ibv_port_attr current{};
  if (!lost() && query_port(*context_, site_.port, current) == 0) {
    port_ = current;
  } else {
    port_.state = IBV_PORT_DOWN;
  }
  if (!lost()) foreign(rdma().ibv_query_gid, context_.get(), site_.port, 0, &gid_);
}

void Device::start_keepalive() {
  if (keepalive_timer_.running() || tuning_.keepalive.count() == 0) return;
  keepalive_timer_.start(tuning_.keepalive_period(), [this] {
    // While a forked child shares the queues, posting a probe would break the connection; see fork_guard.h.
    if (fork_guard_ && fork_guard_->child_shares_queues()) return start_keepalive();
    bool again = false;
    for (Dependent* dependent : dependents_) again |= dependent->on_keepalive();
    if (again) start_keepalive();
  });
}

bool Device::read_async_events() {
  bool found = false;
  ibv_async_event event{};
  while (rdma().ibv_get_async_event(context_.get(), &event) == 0) {
    // Until it is acknowledged, no other thread can destroy its object.
    survive([&] { on_async_event(event); });
    rdma().ibv_ack_async_event(&event);
    found = true;
  }
  return found;
}

void Device::on_async_event(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_COMM_EST:
      if (auto* pair = static_cast<QueuePair*>(event.element.qp->qp_context))
        pair->on_async_event(event.event_type);
      return;
    case IBV_EVENT_DEVICE_FATAL:
      return lose_soon("has failed or was removed");
    case IBV_EVENT_CQ_ERR:
      return lose_soon("has ruined a completion queue");
    case IBV_EVENT_SRQ_ERR:
      // Each of its queue pairs gets a fatal event of its own.
      return log(Level::error, "verbs: ", name(), ": ", rdma().ibv_event_type_str(event.event_type));
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_SM_CHANGE:
      // Connections outlive a short outage, and those that do not will say so themselves.
      if (event.element.port_num != site_.port) return;
      refresh_port();
      find_partition();
      return log(event.event_type == IBV_EVENT_GID_CHANGE ? Level::debug : Level::warning, "verbs: ", name(),
                 ": ", rdma().ibv_event_type_str(event.event_type));
    default:
      return log(Level::debug, "verbs: ", name(), ": ", rdma().ibv_event_type_str(event.event_type));
  }
}

void Device::lose_soon(const std::string& what) {
  async_watch_.stop();
  if (!loss_timer_.running()) loss_timer_.start({}, [this, what] { lose(what); });
}

void Device::lose(const std::string& what) {
  if (lost()) return;
  loss_ = "the RDMA device " + name() + " " + what;
  async_watch_.stop();
  // One at a time, since an owner that is told of one may destroy others.
  while (!dependents_.empty()) dependents_.extract(dependents_.begin()).value()->on_device_lost(loss_);
  owner_.on_adapter_event(DAT_ASYNC_ERROR_IA_CATASTROPHIC, loss_);
}

}  // namespace redat::ia::verbs
