#include "tools/fabric/channel.h"

#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <thread>

#include "tools/fabric/error.h"
#include "tools/fabric/status.h"

namespace redat::fabric {
namespace {

using std::chrono::milliseconds;

// Three times the node table of a subnet that uses every unicast LID.
constexpr int kLongestReply = 16 << 20;
constexpr int kMostRedirections = 2;

struct ServiceTraits {
  const char* name;
  uint8_t management_class;
  uint8_t class_version;
  uint8_t rmpp_version;  // Not zero: the kernel reassembles long replies.
  size_t data_offset;
  uint32_t queue_pair;
};

const ServiceTraits& traits(Service service) {
  static constexpr std::array<ServiceTraits, 3> kTraits{{
      {"the SA", UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, IB_SA_DATA_OFFS, 1},
      {"the performance agent", UMAD_CLASS_PERF_MGMT, 1, 0, IB_PC_DATA_OFFS, 1},
      {"the management agent", UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, IB_SMP_DATA_OFFS, 0},
  }};
  return kTraits[static_cast<size_t>(service)];
}

// The kernel puts its agent's number in a transaction id's high half, so only the low half is ours.
uint32_t next_transaction_id() {
  static std::atomic<uint32_t> next{
      static_cast<uint32_t>(std::chrono::steady_clock::now().time_since_epoch().count())};
  return next.fetch_add(1, std::memory_order_relaxed);
}

// libibumad returns -EIO or -EPERM for most failures, and leaves the cause in errno.
[[noreturn]] void throw_local(const char* action, const LocalPort& port, int result) {
  const int cause = errno != 0 ? errno : -result;
  throw Error(Fault::no_access, std::string("cannot ") + action + " " + port.name() + ": " +
                                    std::generic_category().message(cause));
}

void require_length(const Reply& reply, size_t needed) {
  if (reply.mad.size() >= needed) return;
  throw Error(Fault::bad_reply, "the reply from " + reply.source +
                                    " is short: " + std::to_string(reply.mad.size()) + " bytes of at least " +
                                    std::to_string(needed));
}

void check_not_aborted(Reply& reply) {
  if (reply.service != Service::administration || reply.mad.size() < offsetof(umad_rmpp_packet, data)) return;
  uint8_t* mad = reply.mad.data();
  if (!(mad_get_field(mad, 0, IB_SA_RMPP_FLAGS_F) & IB_RMPP_FLAG_ACTIVE)) return;
  const uint32_t type = mad_get_field(mad, 0, IB_SA_RMPP_TYPE_F);
  const auto status = static_cast<uint8_t>(mad_get_field(mad, 0, IB_SA_RMPP_STATUS_F));
  if (type <= IB_RMPP_TYPE_DATA && status == 0) return;
  const char* verb = type == IB_RMPP_TYPE_STOP    ? " stopped"
                     : type == IB_RMPP_TYPE_ABORT ? " aborted"
                                                  : " garbled";
  throw Error(Fault::bad_reply, reply.source + verb + " its reply: " + rmpp_status_text(status));
}

void check_header(const Request& request, Reply& reply) {
  require_length(reply, sizeof(umad_hdr));
  check_not_aborted(reply);
  const auto expect = [&reply](const char* what, MAD_FIELDS field, uint32_t wanted) {
    const uint32_t seen = mad_get_field(reply.mad.data(), 0, field);
    if (seen == wanted) return;
    throw Error(Fault::bad_reply, "the reply from " + reply.source + " is inconsistent: its " + what +
                                      " is " + hex(seen, 2) + ", not " + hex(wanted, 2));
  };
  expect("base version", IB_MAD_BASEVER_F, UMAD_BASE_VERSION);
  expect("class", IB_MAD_MGMTCLASS_F, traits(request.service).management_class);
  expect("response bit", IB_MAD_RESPONSE_F, 1);
  reply.status = static_cast<uint16_t>(mad_get_field(reply.mad.data(), 0, IB_MAD_STATUS_F));
  // A refusal or a redirection need not echo the rest.
  if (reply.status != 0) return;
  expect("class version", IB_MAD_CLASSVER_F, traits(request.service).class_version);
  expect("method", IB_MAD_METHOD_F, static_cast<uint32_t>(request.method));
  expect("attribute", IB_MAD_ATTRID_F, request.attribute);
}

bool is_busy(const Reply& reply) {
  return (reply.status & UMAD_STATUS_BUSY) ||
         (reply.service == Service::administration && reply.status >> 8 == UMAD_SA_STATUS_NO_RESOURCES);
}

std::string status_text(const Reply& reply) {
  return mad_status_text(traits(reply.service).management_class, reply.status);
}

}  // namespace

Patience Patience::within(std::chrono::duration<double> time) {
  // An unanswered query takes 1 + 2 + 4 timeouts.
  constexpr double kTimeouts = 2 * 7 + 2;
  constexpr double kLongestMs = 4000;
  return {milliseconds(static_cast<int>(std::clamp(time.count() * 1000 / kTimeouts, 1.0, kLongestMs)))};
}

std::span<uint8_t> Reply::data(size_t at_least) {
  if (status != 0) throw Error(Fault::refused, source + " refused the query: " + status_text(*this));
  const size_t offset = traits(service).data_offset;
  require_length(*this, offset + at_least);
  return std::span(mad).subspan(offset);
}

// To the GID that every subnet's administrator answers on.
static void address_globally(ib_mad_addr_t& address, const Gid& own) {
  constexpr uint8_t kAdministratorGuid[] = {2, 0, 0, 0, 0, 0, 0, 2};
  address.grh_present = 1;
  std::memcpy(address.gid, &own, sizeof address.gid);
  std::memcpy(address.gid + sizeof address.gid - sizeof kAdministratorGuid, kAdministratorGuid,
              sizeof kAdministratorGuid);
}

struct Channel::Route {
  Lid lid;
  uint8_t sl;
  uint16_t pkey;
  uint32_t queue_pair;
  uint32_t qkey;

