// Move-only owners of DAT objects, over the public API alone. A failed call throws DatError.
// Declare an Adapter before the objects made from it, and EVDs before the endpoints that use them.
#pragma once

#include <dat2/dat_ib_types.h>
#include <dat2/udat.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace redat::tools {

// "DAT_INVALID_STATE (DAT_INVALID_STATE_EP_CONNECTED)"
std::string describe(DAT_RETURN code);
std::string describe(DAT_EVENT_NUMBER event);
std::string describe(DAT_DTO_COMPLETION_STATUS status);

class DatError : public std::runtime_error {
 public:
  DatError(DAT_RETURN code, std::string_view call, std::string_view reason = {});
  DAT_RETURN code() const { return code_; }

 private:
  DAT_RETURN code_;
};

[[noreturn]] void throw_dat_error(DAT_RETURN code, const char* call);

inline void check(DAT_RETURN code, const char* call) {
  if (code != DAT_SUCCESS) [[unlikely]]
    throw_dat_error(code, call);
}

template <DAT_RETURN (*kFree)(DAT_HANDLE)>
class Handle {
 public:
  Handle() = default;
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(handle_, other.handle_);
    other.reset();
    return *this;
  }
  ~Handle() { reset(); }

  DAT_HANDLE get() const { return handle_; }
  void reset() {
    if (handle_ != nullptr) kFree(std::exchange(handle_, nullptr));
  }
  // For the call that creates the object.
  DAT_HANDLE* out() { return &handle_; }

 private:
  DAT_HANDLE handle_ = nullptr;
};

// An adapter's address. It is plain bytes, so it can be sent to a peer.
struct Address {
  std::array<unsigned char, sizeof(sockaddr_in6)> bytes{};

  // Numeric form, without a port.
  std::string text() const;
  bool is_loopback() const { return text().starts_with("127.") || text() == "::1"; }
  static Address of(const sockaddr* address);
  // Takes a numeric IPv4 or IPv6 address.
  static std::optional<Address> parse(const std::string& text);
};

// Why this thread's last open failed, without the adapter's name. Empty under another DAT library.
std::string open_failure();

// An open IA with one protection zone.
class Adapter {
 public:
  explicit Adapter(const std::string& name);

  // The adapter that was opened: REDAT_ADAPTER may have put it in place of the one asked for.
  const std::string& name() const { return name_; }
  // That name for a message: quoted, and with its origin if it is that variable.
  const std::string& label() const { return label_; }
  // For a message about an adapter that is on loopback, where other hosts cannot reach it.
  std::string way_off_loopback() const {
    return name_ == "redat-auto"
               ? "no other interface is up and has a carrier; see `ip link`"
               : "in place of " + label_ + ", name redat-auto, or one such as redat-auto-eth0";
  }
  DAT_IA_HANDLE get() const { return ia_.get(); }
  DAT_PZ_HANDLE zone() const { return zone_.get(); }
  const DAT_IA_ATTR& limits() const { return limits_; }
  const DAT_PROVIDER_ATTR& provider_limits() const { return provider_limits_; }
  // A provider-specific attribute's value; empty if it is missing.
  std::string attribute(std::string_view name) const;
  Address address() const { return Address::of(limits_.ia_address_ptr); }
  // Its name and version, such as "redat 1.0".
  const std::string& provider() const { return provider_; }

 private:
  static DAT_RETURN close(DAT_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

  Handle<close> ia_;
  Handle<dat_pz_free> zone_;
  DAT_IA_ATTR limits_{};
  DAT_PROVIDER_ATTR provider_limits_{};
  std::string name_;
  std::string label_;
  std::string provider_;
};

class Evd {
 public:
  Evd(const Adapter& adapter, size_t length, DAT_EVD_FLAGS flags);

  DAT_EVD_HANDLE get() const { return evd_.get(); }

  // False if the queue is empty.
  bool dequeue(DAT_EVENT& event) const {
    const DAT_RETURN code = dat_evd_dequeue(evd_.get(), &event);
    if (code == DAT_SUCCESS) return true;
    if (DAT_GET_TYPE(code) != DAT_QUEUE_EMPTY) throw_dat_error(code, "dat_evd_dequeue");
    return false;
  }
  // False if the time ran out or a signal came.
  bool wait(DAT_EVENT& event, std::chrono::microseconds timeout) const;

