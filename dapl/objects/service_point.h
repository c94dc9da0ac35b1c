// The DAT objects of the passive side: service points, and the connection requests that they raise.
#pragma once

#include "cm/service_point.h"
#include "dapl/objects/endpoint.h"

namespace redat::dapl {

// A PSP, an RSP or a CSP, told apart by type().
class Sp final : public Object, public cm::ServicePointOwner {
 public:
  struct Options {
    std::optional<cm::Destination> where;  // any free qualifier if empty
    bool makes_endpoints = false;
    Endpoint* reserved = nullptr;
    DAT_COMM comm{};
  };

  Sp(Ia& ia, DAT_HANDLE_TYPE type, Evd& evd, const Options& options);
  ~Sp() override;

  // Throws if the request queue is full, or if this is an RSP that has had its one request.
  void raise(std::unique_ptr<ia::Request>& request) override;

  cm::Destination& where() { return listener_->where(); }
  DAT_EVD_HANDLE evd() const { return evd_.handle(); }
  bool makes_endpoints() const { return makes_endpoints_; }
  DAT_EP_HANDLE reserved_endpoint() const { return reserved_; }
  DAT_COMM& comm() { return comm_; }

 private:
  Use<Evd> evd_;
  bool makes_endpoints_;
  bool used_ = false;
  bool overflow_reported_ = false;
  DAT_EP_HANDLE reserved_;
  DAT_COMM comm_;
  std::unique_ptr<cm::ServicePoint> listener_;
};

class Cr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_CR;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_CR;

  // `endpoint` is the one that the request brings, or null.
  Cr(Ia& ia, std::uint64_t service_point, std::unique_ptr<ia::Request>& request, Endpoint* endpoint)
      : Object(ia, kType), request_(ia.cm(), service_point, request), endpoint_(endpoint) {}
  // Unless the request was accepted, a reserved endpoint is released and one that the provider made is freed.
  ~Cr() override;

  cm::PendingRequest& request() { return request_; }
  Endpoint* endpoint() const { return endpoint_; }

 private:
  cm::PendingRequest request_;
  Endpoint* endpoint_;  // stays valid: dat_ep_free refuses a PASSIVE or TENTATIVE endpoint
};

}  // namespace redat::dapl
