#include "ia/soft/udp/datagrams.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "ia/net/scope.h"
#include "ia/os/cancellation.h"
#include "ia/os/error.h"
#include "ia/soft/memory/placement.h"
#include "ia/soft/setup/handshake.h"

namespace redat::ia::soft {
namespace {

constexpr std::uint32_t kBatch = 16;
constexpr std::uint32_t kRoutingHeader = 40;  // InfiniBand puts one before the payload; here it is zeros
// The token in a greeting whose reader must seal its datagrams. It matches no real token, since those are
// odd.
constexpr std::uint64_t kNoToken = 2;
constexpr std::uint32_t kToBeSealed = 1U << 31;

Fd udp_socket(int family) {
  return Fd::make("create a UDP socket", socket, family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

void bind_to_chosen_port(const Fd& socket, Address& local, const Ports& ports) {
  for (std::uint64_t start = random_bits() >> 1, tried = 0; tried < ports.choices(); ++tried) {
    local = local.with_port(ports.range ? ports.choice(start + tried) : 0);
    socklen_t size = local.size();
    if (bind(socket.get(), local.get(), size) == 0 && getsockname(socket.get(), local.get(), &size) == 0)
      return;
    if (errno != EADDRINUSE || !ports.range) fail_errno(errno, "bind a UDP socket");
  }
  fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE, "cannot bind a UDP socket: " + ports.none_free());
}

// Makes room for a datagram of the full size for each receive, since the process may be off the CPU
// meanwhile. The kernel charges one up to 9 KiB in fragments, doubles what it is asked for, and without
// CAP_NET_ADMIN cuts that to net.core.rmem_max.
void make_room_for(const Fd& socket, std::uint32_t datagrams) {
  const int size = std::max(4 << 20, static_cast<int>(datagrams) * (6 << 10));
  if (setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) != 0)
    setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_RXQ_OVFL, &on, sizeof on);
}

// How many datagrams the kernel has dropped for want of room. Before Linux 4.12 it tells only along with the
// next one that it keeps, which is `last`.
std::optional<std::uint32_t> kernels_drops(const Fd& socket, const msghdr& last, bool was_busy) {
  constexpr int kMemoryInfo = 55;  // SO_MEMINFO, whose ninth number is the count
  std::array<std::uint32_t, 9> info{};
  socklen_t size = sizeof info;
  if (was_busy && getsockopt(socket.get(), SOL_SOCKET, kMemoryInfo, info.data(), &size) == 0)
    return info.back();
  const cmsghdr* const told = CMSG_FIRSTHDR(&last);
  if (told == nullptr) return {};
  return load<std::uint32_t>(reinterpret_cast<const std::byte*>(CMSG_DATA(told)));
}

using Openers = std::unordered_map<std::uint64_t, DatagramOpener>;  // by token

class SocketLookup final : public Lookup {
 public:
  SocketLookup(Engine& engine, Datagrams& endpoint, Openers& openers, LookupOwner& owner, Dialed dialed,
               const wire::Greeting& request)
      : openers_(openers), remote_(dialed.ends.remote), watch_(engine) {
    handshake_.emplace(
        engine, watch_, stream_, std::move(dialed), request,
        [this, &endpoint, &owner](GreetingReader& answer) {
          const wire::Greeting& peer = answer.greeting;
          if (!names_datagram_endpoint(peer))
            return owner.on_ended(
                {EndReason::refused, EPROTO, "the peer's greeting names no datagram endpoint"});
          const DAT_IB_ADDR_HANDLE found = remember(endpoint, remote_, peer, secrets_ ? &*secrets_ : nullptr);
          secrets_.reset();
          owner.on_found(found, data_of(peer));
        },
        [&owner](const Ending& ending) { owner.on_ended(ending); },
        // The peer's first datagram may overtake its accept.
        [this, &endpoint](const tls::Secrets& secrets) {
          expect_sealed(endpoint, secrets_.emplace(secrets).incoming_datagrams);
        });
  }

  void close() noexcept override {
    if (secrets_) openers_.erase(token_of(secrets_->incoming_datagrams));
    secrets_.reset();
    handshake_.reset();
    watch_.stop();
    stream_.close();
  }

