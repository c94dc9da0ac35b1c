#include "ia/soft/adapter.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <locale>

#include "ia/net/scope.h"
#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/os/settings.h"
#include "ia/soft/memory/placement.h"
#include "ia/soft/setup/listener.h"
#include "ia/soft/setup/socket_link.h"
#include "ia/soft/tls/handshakes.h"
#include "ia/soft/udp/datagrams.h"
#include "state/job.h"

namespace redat::ia::soft {
namespace {

Address local_address(const std::string& device) {
  const auto address = Address::of_device(device.empty() ? "127.0.0.1" : device);
  if (!address || address->is_wildcard()) {
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
         "the device \"" + device +
             "\" is not an interface that is up and has an address, an address, or a host name");
  }
  if (address->is_loopback()) return *address;
  const Fd probe = Fd::make("create a socket", socket, address->family(), SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (bind(probe.get(), address->get(), address->size()) != 0) {
    fail_errno(errno, "use the address " + address->host_text());
  }
  return *address;
}

Capabilities software_capabilities(std::string_view transport, const Address& address) {
  constexpr DAT_COUNT kPlenty = 1 << 20;
  Capabilities result;
  for (const char letter : transport) result.provider_name += std::toupper(letter, std::locale::classic());
  result.device_name = "redat-" + std::string(transport);
  result.vendor_name = "redat";
  result.node_guid = "0000:0000:0000:0000";
  result.gid = address.host_text();
  result.port_status = "ACTIVE";
  result.mtu = wire::kMostDatagram;
  result.max_endpoints = result.max_zones = result.max_windows = result.max_shared_queues = kPlenty;
  result.max_regions = kPlenty;
  result.max_queue_depth = result.max_shared_depth = 1 << 16;
  result.max_segments = result.max_read_segments = result.max_shared_segments = kMostSegments;
  result.max_reads_in = result.max_reads_out = wire::kMostReads;
  result.max_private_data = result.max_reply_private_data = wire::kMostPrivateData;
  result.max_region_size = UINT64_MAX;
  result.max_message_size = wire::kMostMessage;
  result.link_windows = result.zero_based = result.atomics = result.immediate_data = result.datagrams = true;
  result.movable_links = result.tells_starving = true;
  return result;
}

// Destroying it frees its address handles.
class SoftwareZone final : public Zone {
 public:
  explicit SoftwareZone(Host& host)
      : host_(host),
        on_device_(host.keys.offload() != nullptr ? host.keys.offload()->create_zone() : nullptr) {}
  ~SoftwareZone() override { host_.peers.remove_all(*this); }

  Zone* on_device() override { return on_device_.get(); }

 private:
  Host& host_;
  std::unique_ptr<Zone> on_device_;
};

class SoftwareAdapter final : public Adapter, private LookupDialer {
 public:
  SoftwareAdapter(const AdapterContext& context, std::string_view name,
                  std::initializer_list<SocketTransportFactory> factories, Offloading offloading)
      : device_(std::move(offloading.device)),
        host_{context.engine,
              context.lock,
              MemoryKeys(context.regions, context.lock, device_.get()),
              local_address(context.device),
              handshake_timeout_setting(),
              context.options,
              {getpid(), state::rank_plus_one_in_environment()},
              offloading.obstacle},
        capabilities_(software_capabilities(name, host_.address)) {
    for (const SocketTransportFactory make : factories) transports_.push_back(make(host_));
    for (const auto& transport : transports_) transport->describe(capabilities_);
    if (device_) device_->narrow(capabilities_);
    capabilities_.ports.scattered = true;
    for (std::size_t next = 1; next < transports_.size(); ++next)
      transports_[next - 1]->fallback = transports_[next].get();
  }

  const Capabilities& capabilities() override { return capabilities_; }
  const Address& address() const override { return host_.address; }

  std::unique_ptr<Zone> create_zone() override { return std::make_unique<SoftwareZone>(host_); }
  std::shared_ptr<const Pages> pages() const override { return pages_; }
  std::unique_ptr<Registration> register_region(Region& region) override {
    return host_.keys.register_region(region);
  }
  std::unique_ptr<Window> create_window(Zone&, bool for_link) override {
    return host_.keys.create_window(for_link);
  }
  std::unique_ptr<SharedQueue> create_shared_queue(SharedQueueOwner&, Zone&, std::uint32_t,
                                                   std::uint32_t) override {
    return nullptr;
  }

  std::unique_ptr<Listener> listen(ListenerOwner& owner, const Address& local) override {
    return listen_on(host_, *transports_.front(), owner, local);
  }
  bool flushed() const override { return std::ranges::all_of(transports_, &SocketTransport::flushed); }
  void stop_threads() noexcept override {
    if (tls::Handshakes* const handshakes = transports_.back()->handshakes()) handshakes->stop();
  }
  void on_user_changed() override {
    listen_as_current_user(host_);
    if (device_) device_->on_user_changed();
  }
  void before_fork() noexcept override {
    if (device_) device_->before_fork();
  }

  std::unique_ptr<Link> connect(LinkOwner& owner, WorkOwner& work, const Address& remote, Bytes private_data,
                                Multipath multipath) override {
    auto [transport, dialed] = dial(remote, multipath);
    std::unique_ptr<SocketLink> link = transport->make_link(owner, work);
    link->call(std::move(dialed), private_data, transport->fallback, multipath);
    return link;
  }

  std::unique_ptr<Datagrams> create_datagrams(WorkOwner& work) override {
    return open_datagrams(host_, *this, work);
  }
  std::unique_ptr<Lookup> look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                  Bytes private_data) override {
    return soft::look_up(owner, endpoint, remote, private_data);
  }
  void free_address_handle(const DAT_IB_ADDR_HANDLE& peer) override { host_.peers.remove(peer); }

 private:
  bool has_key() const override { return !capabilities_.cipher.empty(); }

  std::pair<SocketTransport*, Dialed> dial(const Address& given, Multipath multipath) override {
    const Address remote = in_own_scope(given, host_.address);
    SocketTransport* transport = transports_.front().get();
    for (; transport->fallback != nullptr; transport = transport->fallback) {
      try {
        Dialed dialed = transport->dial(remote, multipath);
        if (!dialed.failure || dialed.failure->why == EndReason::busy) return {transport, std::move(dialed)};
      } catch (const Error& error) {
        log(Level::info, "trying the next transport to ", remote, ": ", error.what());
      }
    }
    return {transport, transport->dial(remote, multipath)};
  }

  std::shared_ptr<const Pages> pages_ = std::make_shared<Pages>();
  std::unique_ptr<Offload> device_;
  Host host_;
  Capabilities capabilities_;
  std::vector<std::unique_ptr<SocketTransport>> transports_;
};

}  // namespace

std::unique_ptr<Adapter> open_adapter(const AdapterContext& context, std::string_view transport,
                                      std::initializer_list<SocketTransportFactory> transports,
                                      Offloading offloading) {
  return std::make_unique<SoftwareAdapter>(context, transport, transports, std::move(offloading));
}

std::vector<BuiltIn> on_every_interface(const std::string& name) {
  std::vector<BuiltIn> adapters{{name, "127.0.0.1"}};
  for (const Interface& interface : interfaces())
    adapters.push_back({name + "-" + interface.name, interface.name});
  return adapters;
}

}  // namespace redat::ia::soft
