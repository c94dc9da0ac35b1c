#include "tools/common/dat_objects.h"

#include <arpa/inet.h>
#include <dat2/redat.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>

#include "tools/common/escape.h"

namespace redat::tools {
namespace {

DAT_COUNT to_count(size_t value) {
  return static_cast<DAT_COUNT>(std::min<size_t>(value, std::numeric_limits<DAT_COUNT>::max()));
}

DAT_TIMEOUT to_timeout(std::chrono::microseconds timeout) {
  return static_cast<DAT_TIMEOUT>(std::clamp<int64_t>(timeout.count(), 0, DAT_TIMEOUT_INFINITE - 1));
}

// The API takes private data through a pointer to non-const, but only reads it.
DAT_PVOID to_pointer(std::string_view data) {
  return data.empty() ? nullptr : const_cast<char*>(data.data());
}

// Null under another DAT library.
auto open_failure_function() {
  return reinterpret_cast<decltype(&redat_open_failure)>(dlsym(RTLD_DEFAULT, "redat_open_failure"));
}

// Only redat's registry heeds the variable.
const char* forced_adapter() {
  const char* const forced = secure_getenv("REDAT_ADAPTER");
  return forced != nullptr && *forced != '\0' && open_failure_function() != nullptr ? forced : nullptr;
}

template <typename To, typename From>
To leading_bytes(const From& from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Null unless redat's provider is loaded, which it then stays.
void* provider_function(const char* name) {
  const std::unique_ptr<void, int (*)(void*)> provider(dlopen("libredat.so.2", RTLD_NOW | RTLD_NOLOAD),
                                                       dlclose);
  return provider ? dlsym(provider.get(), name) : nullptr;
}

}  // namespace

std::string describe(DAT_RETURN code) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  if (dat_strerror(code, &type, &subtype) != DAT_SUCCESS) return "DAT_RETURN " + std::to_string(code);
  return subtype == nullptr || *subtype == '\0' ? type : std::string(type) + " (" + subtype + ")";
}

#define REDAT_NAME_CASE(enumerator) \
  case enumerator:                  \
    return #enumerator

std::string describe(DAT_EVENT_NUMBER event) {
  switch (event) {
    REDAT_NAME_CASE(DAT_DTO_COMPLETION_EVENT);
    REDAT_NAME_CASE(DAT_CONNECTION_REQUEST_EVENT);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_ESTABLISHED);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_PEER_REJECTED);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_DISCONNECTED);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_BROKEN);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_TIMED_OUT);
    REDAT_NAME_CASE(DAT_CONNECTION_EVENT_UNREACHABLE);
    default:
      return "event " + std::to_string(event);
  }
}

std::string describe(DAT_DTO_COMPLETION_STATUS status) {
  switch (status) {
    REDAT_NAME_CASE(DAT_DTO_SUCCESS);
    REDAT_NAME_CASE(DAT_DTO_ERR_FLUSHED);
    REDAT_NAME_CASE(DAT_DTO_ERR_LOCAL_LENGTH);
    REDAT_NAME_CASE(DAT_DTO_ERR_LOCAL_EP);
    REDAT_NAME_CASE(DAT_DTO_ERR_LOCAL_PROTECTION);
    REDAT_NAME_CASE(DAT_DTO_ERR_BAD_RESPONSE);
    REDAT_NAME_CASE(DAT_DTO_ERR_REMOTE_ACCESS);
    REDAT_NAME_CASE(DAT_DTO_ERR_REMOTE_RESPONDER);
    REDAT_NAME_CASE(DAT_DTO_ERR_TRANSPORT);
    REDAT_NAME_CASE(DAT_DTO_ERR_RECEIVER_NOT_READY);
    REDAT_NAME_CASE(DAT_DTO_ERR_PARTIAL_PACKET);
    default:
      return "completion status " + std::to_string(status);
  }
}

#undef REDAT_NAME_CASE

DatError::DatError(DAT_RETURN code, std::string_view call, std::string_view reason)
    : std::runtime_error(std::string(call) + ": " + describe(code) + (reason.empty() ? "" : ": ") +
                         std::string(reason)),
      code_(code) {}

void throw_dat_error(DAT_RETURN code, const char* call) { throw DatError(code, call, provider_reason()); }

std::string Address::text() const {
  const auto v4 = leading_bytes<sockaddr_in>(bytes);
  const auto v6 = leading_bytes<sockaddr_in6>(bytes);
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* host = v4.sin_family == AF_INET ? static_cast<const void*>(&v4.sin_addr) : &v6.sin6_addr;
  return inet_ntop(v4.sin_family, host, text.data(), text.size()) != nullptr ? text.data() : "unknown";
}