 private:
  Openers& openers_;
  std::optional<tls::Secrets> secrets_;  // from the handshake until the accept
  Address remote_;
  Stream stream_;
  Watch watch_;
  std::optional<ClientHandshake> handshake_;
};

class UdpDatagrams final : public Datagrams, private Source {
 public:
  UdpDatagrams(Host& host, LookupDialer& dialer, WorkOwner& work)
      : Source(host.engine, Cost::system_call),
        host_(host),
        dialer_(dialer),
        work_(work),
        keyed_(dialer.has_key()),
        local_(host.address),
        token_(random_bits() | 1U),
        socket_(udp_socket(local_.family())),
        watch_(host.engine),
        other_watch_(host.engine),
        inbox_(new Packet[kBatch]) {
    work.requests.reserve_inline();
    make_room_for(socket_, work.receive_depth());
    bind_to_chosen_port(socket_, local_, host.ports);
    watch_.start(socket_.get(), EPOLLIN, [this](std::uint32_t) { return serve(); });
  }

  LinkInfo info() const override { return {"udp", local_, {}, local_.port(), keyed_}; }

  void introduce(wire::Greeting& greeting, bool encrypted) const {
    greeting.datagram_port = local_.port();
    greeting.datagram_token = encrypted ? kNoToken : token_;
  }

  void expect_sealed(const tls::DatagramKey& key) { openers_.try_emplace(token_of(key), key); }

  DAT_IB_ADDR_HANDLE remember(const Address& caller, const wire::Greeting& greeting,
                              const tls::Secrets* secrets) {
    // A peer of the other family calls from one address of its host, and receives on its adapter's.
    const Address named = sender_of(greeting);
    const bool elsewhere =
        named.family() != caller.family() && (!named.is_loopback() || caller.is_loopback());
    Address host = elsewhere ? named : caller;
    if (scope_of(host) == 0)
      host = in_own_scope(host, local_);  // a socket gives a scope, but a greeting none
    auto sealer =
        secrets != nullptr ? std::make_shared<DatagramSealer>(secrets->outgoing_datagrams) : nullptr;
    return host_.peers.add(
        *work_.zone, {host.with_port(greeting.datagram_port), greeting.datagram_token, std::move(sealer)},
        greeting.datagram_port, host.with_port(0));
  }

  std::unique_ptr<Lookup> look_up(LookupOwner& owner, const Address& remote, Bytes private_data) {
    wire::Greeting request = make_greeting(wire::Kind::datagram_request, local_, private_data);
    Dialed dialed = dialer_.dial(remote, Multipath::unasked).second;
    introduce(request, dialed.handshakes != nullptr);
    return std::make_unique<SocketLookup>(engine(), *this, openers_, owner, std::move(dialed), request);
  }

  // The host part of an address fills `operand` and `swap`, and its family the top half of `remote_key`.
  // `remote_address` is the token, or the handle's serial number if the datagram is to be sealed.
  void address(Work& send, const DAT_IB_ADDR_HANDLE& peer) override {
    const auto& [remote, token, sealer] = host_.peers.find(*work_.zone, peer);
    if (remote.family() != local_.family()) open_other_socket(remote.family());
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(remote.host());
    send.operand = halves[0];
    send.swap = halves[1];
    send.remote_key =
        (sealer ? kToBeSealed : 0) | static_cast<std::uint32_t>(remote.family()) << 16 | remote.port();
    send.immediate = scope_of(remote);
    send.remote_address = sealer ? reinterpret_cast<std::uintptr_t>(peer.ah) : token;
    if (sealer && !outbox_) outbox_ = std::make_unique<Packet[]>(kBatch);
  }

  void request_posted() override {
    if (!blocked_) send_queued();
    if (!work_.requests.empty()) work_.requests.copy_inline();
  }
  void receive_posted() override {}

 private:
  struct Packet {
    std::array<std::byte, kRoutingHeader - sizeof(wire::Datagram)> lead;
    wire::Datagram header;
    std::array<std::byte, wire::kMostDatagram + sizeof(wire::Seal)> payload;
  };

  bool poll() override {
    const bool sent = blocked_ && send_queued();
    return receive_some() || sent;
  }

  // It only sends, so it needs no address: a receiver goes by the token.
  void open_other_socket(int family) {
    if (other_socket_) return;
    const Uncancellable held;
    Fd socket = udp_socket(family);
    other_watch_.start(socket.get(), 0, [this](std::uint32_t) { return serve(); });
    other_socket_ = std::move(socket);
  }

