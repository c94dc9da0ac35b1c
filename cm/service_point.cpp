#include "cm/service_point.h"

#include <unistd.h>

#include <atomic>

#include "ia/os/error.h"
#include "ia/os/log.h"

namespace redat::cm {
namespace {

void record_refusal(const Context& context, const ia::LinkInfo& ends, std::string_view reason,
                    int status = 0) {
  ia::log(status != 0 ? ia::Level::warning : ia::Level::info, "request from ", ends.remote, " to ",
          ends.local, " ended: ", reason);
  context.publisher.record_refusal(state::make_address(ends.local.get()),
                                   state::make_address(ends.remote.get()), "request", status, reason,
                                   ends.transport);
}

}  // namespace

PendingRequest::PendingRequest(const Context& context, std::uint64_t service_point,
                               std::unique_ptr<ia::Request>& request)
    : context_(context),
      ends_(request->info),
      caller_(context.adapter.for_program(ends_.remote)),
      private_data_(request->private_data),
      datagram_(request->datagram),
      published_(std::in_place, context.publisher, service_point, state::make_address(ends_.local.get()),
                 state::make_address(ends_.remote.get()), private_data_.bytes().size(), ends_.transport),
      id_(published_->id()),
      request_(std::move(request)) {}

void PendingRequest::reject(ia::Bytes data, std::string_view reason) {
  if (!open()) return;
  request_->reject(data);
  request_.reset();
  published_.reset();
  record_refusal(context_, ends_, reason);
}

ServicePoint::ServicePoint(const Context& context, ServicePointOwner& owner, state::ServiceKind kind,
                           const Destination& where, std::uint64_t backlog, PortClaim claim)
    : context_(context),
      owner_(owner),
      where_(where),
      claim_(std::move(claim)),
      listener_(context.adapter.listen(*this, where.address)),
      published_(context.publisher, kind, state::make_address(where.address.get(), where.qualifier),
                 backlog) {
  ia::log(ia::Level::debug, "service point ", id(), " listens on ", where.address);
}

std::unique_ptr<ServicePoint> ServicePoint::on_any(const Context& context, ServicePointOwner& owner,
                                                   std::uint64_t backlog) {
  static std::atomic<std::uint64_t> count{0};
  const ia::Ports ports = context.adapter.capabilities().ports;
  // The loop keeps its own position, since other threads advance `count` too and would make it skip ports.
  // `scattered` starts each process elsewhere, or many would try the same ports, and take one that another
  // has just freed.
  const std::uint64_t first =
      count++ + (ports.scattered ? static_cast<std::uint64_t>(getpid()) * 1021 % 4096 : 0);
  for (unsigned tried = 0; tried < ports.choices(); ++tried, ++count) {
    const std::uint16_t choice = ports.choice(first + tried);
    const DAT_CONN_QUAL qualifier = ports.range ? ports.unshifted(choice) : choice;
    const Destination where{context.adapter.address().with_port(ports.port_of(qualifier)), qualifier};
    PortClaim claim(where.address);
    if (!claim.is_alone()) continue;
    try {
      return std::make_unique<ServicePoint>(context, owner, state::ServiceKind::psp, where, backlog,
                                            std::move(claim));
    } catch (const ia::Error& error) {
      if (DAT_GET_TYPE(error.code()) != DAT_CONN_QUAL_IN_USE) throw;
    }
  }
  ia::fail(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE, ports.none_free());
}

void ServicePoint::on_request(std::unique_ptr<ia::Request> request) {
  published_.received().add();
  try {
    owner_.raise(request);
  } catch (const std::exception& error) {
    published_.refused().add();
    if (request) record_refusal(context_, request->info, error.what());
  }
}

void ServicePoint::on_refused(const ia::LinkInfo& ends, const ia::Ending& ending) {
  published_.received().add();
  published_.refused().add();
  record_refusal(context_, ends, ending.reason, ending.status);
}

}  // namespace redat::cm
