// An open adapter. It owns all that is made through it: an abrupt close frees the objects, then the memory
// goes.
#pragma once

#include "tests/support/endpoint.h"
#include "tests/support/target.h"

#include <mutex>

namespace redat::test {

constexpr auto kAllPrivileges = join(DAT_MEM_PRIV_ALL_FLAG, DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
constexpr auto kLocalPrivileges = join(DAT_MEM_PRIV_LOCAL_READ_FLAG, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
constexpr auto kDatagram = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);

// A null EVD means a new one of the endpoint's own; a null zone means the side's.
struct EndpointOptions {
  DAT_COUNT depth = 128;
  DAT_COUNT segments = 4;
  DAT_COMPLETION_FLAGS recv_flags = DAT_COMPLETION_DEFAULT_FLAG;
  DAT_COMPLETION_FLAGS request_flags = DAT_COMPLETION_DEFAULT_FLAG;
  DAT_SERVICE_TYPE service = DAT_SERVICE_TYPE_RC;
  DAT_EVD_HANDLE recv_evd = nullptr;
  DAT_EVD_HANDLE request_evd = nullptr;
  DAT_EVD_HANDLE connect_evd = nullptr;
  DAT_PZ_HANDLE pz = nullptr;
  DAT_SRQ_HANDLE srq = nullptr;

  DAT_EP_ATTR attributes() const;
};

DAT_RETURN try_open(const Place& place, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia, DAT_COUNT qlen = 64);

class Side {
 public:
  explicit Side(const Place& place, DAT_EVD_HANDLE shared_async_evd = nullptr);
  Side(const Side&) = delete;
  ~Side();
  void close(Where where = {});

  DAT_PZ_HANDLE zone(Where where = {}) const;
  DAT_EVD_HANDLE evd(DAT_EVD_FLAGS flags, DAT_COUNT qlen = 16, DAT_CNO_HANDLE cno = nullptr,
                     Where where = {}) const;
  DAT_CNO_HANDLE cno(DAT_OS_WAIT_PROXY_AGENT agent = {}, Where where = {}) const;
  DAT_SRQ_HANDLE srq(DAT_COUNT depth, Where where = {}) const;
  Endpoint endpoint(const EndpointOptions& options = {}, Where where = {}) const;
  Listener listen(DAT_COUNT backlog = 16, DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG,
                  Where where = {}) const;
  Listener listen_on(DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG, Where where = {}) const;
  // This side's address, and a qualifier on which nothing listens.
  Contact vacant() const;

  // Zeroed heap memory, unregistered and registered.
  uint8_t* allocate(size_t size);
  Buffer buffer(size_t size, DAT_MEM_PRIV_FLAGS privileges = kAllPrivileges, DAT_PZ_HANDLE in_zone = nullptr,
                Where where = {});
  DAT_RETURN try_register(Buffer& buffer, DAT_MEM_PRIV_FLAGS privileges = kAllPrivileges,
                          DAT_PZ_HANDLE in_zone = nullptr) const;

  // A provider-specific attribute's value; empty if it is missing.
  std::string attribute(std::string_view name) const;

  DAT_IA_HANDLE ia = nullptr;
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_PZ_HANDLE pz = nullptr;
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};

 private:
  Contact at(DAT_CONN_QUAL qualifier) const;

  int network_;
  std::mutex memory_mutex_;
  std::vector<void*> memory_;
};

// Sends one checked message. Both endpoints' DTO EVDs must be empty, and no receive posted.
void expect_delivery(Side& from_side, const Endpoint& from, Side& to_side, const Endpoint& to,
                     Where where = {});

// The host part of an IPv4 or IPv6 address, as text.
std::string host_of(const sockaddr* address);

}  // namespace redat::test