Address Address::of(const sockaddr* address) {
  Address copy;
  std::memcpy(copy.bytes.data(), address,
              address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr));
  return copy;
}

std::optional<Address> Address::parse(const std::string& text) {
  Address address;
  sockaddr_in v4{};
  sockaddr_in6 v6{};
  if (inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1) {
    v4.sin_family = AF_INET;
    std::memcpy(address.bytes.data(), &v4, sizeof v4);
  } else if (inet_pton(AF_INET6, text.c_str(), &v6.sin6_addr) == 1) {
    v6.sin6_family = AF_INET6;
    std::memcpy(address.bytes.data(), &v6, sizeof v6);
  } else {
    return std::nullopt;
  }
  return address;
}

std::string open_failure() {
  const auto function = open_failure_function();
  const std::string reason = function != nullptr ? function() : "";
  // It begins with the adapter's name, in quotes.
  const size_t after_name = std::min(reason.find("\": "), reason.find("\" (from REDAT_ADAPTER): "));
  return after_name == std::string::npos ? reason : reason.substr(reason.find(": ", after_name) + 2);
}

Adapter::Adapter(const std::string& name) {
  const char* const forced = forced_adapter();
  name_ = forced != nullptr ? forced : name;
  label_ = "'" + escape(name_) + (forced != nullptr ? "' (from REDAT_ADAPTER)" : "'");
  constexpr DAT_COUNT kAsyncEvents = 64;
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE opened = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_ia_open(const_cast<char*>(name.c_str()), kAsyncEvents, &async, &opened);
  if (code != DAT_SUCCESS) throw DatError(code, "cannot open adapter " + label_, open_failure());
  *ia_.out() = opened;

  DAT_PROVIDER_ATTR& provider = provider_limits_;
  check(dat_ia_query(get(), &async, DAT_IA_FIELD_ALL, &limits_, DAT_PROVIDER_FIELD_ALL, &provider),
        "dat_ia_query");
  provider_ = escape({provider.provider_name, strnlen(provider.provider_name, DAT_NAME_MAX_LENGTH)}) + " " +
              std::to_string(provider.provider_version_major) + "." +
              std::to_string(provider.provider_version_minor);
  check(dat_pz_create(get(), zone_.out()), "dat_pz_create");
}

std::string Adapter::attribute(std::string_view name) const {
  for (DAT_COUNT i = 0; i < provider_limits_.num_provider_specific_attr; ++i) {
    const DAT_NAMED_ATTR& named = provider_limits_.provider_specific_attr[i];
    if (named.name == name) return named.value;
  }
  return "";
}

Evd::Evd(const Adapter& adapter, size_t length, DAT_EVD_FLAGS flags) {
  check(dat_evd_create(adapter.get(), to_count(length), DAT_HANDLE_NULL, flags, evd_.out()),
        "dat_evd_create");
}

bool Evd::wait(DAT_EVENT& event, std::chrono::microseconds timeout) const {
  DAT_COUNT more = 0;
  const DAT_RETURN code = dat_evd_wait(get(), to_timeout(timeout), 1, &event, &more);
  if (DAT_GET_TYPE(code) == DAT_TIMEOUT_EXPIRED || DAT_GET_TYPE(code) == DAT_INTERRUPTED_CALL) return false;
  check(code, "dat_evd_wait");
  return true;
}

Region::Region(const Adapter& adapter, void* memory, size_t length, DAT_UINT32 privileges,
               const SharedMemoryId* shared_id)
    : address_(reinterpret_cast<uintptr_t>(memory)) {
  DAT_REGION_DESCRIPTION where{.for_va = memory};
  if (shared_id != nullptr) {
    where.for_shared_memory = {memory,
                               reinterpret_cast<DAT_LMR_COOKIE>(const_cast<char*>(shared_id->data()))};
  }
  DAT_VLEN registered_length = 0;
  DAT_VADDR registered_address = 0;
  check(dat_lmr_create(adapter.get(),
                       shared_id != nullptr ? DAT_MEM_TYPE_SHARED_VIRTUAL : DAT_MEM_TYPE_VIRTUAL, where,
                       length, adapter.zone(), static_cast<DAT_MEM_PRIV_FLAGS>(privileges), DAT_VA_TYPE_VA,
                       lmr_.out(), &lmr_context_, &rmr_context_, &registered_length, &registered_address),
        "dat_lmr_create");
}