  static int family_of(const Work& send) { return static_cast<int>((send.remote_key & ~kToBeSealed) >> 16); }

  static Address destination(const Work& send) {
    const auto host = std::bit_cast<Address::HostBytes>(std::array{send.operand, send.swap});
    return with_scope(Address().with_host(family_of(send), host), send.immediate)
        .with_port(static_cast<std::uint16_t>(send.remote_key));
  }

  // Returns whether anything left.
  bool send_queued() {
    WorkQueue& queue = work_.requests;
    const std::uint32_t first = queue.head();
    blocked_ = false;
    while (!queue.empty() && !blocked_) {
      if (host_.keys.registered(queue.front())) {
        send_batch();
      } else {
        work_.complete_request(DAT_DTO_ERR_LOCAL_PROTECTION);
      }
    }
    const bool other_blocked = blocked_ && family_of(queue.front()) != local_.family();
    watch_.change(blocked_ && !other_blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
    other_watch_.change(other_blocked ? std::uint32_t{EPOLLOUT} : 0);
    return queue.head() != first;
  }

  void send_batch() {
    struct Outgoing {
      wire::Datagram header;
      Address to;
      IoVector vector;
    };
    std::array<Outgoing, kBatch> outgoing;
    std::array<mmsghdr, kBatch> messages{};
    const int family = family_of(work_.requests.front());
    std::uint32_t count = 0;
    for (; count < std::min(kBatch, work_.requests.size()); ++count) {
      const Work& send = work_.requests.at(work_.requests.head() + count);
      if (!host_.keys.registered(send) || family_of(send) != family) break;
      Outgoing& out = outgoing[count];
      out.header.flags = send.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG) ? wire::kSolicited : 0;
      out.header.token = send.remote_address;
      out.to = destination(send);
      if ((send.remote_key & kToBeSealed) == 0) {
        out.vector.add(&out.header, sizeof out.header);
        Cursor(send.segments().data()).describe(out.vector, send.length);
      } else if (!seal(send, out.header, outbox_[count], out.vector)) {
        break;
      }
      messages[count].msg_hdr = {
          out.to.get(), out.to.size(), out.vector.parts.data(), out.vector.count, nullptr, 0, 0};
    }
    const Fd& socket = family == local_.family() ? socket_ : other_socket_;
    int sent = count == 0 ? 0 : uncancelled(sendmmsg, socket.get(), messages.data(), count, MSG_NOSIGNAL);
    blocked_ = sent < 0 && errno == EAGAIN;
    if (sent <= 0 && !blocked_) {
      // As on a fabric, a datagram that cannot be delivered is still sent.
      work_.on_datagrams_dropped(count == 0 ? "its address handle was freed" : "the network refused it");
      sent = 1;
    }
    for (; sent > 0; --sent) work_.complete_request(DAT_DTO_SUCCESS);
  }

  bool seal(const Work& send, const wire::Datagram& header, Packet& packet, IoVector& vector) {
    const DatagramPeer* const peer = host_.peers.find(reinterpret_cast<const ibv_ah*>(send.remote_address));
    const std::size_t size = sizeof header + send.length + sizeof(wire::Seal);
    packet.header = header;
    Cursor(send.segments().data()).gather(packet.payload.data(), send.length);
    vector.add(&packet.header, size);
    return peer != nullptr && peer->sealer->seal({reinterpret_cast<std::byte*>(&packet.header), size});
  }

  bool receive_some() {
    std::array<iovec, kBatch> parts{};
    std::array<mmsghdr, kBatch> messages{};
    struct alignas(cmsghdr) Control {
      std::array<char, CMSG_SPACE(sizeof(std::uint32_t))> bytes;
    };
    std::array<Control, kBatch> controls;
    for (std::uint32_t index = 0; index < kBatch; ++index) {
      parts[index] = {&inbox_[index].header, sizeof(wire::Datagram) + sizeof(Packet::payload)};
      messages[index].msg_hdr = {nullptr, 0, &parts[index], 1, &controls[index], sizeof(Control), 0};
    }
    const int count = uncancelled(recvmmsg, socket_.get(), messages.data(), kBatch, 0, nullptr);
    for (std::size_t index = 0; std::cmp_less(index, count); ++index) deliver(inbox_[index], messages[index]);
    if (count <= 0) return false;
    // The kernel drops only while the socket is full, so a full batch follows every drop.
    const auto drops =
        kernels_drops(socket_, messages[static_cast<std::size_t>(count - 1)].msg_hdr, count == kBatch);
    if (const std::uint32_t more = drops.value_or(drops_) - drops_; static_cast<std::int32_t>(more) > 0) {
      drops_ += more;
      work_.on_datagrams_dropped("the socket was full (see net.core.rmem_max)", more);
    }
    return true;
  }

