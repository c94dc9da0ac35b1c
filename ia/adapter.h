// The seam between a transport and the layers above it, for one open adapter.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ia/link.h"
#include "ia/memory.h"
#include "ia/net/address.h"
#include "ia/os/pages.h"
#include "ia/ports.h"
#include "ia/progress/engine.h"

namespace redat::ia {

struct Capabilities {
  std::string provider_name;  // DAT_IB_PROVIDER_NAME
  std::string device_name;
  std::string vendor_name;
  std::string driver;    // of a device
  std::string firmware;  // as the device writes its version
  std::string cipher;    // of what leaves the host; empty without a key
  std::uint32_t hardware_version = 0;
  std::uint32_t firmware_major = 0;
  std::uint32_t firmware_minor = 0;
  std::string node_guid;
  std::string gid;
  std::string port_status;
  std::uint32_t port_number = 1;
  std::uint32_t mtu = 0;  // also the largest datagram

  DAT_COUNT max_endpoints = 0;
  DAT_COUNT max_queue_depth = 0;
  DAT_COUNT max_completions = 0;  // of a device's queue
  DAT_COUNT max_segments = 0;
  DAT_COUNT max_read_segments = 0;
  DAT_COUNT max_reads_in = 0;
  DAT_COUNT max_reads_out = 0;
  DAT_COUNT max_zones = 0;
  DAT_COUNT max_regions = 0;
  DAT_COUNT max_windows = 0;  // 0 without memory windows
  DAT_COUNT max_shared_queues = 0;
  DAT_COUNT max_shared_depth = 0;
  DAT_COUNT max_shared_segments = 0;
  DAT_COUNT max_private_data = 0;        // of a request
  DAT_COUNT max_reply_private_data = 0;  // of an accept or a reject; no less than the above
  std::uint64_t max_region_size = 0;
  std::uint32_t max_message_size = 0;

  bool link_windows = false;  // dat_rmr_create_for_ep and send_with_invalidate
  bool zero_based = false;
  bool atomics = false;
  bool needs_aligned_results = false;  // of atomics, to 8 bytes
  bool immediate_data = false;
  bool connections = true;
  bool datagrams = false;
  bool stock_datagrams = false;  // a stock peer can take part in this adapter's datagram set-up
  bool movable_links = false;    // Link::move_to, by which threads get a shard each
  bool multipath = false;
  bool tells_starving = false;  // WorkOwner::on_starving

  Ports ports;
};

struct QueueSizes {
  std::uint32_t requests;
  std::uint32_t request_segments;
  std::uint32_t receives;
  std::uint32_t receive_segments;
};

class AdapterOwner {
 public:
  // An asynchronous event of the whole adapter. A transport that loses its device also ends every link.
  virtual void on_adapter_event(DAT_EVENT_NUMBER event, const std::string& reason) = 0;
  // Whether the application waits for events outside any call, by a CNO's descriptor or agent.
  virtual bool notifies_unasked() const = 0;

 protected:
  ~AdapterOwner() = default;
};

// What a transport is opened with. The references outlive the adapter.
struct AdapterContext {
  Engine& engine;  // of the main shard
  Lock& lock;      // its lock, which a link in another shard takes for what all links share
  const RegionTable& regions;
  AdapterOwner& owner;
  std::string device;  // an interface, an address, a host name or a verbs device
  unsigned port = 0;   // the second word of the dat.conf field
  conf::Options options{};
  bool query_only = false;  // only capabilities() and address() will be called, and a port may be down
};

// Made, called and destroyed under the main shard's lock, unless a function says otherwise. It outlives all
// that it makes, retired objects included. A call that fails throws ia::Error and has changed nothing. It is
// asked for nothing that its Capabilities leave off.
class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual const Capabilities& capabilities() = 0;
  virtual const Address& address() const = 0;
  // These convert between an Address and the form that programs pass to one another. from_program() throws if
  // the address cannot name a peer.
  virtual Address from_program(const sockaddr* given) const;
  virtual Address for_program(const Address& address) const { return address; }

  virtual std::unique_ptr<Zone> create_zone() = 0;
  // Null if a device checks a region's pages by itself. Shared, since the check runs with no lock held.
  virtual std::shared_ptr<const Pages> pages() const { return {}; }
  // Sets the region's keys. The region outlives the result.
  virtual std::unique_ptr<Registration> register_region(Region& region) = 0;
  // `for_link`: only the peer of the link that binds it may use it, and that peer may invalidate it.
  virtual std::unique_ptr<Window> create_window(Zone& zone, bool for_link) = 0;
  // Null where links take shared receives one by one through their WorkOwner.
  virtual std::unique_ptr<SharedQueue> create_shared_queue(SharedQueueOwner& owner, Zone& zone,
                                                           std::uint32_t depth,
                                                           std::uint32_t max_segments) = 0;

  // Throws if an endpoint with these queues could never connect.
  virtual void check_queues(const QueueSizes& /*sizes*/) {}

  // May make ahead what the endpoint's first connect needs, in `work.prepared`. What fails here is tried
  // again at the connect.
  virtual void prepare(WorkOwner& /*work*/) noexcept {}

  // Throws DAT_CONN_QUAL_IN_USE if the port is taken.
  virtual std::unique_ptr<Listener> listen(ListenerOwner& owner, const Address& local) = 0;
  // Has no deadline of its own: the connection manager closes the link when time is up.
  virtual std::unique_ptr<Link> connect(LinkOwner& owner, WorkOwner& work, const Address& remote,
                                        Bytes private_data, Multipath multipath) = 0;

  // False while closing the adapter could still keep a peer from learning of an orderly disconnect.
  virtual bool flushed() const { return true; }
  // With no lock held, once everything that it made has gone: joins its threads.
  virtual void stop_threads() noexcept {}
  // The process has just taken another effective user.
  virtual void on_user_changed() {}
  virtual void before_fork() noexcept {}

  virtual std::unique_ptr<Datagrams> create_datagrams(WorkOwner& work) = 0;
  virtual std::unique_ptr<Lookup> look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                          Bytes private_data) = 0;
  // Throws if this adapter did not hand out the handle. Handles not freed go with their zone.
  virtual void free_address_handle(const DAT_IB_ADDR_HANDLE& peer) = 0;
};

}  // namespace redat::ia
