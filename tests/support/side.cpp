#include "tests/support/side.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

namespace redat::test {
namespace {

// Below the kernel's ephemeral ports, and far from where other processes are counting.
DAT_CONN_QUAL next_qualifier() {
  static std::atomic<unsigned> count;
  return 10000 + (getpid() * 1543U + count.fetch_add(1, std::memory_order_relaxed)) % 20000;
}

}  // namespace

DAT_EP_ATTR EndpointOptions::attributes() const {
  return {.service_type = service,
          .max_message_size = static_cast<DAT_SEG_LENGTH>(service == kDatagram ? kKiB : 8 * kMiB),
          .max_rdma_size = 8 * kMiB,
          .qos = DAT_QOS_BEST_EFFORT,
          .recv_completion_flags = recv_flags,
          .request_completion_flags = request_flags,
          .max_recv_dtos = depth,
          .max_request_dtos = depth,
          .max_recv_iov = segments,
          .max_request_iov = segments,
          .max_rdma_read_in = 4,
          .max_rdma_read_out = 4,
          .srq_soft_hw = DAT_HW_DEFAULT,
          .max_rdma_read_iov = segments,
          .max_rdma_write_iov = segments};
}

DAT_RETURN try_open(const Place& place, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia, DAT_COUNT qlen) {
  const Visit visit(place);
  return dat_ia_open(const_cast<char*>(place.adapter.c_str()), qlen, async_evd, ia);
}

Side::Side(const Place& place, DAT_EVD_HANDLE shared_async_evd)
    : async_evd(shared_async_evd), network_(place.network) {
  require_success(try_open(place, &async_evd, &ia), "dat_ia_openv");
  try {
    OK(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider));
    pz = zone();
  } catch (...) {
    dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
    throw;
  }
}

Side::~Side() {
  if (ia != nullptr) {
    if (const DAT_RETURN result = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); result != DAT_SUCCESS) {
      std::fprintf(stderr, "an abrupt dat_ia_close gave %s\n", describe(result).c_str());
      std::abort();
    }
  }
  for (void* block : memory_) std::free(block);
}

void Side::close(Where where) {
  require_success(dat_ia_close(std::exchange(ia, nullptr), DAT_CLOSE_ABRUPT_FLAG), "dat_ia_close", where);
}

DAT_PZ_HANDLE Side::zone(Where where) const {
  DAT_PZ_HANDLE made = nullptr;
  require_success(dat_pz_create(ia, &made), "dat_pz_create", where);
  return made;
}

DAT_EVD_HANDLE Side::evd(DAT_EVD_FLAGS flags, DAT_COUNT qlen, DAT_CNO_HANDLE cno, Where where) const {
  DAT_EVD_HANDLE made = nullptr;
  require_success(dat_evd_create(ia, qlen, cno, flags, &made), "dat_evd_create", where);
  return made;
}

DAT_CNO_HANDLE Side::cno(DAT_OS_WAIT_PROXY_AGENT agent, Where where) const {
  DAT_CNO_HANDLE made = nullptr;
  require_success(dat_cno_create(ia, agent, &made), "dat_cno_create", where);
  return made;
}

DAT_SRQ_HANDLE Side::srq(DAT_COUNT depth, Where where) const {
  DAT_SRQ_ATTR attributes{.max_recv_dtos = depth, .max_recv_iov = 4, .low_watermark = DAT_SRQ_LW_DEFAULT};
  DAT_SRQ_HANDLE made = nullptr;
  require_success(dat_srq_create(ia, pz, &attributes, &made), "dat_srq_create", where);
  return made;
}