  // Returns why the packet must be dropped, or null. `size` becomes that of the header and the payload.
  const char* check(Packet& packet, const mmsghdr& message, std::size_t& size) {
    const wire::Datagram& header = packet.header;
    const bool sealed = (header.flags & wire::kSealed) != 0;
    if (size < sizeof header || header.magic != wire::kMagic || header.version != wire::kVersion ||
        !(sealed ? openers_.contains(header.token) : header.token == token_))
      return "it is not addressed to this endpoint";
    if ((message.msg_hdr.msg_flags & MSG_TRUNC) != 0 ||
        (!sealed && size > sizeof header + wire::kMostDatagram))
      return "it is longer than the MTU";
    if (!sealed) return nullptr;
    const std::span whole(reinterpret_cast<std::byte*>(&packet.header), size);
    size -= sizeof(wire::Seal);
    return openers_.at(header.token).open(whole);
  }

  void deliver(Packet& packet, const mmsghdr& message) {
    const wire::Datagram header = packet.header;
    std::size_t size = message.msg_len;
    if (const char* const problem = check(packet, message, size)) return work_.on_datagrams_dropped(problem);
    if (work_.receives.empty() && !work_.take_shared_receive(WorkOwner::kOldestSlot)) {
      return work_.on_datagrams_dropped("no receive is posted");
    }
    const Work& receive = work_.receives.front();
    Arrival arrival{DAT_DTO_SUCCESS, static_cast<std::uint32_t>(kRoutingHeader + size - sizeof header), 0,
                    Arrival::Kind::datagram, (header.flags & wire::kSolicited) != 0};
    if (arrival.length > receive.length) {
      arrival.status = DAT_DTO_ERR_LOCAL_LENGTH;
    } else if (!host_.keys.writable(receive, arrival.length)) {
      arrival.status = DAT_DTO_ERR_LOCAL_PROTECTION;
    } else {
      std::memset(static_cast<void*>(&packet), 0, kRoutingHeader);
      Sink sink;
      sink.open(receive.segments().data(), arrival.length);
      sink.write(reinterpret_cast<const std::byte*>(&packet), arrival.length);
    }
    work_.complete_receive(arrival);
  }

  Host& host_;
  LookupDialer& dialer_;
  WorkOwner& work_;
  bool keyed_;
  Address local_;
  // Admits unsealed datagrams. With a key, only peers whose set-up went over shm are told it, so no other can
  // send one.
  std::uint64_t token_;
  Openers openers_;
  std::uint32_t drops_ = 0;  // by the kernel
  bool blocked_ = false;
  Fd socket_;
  Watch watch_;
  Fd other_socket_;  // for peers of the other address family
  Watch other_watch_;
  std::unique_ptr<Packet[]> inbox_;
  std::unique_ptr<Packet[]> outbox_;  // for sealing
};

}  // namespace

std::unique_ptr<Datagrams> open_datagrams(Host& host, LookupDialer& dialer, WorkOwner& work) {
  return std::make_unique<UdpDatagrams>(host, dialer, work);
}

std::unique_ptr<Lookup> look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                Bytes private_data) {
  return static_cast<UdpDatagrams&>(endpoint).look_up(owner, remote, private_data);
}

void introduce(const Datagrams& endpoint, wire::Greeting& greeting, bool encrypted) {
  static_cast<const UdpDatagrams&>(endpoint).introduce(greeting, encrypted);
}

DAT_IB_ADDR_HANDLE remember(Datagrams& endpoint, const Address& host, const wire::Greeting& greeting,
                            const tls::Secrets* secrets) {
  return static_cast<UdpDatagrams&>(endpoint).remember(host, greeting, secrets);
}

void expect_sealed(Datagrams& endpoint, const tls::DatagramKey& key) {
  static_cast<UdpDatagrams&>(endpoint).expect_sealed(key);
}

}  // namespace redat::ia::soft
