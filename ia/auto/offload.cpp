#include "ia/auto/offload.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include "ia/auto/device_link.h"
#include "ia/os/log.h"
#include "ia/os/proc.h"
#include "ia/verbs/adapter.h"
#include "ia/verbs/named_port.h"

namespace redat::ia::automatic {
namespace {

using namespace verbs;
using state::Obstacle;

// With less, a program would connect over verbs, and then fail to register what TCP would have taken.
constexpr rlim_t kLeastLockedMemory = 256 << 20;
constexpr std::uint32_t kDefaultInline = 128;

bool may_lock_enough() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur >= kLeastLockedMemory) return true;
  constexpr std::string_view kField = "CapEff:";
  const std::string status = read_file(thread_proc_path("status")).value_or("");
  const std::size_t at = status.find(kField);
  return at != status.npos &&
         (std::strtoull(&status[at + kField.size()], nullptr, 16) >> CAP_IPC_LOCK & 1) != 0;
}

class LeftOut final : public Registration {
 public:
  explicit LeftOut(DeviceZone& zone) : zone_(zone) { ++zone_.ranges_left_out; }
  ~LeftOut() override { --zone_.ranges_left_out; }

 private:
  DeviceZone& zone_;
};

class VerbsOffload final : public soft::Offload, AdapterOwner {
 public:
  VerbsOffload(const AdapterContext& context, const Site& site)
      : owner_(context.owner),
        port_{Device({context.engine, context.lock, context.regions, *this, {}}, site)} {
    if (!port_.device.has_connections())
      fail(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE, port_.device.name() + " has no reliable connections");
  }

  void narrow(Capabilities& all) const override {
    const Capabilities own = capabilities_of(port_.device);
    for (const auto limit :
         {&Capabilities::max_queue_depth, &Capabilities::max_segments, &Capabilities::max_read_segments,
          &Capabilities::max_reads_in, &Capabilities::max_reads_out, &Capabilities::max_regions})
      all.*limit = std::min(all.*limit, own.*limit);
    all.max_region_size = std::min(all.max_region_size, own.max_region_size);
    all.max_message_size = std::min(all.max_message_size, own.max_message_size);
    all.atomics = own.atomics;
    all.needs_aligned_results = own.needs_aligned_results;
    all.link_windows = all.zero_based = all.movable_links = false;
    all.driver = own.driver;
    all.firmware = own.firmware;
  }

  std::unique_ptr<Zone> create_zone() override {
    try {
      return std::make_unique<DeviceZone>(port_.device, addresses_);
    } catch (const Error& error) {
      log(Level::info, "a zone goes without verbs: ", error.what());
      return nullptr;
    }
  }

  soft::Pin pin(const Region& range, const std::function<bool(std::uint32_t)>& is_free) override {
    DeviceZone* const zone = DeviceZone::of(*range.zone);
    if (zone == nullptr) return {};
    try {
      Region keyed = range;
      auto held = std::make_unique<VerbsRegistration>(port_.device, keyed);
      const bool has_one_key = keyed.remote_key == keyed.local_key || (range.rights & kRemoteRights) == 0;
      if (has_one_key && is_free(keyed.local_key)) return {std::move(held), keyed.local_key};
      fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION,
           "the device's key cannot serve the other transports");
    } catch (const Error& error) {
      if (zone->links > 0) throw;
      log(Level::info, "a zone goes without verbs: ", error.what());
      return {std::make_unique<LeftOut>(*zone)};
    }
  }

  soft::Candidate propose(LinkOwner& owner, WorkOwner& work, soft::MemoryKeys& keys,
                          bool accepting) override {
    const auto none = [](Obstacle obstacle) { return soft::Candidate{nullptr, nullptr, obstacle}; };
    const Device& device = port_.device;
    DeviceZone* const zone = DeviceZone::of(*work.zone);
    if (device.lost()) return none(Obstacle::no_device);
    if (device.port().state < IBV_PORT_ACTIVE) return none(Obstacle::port_down);
    if (work.shares_receives) return none(Obstacle::shared_receives);
    if (zone == nullptr) return none(Obstacle::no_resources);
    if (zone->ranges_left_out > 0) return none(Obstacle::unregistered_memory);
    try {
      if (!zone->loopback && device.limits().atomic_cap == IBV_ATOMIC_HCA)
        zone->loopback.emplace(device, port_.routes, zone->domain());
      soft::Candidate made = make_candidate(port_, owner, work, keys, accepting);
      if (zone->ranges_left_out == 0) return made;
      made.link->close();  // another thread has registered meanwhile
      return none(Obstacle::unregistered_memory);
    } catch (const Error& error) {
      log(Level::info, "a connection goes without verbs: ", error.what());
      return none(Obstacle::no_resources);
    }
  }

  bool does_atomics_of(Zone& zone) const override {
    const DeviceZone* const own = DeviceZone::of(zone);
    return own != nullptr && own->links > 0 && own->loopback;
  }
  std::optional<std::uint64_t> atomic(Zone& zone, const wire::Head& request) override {
    return DeviceZone::of(zone)->loopback->perform(request);
  }

  void before_fork() noexcept override { port_.device.before_fork(); }
  void on_user_changed() override { port_.device.on_user_changed(); }

 private:
  // The adapter outlives its device.
  void on_adapter_event(DAT_EVENT_NUMBER, const std::string& reason) override { log(Level::warning, reason); }
  bool notifies_unasked() const override { return owner_.notifies_unasked(); }

  AdapterOwner& owner_;
  Port port_;
  verbs::AddressBook addresses_;
};

}  // namespace

soft::Offloading find_device(const AdapterContext& context) {
  const std::string& wanted = context.options.rdma;
  if (wanted == conf::kNoDevice) return {nullptr, Obstacle::switched_off};
  const RankedPorts ports = rank_ports(wanted, context.device);
  if (ports.active.empty() && !ports.any_inactive && !wanted.empty())
    warn_once("REDAT_RDMA or rdma= names " + wanted + ", which this host lacks, so its connections use TCP");
  if (ports.active.empty()) return {nullptr, ports.any_inactive ? Obstacle::port_down : Obstacle::no_device};
  if (!may_lock_enough()) return {nullptr, Obstacle::locked_memory};
  for (const DevicePort& port : ports.active) {
    try {
      return {
          std::make_unique<VerbsOffload>(context, NamedPort(port).site(stock::kQueueKey, kDefaultInline))};
    } catch (const Error& error) {
      log(Level::info, "redat-auto passes over ", port.device, ": ", error.what());
    }
  }
  return {nullptr, Obstacle::no_device};
}

}  // namespace redat::ia::automatic