Endpoint Side::endpoint(const EndpointOptions& options, Where where) const {
  const auto given_or_new = [&](DAT_EVD_HANDLE given, DAT_EVD_FLAGS flags, DAT_COUNT qlen) {
    return given != nullptr ? given : evd(flags, qlen, nullptr, where);
  };
  Endpoint made{.recv_evd = given_or_new(options.recv_evd, DAT_EVD_DTO_FLAG, options.depth),
                .request_evd = given_or_new(options.request_evd,
                                            join(DAT_EVD_DTO_FLAG, DAT_EVD_RMR_BIND_FLAG), options.depth),
                .connect_evd = given_or_new(options.connect_evd, DAT_EVD_CONNECTION_FLAG, 16),
                .network = network_};
  const Visit visit(network_);
  const DAT_EP_ATTR attributes = options.attributes();
  DAT_PZ_HANDLE in_zone = options.pz != nullptr ? options.pz : pz;
  if (options.srq != nullptr) {
    require_success(dat_ep_create_with_srq(ia, in_zone, made.recv_evd, made.request_evd, made.connect_evd,
                                           options.srq, &attributes, &made.handle),
                    "dat_ep_create_with_srq", where);
  } else {
    require_success(dat_ep_create(ia, in_zone, made.recv_evd, made.request_evd, made.connect_evd, &attributes,
                                  &made.handle),
                    "dat_ep_create", where);
  }
  return made;
}

Listener Side::listen(DAT_COUNT backlog, DAT_PSP_FLAGS flags, Where where) const {
  return listen_on(evd(DAT_EVD_CR_FLAG, backlog, nullptr, where), flags, where);
}

Listener Side::listen_on(DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags, Where where) const {
  const Visit visit(network_);
  for (int attempt = 0;; ++attempt) {
    Listener made{at(next_qualifier()), nullptr, evd};
    const DAT_RETURN result = dat_psp_create(ia, made.qualifier, evd, flags, &made.handle);
    if (DAT_GET_TYPE(result) == DAT_CONN_QUAL_IN_USE && attempt < 1000) continue;
    require_success(result, "dat_psp_create", where);
    return made;
  }
}

Contact Side::vacant() const {
  const Listener probe = listen();
  OK(dat_psp_free(probe.handle));
  OK(dat_evd_free(probe.evd));
  return at(probe.qualifier);
}

Contact Side::at(DAT_CONN_QUAL qualifier) const {
  Contact contact{.qualifier = qualifier};
  const sockaddr* own = limits.ia_address_ptr;
  std::memcpy(&contact.address, own, own->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
  return contact;
}

uint8_t* Side::allocate(size_t size) {
  const std::lock_guard lock(memory_mutex_);
  memory_.push_back(std::calloc(1, size));
  REQUIRE(memory_.back() != nullptr);
  return static_cast<uint8_t*>(memory_.back());
}

Buffer Side::buffer(size_t size, DAT_MEM_PRIV_FLAGS privileges, DAT_PZ_HANDLE in_zone, Where where) {
  Buffer made{allocate(size), size};
  require_success(try_register(made, privileges, in_zone), "dat_lmr_create", where);
  return made;
}

DAT_RETURN Side::try_register(Buffer& buffer, DAT_MEM_PRIV_FLAGS privileges, DAT_PZ_HANDLE in_zone) const {
  DAT_VLEN size = 0;
  DAT_VADDR address = 0;
  return dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = buffer.data}, buffer.size,
                        in_zone != nullptr ? in_zone : pz, privileges, DAT_VA_TYPE_VA, &buffer.lmr,
                        &buffer.lmr_context, &buffer.rmr_context, &size, &address);
}

std::string Side::attribute(std::string_view name) const {
  for (DAT_COUNT i = 0; i < provider.num_provider_specific_attr; ++i) {
    if (provider.provider_specific_attr[i].name == name) return provider.provider_specific_attr[i].value;
  }
  return {};
}

void expect_delivery(Side& from_side, const Endpoint& from, Side& to_side, const Endpoint& to, Where where) {
  constexpr uint64_t kId = 424242;
  const Buffer source = from_side.buffer(200).fill(kId);
  const Buffer sink = to_side.buffer(200);
  to.recv(sink, kId, Endpoint::kPlain, where);
  from.send(source, kId, Endpoint::kPlain, where);
  to.received(kId, where);
  from.completed(kId, where);
  require(sink.holds(kId), "the message arrived intact", where);
  OK(dat_lmr_free(source.lmr));
  OK(dat_lmr_free(sink.lmr));
}

std::string host_of(const sockaddr* address) {
  REQUIRE(address != nullptr);
  const void* host = &reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  if (address->sa_family == AF_INET6) host = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  char text[INET6_ADDRSTRLEN];
  REQUIRE(inet_ntop(address->sa_family, host, text, sizeof text) != nullptr);
  return text;
}

}  // namespace redat::test
