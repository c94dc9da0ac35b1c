#pragma once

#include <memory>
#include <string_view>

#include "cm/context.h"
#include "cm/port_claim.h"
#include "cm/private_data.h"

namespace redat::cm {

// A connection request between its arrival and the application's answer. It outlives its service point.
class PendingRequest {
 public:
  // Takes over `request`, unless it throws.
  PendingRequest(const Context& context, std::uint64_t service_point, std::unique_ptr<ia::Request>& request);

  std::uint64_t id() const { return id_; }
  const ia::LinkInfo& ends() const { return ends_; }
  ia::Address& caller() { return caller_; }  // as the program knows it
  ia::Bytes private_data() const { return private_data_.bytes(); }
  bool datagram() const { return datagram_; }

  // False once it has been rejected. An operator can do that while the application still holds the CR.
  bool open() const { return request_ != nullptr; }
  ia::Request& transport() { return *request_; }
  std::unique_ptr<ia::Request>& for_handoff() { return request_; }

  void reject(ia::Bytes data, std::string_view reason);

 private:
  const Context& context_;
  ia::LinkInfo ends_;
  ia::Address caller_;
  PrivateData private_data_;
  bool datagram_;
  std::optional<state::RequestSlot> published_;
  std::uint64_t id_;
  std::unique_ptr<ia::Request> request_;
};

class ServicePointOwner {
 public:
  // Raises the request to the application and takes it over; or throws, saying why not, and leaves it.
  virtual void raise(std::unique_ptr<ia::Request>& request) = 0;

 protected:
  ~ServicePointOwner() = default;
};

// Listens on one qualifier, and turns away what its owner has no room for.
class ServicePoint final : private ia::ListenerOwner {
 public:
  ServicePoint(const Context& context, ServicePointOwner& owner, state::ServiceKind kind,
               const Destination& where, std::uint64_t backlog)
      : ServicePoint(context, owner, kind, where, backlog, PortClaim(where.address)) {}
  ServicePoint(const Context& context, ServicePointOwner& owner, state::ServiceKind kind,
               const Destination& where, std::uint64_t backlog, PortClaim claim);

  // Listens on a qualifier that no adapter of the host holds on this address. Successive calls in a process
  // count upwards through the ports.
  static std::unique_ptr<ServicePoint> on_any(const Context& context, ServicePointOwner& owner,
                                              std::uint64_t backlog);

  std::uint64_t id() const { return published_.id(); }
  Destination& where() { return where_; }

 private:
  void on_request(std::unique_ptr<ia::Request> request) override;
  void on_refused(const ia::LinkInfo& ends, const ia::Ending& ending) override;

  const Context& context_;
  ServicePointOwner& owner_;
  Destination where_;
  PortClaim claim_;
  std::unique_ptr<ia::Listener> listener_;
  state::ServicePointSlot published_;
};

}  // namespace redat::cm