 private:
  Handle<dat_evd_free> evd_;
};

using SharedMemoryId = std::array<char, DAT_LMR_COOKIE_SIZE>;

// Registers memory that the caller owns.
class Region {
 public:
  // With an id, the memory is registered as DAT_MEM_TYPE_SHARED_VIRTUAL.
  Region(const Adapter& adapter, void* memory, size_t length, DAT_UINT32 privileges = DAT_MEM_PRIV_ALL_FLAG,
         const SharedMemoryId* shared_id = nullptr);

  DAT_LMR_HANDLE get() const { return lmr_.get(); }
  DAT_LMR_TRIPLET local(size_t offset, size_t length) const {
    return {address_ + offset, static_cast<DAT_SEG_LENGTH>(length), lmr_context_};
  }
  DAT_RMR_TRIPLET remote(size_t offset, size_t length) const {
    return {address_ + offset, static_cast<DAT_SEG_LENGTH>(length), rmr_context_};
  }

 private:
  Handle<dat_lmr_free> lmr_;
  DAT_VADDR address_;
  DAT_LMR_CONTEXT lmr_context_ = 0;
  DAT_RMR_CONTEXT rmr_context_ = 0;
};

class Endpoint {
 public:
  struct Shape {
    size_t receives = 16;
    size_t requests = 16;
    size_t reads = 4;  // RDMA reads and atomics in flight, each way; cut to the adapter's limit
    size_t segments = 1;
    size_t read_segments = 1;
    bool datagrams = false;
    DAT_SRQ_HANDLE shared_queue = nullptr;
  };

  Endpoint(const Adapter& adapter, const Evd& receives, const Evd& requests, const Evd& connections,
           const Shape& shape);

  DAT_EP_HANDLE get() const { return ep_.get(); }

  void connect(const Address& address, DAT_CONN_QUAL qualifier, std::chrono::microseconds timeout,
               std::string_view private_data = {}) const;
  void accept(DAT_CR_HANDLE request, std::string_view private_data = {}) const;
  void disconnect(DAT_CLOSE_FLAGS flags = DAT_CLOSE_GRACEFUL_FLAG) const;

  void post_recv(DAT_LMR_TRIPLET& local, DAT_UINT64 cookie) const {
    check(dat_ep_post_recv(get(), 1, &local, {.as_64 = cookie}, DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_recv");
  }
  void post_send(DAT_LMR_TRIPLET& local, DAT_UINT64 cookie,
                 DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) const {
    check(dat_ep_post_send(get(), 1, &local, {.as_64 = cookie}, flags), "dat_ep_post_send");
  }
  void post_write(DAT_LMR_TRIPLET& local, const DAT_RMR_TRIPLET& remote, DAT_UINT64 cookie,
                  DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) const {
    check(dat_ep_post_rdma_write(get(), 1, &local, {.as_64 = cookie}, &remote, flags),
          "dat_ep_post_rdma_write");
  }
  void post_read(DAT_LMR_TRIPLET& local, const DAT_RMR_TRIPLET& remote, DAT_UINT64 cookie,
                 DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) const {
    check(dat_ep_post_rdma_read(get(), 1, &local, {.as_64 = cookie}, &remote, flags),
          "dat_ep_post_rdma_read");
  }

 private:
  Handle<dat_ep_free> ep_;
};

// A public service point; qualifier 0 takes a free one. The length of `requests` is its backlog.
class Listener {
 public:
  Listener(const Adapter& adapter, const Evd& requests, DAT_CONN_QUAL qualifier = 0);

  DAT_CONN_QUAL qualifier() const { return qualifier_; }

 private:
  Handle<dat_psp_free> psp_;
  DAT_CONN_QUAL qualifier_;
};

// Why this thread's last call failed, in the provider's words. Empty on another provider.
std::string provider_reason();

// A connection or a request that failed, in the provider's words.
struct ConnectionFailure {
  std::string peer;
  int status = 0;
  std::string reason;
};
// Those of the object's adapter since `next`, as redat_provider_failures() has them. None on another
// provider.
std::vector<ConnectionFailure> connection_failures(DAT_HANDLE object, DAT_UINT64& next);
// The event's name, and after it the adapter's latest failure, if the provider tells.
std::string explain_ending(const DAT_EVENT& event);

// A request's private data, valid until it is accepted or rejected. RDMA transports pad it with zeros.
std::string_view private_data(DAT_CR_HANDLE request);
// That of an accept or a reject.
std::string_view private_data(const DAT_EVENT& event);
DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& event);

}  // namespace redat::tools