Endpoint::Endpoint(const Adapter& adapter, const Evd& receives, const Evd& requests, const Evd& connections,
                   const Shape& shape) {
  const DAT_IA_ATTR& limits = adapter.limits();
  DAT_EP_ATTR attributes{};
  attributes.service_type =
      shape.datagrams ? static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD) : DAT_SERVICE_TYPE_RC;
  attributes.max_message_size =
      shape.datagrams ? static_cast<DAT_SEG_LENGTH>(std::stoul(adapter.attribute("DAT_IB_TRANSPORT_MTU")))
                      : limits.max_message_size;
  attributes.max_rdma_size = limits.max_rdma_size;
  attributes.max_recv_dtos = to_count(shape.receives);
  attributes.max_request_dtos = to_count(shape.requests);
  attributes.max_recv_iov = attributes.max_request_iov = attributes.max_rdma_write_iov =
      to_count(shape.segments);
  attributes.max_rdma_read_iov = to_count(shape.read_segments);
  attributes.max_rdma_read_in = std::min(to_count(shape.reads), limits.max_rdma_read_per_ep_in);
  attributes.max_rdma_read_out = std::min(to_count(shape.reads), limits.max_rdma_read_per_ep_out);
  if (shape.shared_queue != nullptr) {
    attributes.srq_soft_hw = DAT_HW_DEFAULT;
    check(dat_ep_create_with_srq(adapter.get(), adapter.zone(), receives.get(), requests.get(),
                                 connections.get(), shape.shared_queue, &attributes, ep_.out()),
          "dat_ep_create_with_srq");
    return;
  }
  check(dat_ep_create(adapter.get(), adapter.zone(), receives.get(), requests.get(), connections.get(),
                      &attributes, ep_.out()),
        "dat_ep_create");
}

void Endpoint::connect(const Address& address, DAT_CONN_QUAL qualifier, std::chrono::microseconds timeout,
                       std::string_view private_data) const {
  sockaddr_storage aligned{};
  std::memcpy(&aligned, address.bytes.data(), address.bytes.size());
  check(dat_ep_connect(get(), reinterpret_cast<sockaddr*>(&aligned), qualifier, to_timeout(timeout),
                       to_count(private_data.size()), to_pointer(private_data), DAT_QOS_BEST_EFFORT,
                       DAT_CONNECT_DEFAULT_FLAG),
        "dat_ep_connect");
}

void Endpoint::accept(DAT_CR_HANDLE request, std::string_view private_data) const {
  check(dat_cr_accept(request, get(), to_count(private_data.size()), to_pointer(private_data)),
        "dat_cr_accept");
}

void Endpoint::disconnect(DAT_CLOSE_FLAGS flags) const {
  check(dat_ep_disconnect(get(), flags), "dat_ep_disconnect");
}

Listener::Listener(const Adapter& adapter, const Evd& requests, DAT_CONN_QUAL qualifier)
    : qualifier_(qualifier) {
  if (qualifier != 0) {
    check(dat_psp_create(adapter.get(), qualifier, requests.get(), DAT_PSP_CONSUMER_FLAG, psp_.out()),
          "dat_psp_create");
    return;
  }
  check(dat_psp_create_any(adapter.get(), &qualifier_, requests.get(), DAT_PSP_CONSUMER_FLAG, psp_.out()),
        "dat_psp_create_any");
}

std::string provider_reason() {
  void* const reason = provider_function("redat_provider_reason");
  return reason != nullptr ? reinterpret_cast<decltype(&redat_provider_reason)>(reason)() : "";
}

std::vector<ConnectionFailure> connection_failures(DAT_HANDLE object, DAT_UINT64& next) {
  std::vector<ConnectionFailure> failures;
  void* const list = provider_function("redat_provider_failures");
  const auto add = [](void* to, const char* peer, int status, const char* reason) {
    static_cast<std::vector<ConnectionFailure>*>(to)->push_back({peer, status, reason});
  };
  if (list != nullptr)
    reinterpret_cast<decltype(&redat_provider_failures)>(list)(object, &next, add, &failures);
  return failures;
}

std::string explain_ending(const DAT_EVENT& event) {
  DAT_UINT64 first = 0;
  const auto failures = connection_failures(event.evd_handle, first);
  return describe(event.event_number) + (failures.empty() ? "" : ": " + escape(failures.back().reason));
}

std::string_view private_data(DAT_CR_HANDLE request) {
  DAT_CR_PARAM parameters{};
  check(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters), "dat_cr_query");
  return {static_cast<const char*>(parameters.private_data),
          static_cast<size_t>(parameters.private_data_size)};
}

std::string_view private_data(const DAT_EVENT& event) {
  const DAT_CONNECTION_EVENT_DATA& data = event.event_data.connect_event_data;
  return {static_cast<const char*>(data.private_data), static_cast<size_t>(data.private_data_size)};
}

DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& event) {
  return leading_bytes<DAT_IB_EXTENSION_EVENT_DATA>(event.event_extension_data);
}

}  // namespace redat::tools