  // A redirection carries a ClassPortInfo that names where to ask instead.
  void follow(Reply& reply) {
    const size_t offset = traits(reply.service).data_offset;
    require_length(reply, offset + sizeof(umad_class_port_info));
    const auto field = [&](MAD_FIELDS name) { return mad_get_field(reply.mad.data() + offset, 0, name); };
    lid = static_cast<Lid>(field(IB_CPI_REDIRECT_LID_F));
    if (lid == 0) throw Error(Fault::refused, reply.source + " redirected the query, but named no LID");
    sl = static_cast<uint8_t>(field(IB_CPI_REDIRECT_SL_F));
    queue_pair = field(IB_CPI_REDIRECT_QP_F);
    qkey = field(IB_CPI_REDIRECT_QKEY_F);
    const auto named = static_cast<uint16_t>(field(IB_CPI_REDIRECT_PKEY_F));
    if (partition_of(named) != 0) pkey = named;
  }
};

Channel::Channel(const LocalPort& port, Patience patience) : port_(port), patience_(patience) {
  errno = 0;
  descriptor_ = umad_open_port(port.device.c_str(), port.number);
  if (descriptor_ < 0) throw_local("open the management device of", port_, descriptor_);
}

Channel::~Channel() {
  for (const int registered : agents_) {
    if (registered >= 0) umad_unregister(descriptor_, registered);
  }
  umad_close_port(descriptor_);
}

Reply Channel::ask(const Request& request) {
  const ServiceTraits& service = traits(request.service);
  Route route{request.lid, request.sl, request.pkey, service.queue_pair, service.queue_pair ? UMAD_QKEY : 0};
  milliseconds timeout = patience_.timeout;
  std::string busy;  // Stays set through later silence: whoever said "busy" is there.
  int redirections = 0;
  for (int attempt = 1;;) {
    Reply reply{std::string(service.name) + " at LID " + std::to_string(route.lid), request.service, 0, {}};
    // A new id for each attempt, so that no late part of an earlier reply can pass for this one.
    const uint32_t id = next_transaction_id();
    send(request, route, id, timeout);
    // The kernel reports most timeouts itself, but not all: after an RMPP abort, it may say nothing.
    auto mad = receive(id, Clock::now() + timeout);
    if (mad) {
      reply.mad = std::move(*mad);
      check_header(request, reply);
      if (is_busy(reply)) {
        busy = status_text(reply);
      } else if (reply.status & UMAD_STATUS_REDIRECT) {
        if (++redirections > kMostRedirections) {
          throw Error(Fault::refused, reply.source + " keeps redirecting the query");
        }
        route.follow(reply);
        continue;
      } else {
        return reply;
      }
    }
    if (attempt >= patience_.attempts) {
      const std::string tries = " " + std::to_string(attempt) + (attempt == 1 ? " attempt" : " attempts");
      if (busy.empty()) throw Error(Fault::timeout, reply.source + " did not answer in" + tries);
      throw Error(Fault::busy,
                  reply.source.append(" was still busy after").append(tries).append(": ").append(busy));
    }
    if (mad) std::this_thread::sleep_for(timeout / 4);
    ++attempt;
    timeout *= 2;
  }
}

int Channel::agent(Service service) {
  int& registered = agents_[static_cast<size_t>(service)];
  if (registered >= 0) return registered;
  const ServiceTraits& wanted = traits(service);
  errno = 0;
  // With no method mask, the agent receives only the replies to its own requests.
  registered =
      umad_register(descriptor_, wanted.management_class, wanted.class_version, wanted.rmpp_version, nullptr);
  if (registered < 0) throw_local("register a management agent on", port_, registered);
  return registered;
}

void Channel::send(const Request& request, const Route& route, uint32_t id, milliseconds timeout) {
  const ServiceTraits& service = traits(request.service);
  std::vector<uint8_t> packet(umad_size() + IB_MAD_SIZE);
  auto* mad = static_cast<uint8_t*>(umad_get_mad(packet.data()));
  mad_set_field(mad, 0, IB_MAD_BASEVER_F, UMAD_BASE_VERSION);
  mad_set_field(mad, 0, IB_MAD_MGMTCLASS_F, service.management_class);
  mad_set_field(mad, 0, IB_MAD_CLASSVER_F, service.class_version);
  mad_set_field(mad, 0, IB_MAD_METHOD_F, static_cast<uint32_t>(request.method));
  mad_set_field64(mad, 0, IB_MAD_TRID_F, id);
  mad_set_field(mad, 0, IB_MAD_ATTRID_F, request.attribute);
  if (request.service == Service::administration) {
    mad_set_field64(mad, 0, IB_SA_COMPMASK_F, request.component_mask);
  }
  std::memcpy(mad + service.data_offset, request.data.data(), request.data.size());
  umad_set_addr(packet.data(), route.lid, static_cast<int>(route.queue_pair), route.sl,
                static_cast<int>(route.qkey));
  umad_set_pkey(packet.data(), port_.pkey_index(route.pkey).value_or(0));

  const int sender = agent(request.service);
  const auto transmit = [&] {
    errno = 0;
    return umad_send(descriptor_, sender, packet.data(), IB_MAD_SIZE, static_cast<int>(timeout.count()), 0);
  };
  int result = transmit();
  // Only this refusal tells that the port requires a global route header, as a virtual function's does.
  if (result < 0 && errno == EINVAL && request.service == Service::administration) {
    address_globally(*umad_get_mad_addr(packet.data()), port_.gid);
    result = transmit();
  }
  if (result < 0) throw_local("send on", port_, result);
}

std::optional<std::vector<uint8_t>> Channel::receive(uint32_t id, Clock::time_point deadline) {
  int capacity = IB_MAD_SIZE;
  std::vector<uint8_t> packet;
  for (;;) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return std::nullopt;
    packet.resize(umad_size() + static_cast<size_t>(capacity));
    int length = capacity;
    errno = 0;
    const int result = umad_recv(descriptor_, packet.data(), &length, static_cast<int>(left));
    if (result == -ENOSPC && length > capacity) {
      // The kernel keeps the reply and tells its length. It has arrived, so growing must not time it out.
      if (length > kLongestReply) {
        throw Error(Fault::bad_reply,
                    "a reply of " + std::to_string(length) + " bytes is longer than any subnet's table");
      }
      capacity = length;
      deadline = std::max(deadline, Clock::now() + patience_.timeout);
      continue;
    }
    if (result == -ETIMEDOUT) return std::nullopt;
    if (result < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (result < 0) throw_local("receive on", port_, result);

    auto* mad = static_cast<uint8_t*>(umad_get_mad(packet.data()));
    // What is too short to hold an id goes on to be reported as short.
    const bool has_id = static_cast<size_t>(length) >= offsetof(umad_hdr, attr_id);
    if (has_id && static_cast<uint32_t>(mad_get_field64(mad, 0, IB_MAD_TRID_F)) != id) continue;
    // The kernel hands the request back, with a status, when it gives up on it.
    const int status = umad_status(packet.data());
    if (status == ETIMEDOUT) return std::nullopt;
    errno = 0;
    if (status != 0) throw_local("deliver a query from", port_, -status);
    return std::vector<uint8_t>(mad, mad + length);
  }
}

}  // namespace redat::fabric
