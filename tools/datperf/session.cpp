#include "tools/datperf/session.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <unordered_map>

#include "tools/common/escape.h"
#include "tools/common/process.h"

namespace redat::datperf {
namespace {

// The private data of a connection request.
struct Ticket {
  uint64_t token = 0;
  uint64_t index = 0;
};

// Room for a request and an outcome of every connection.
size_t connection_events(const tools::Adapter& adapter, const Plan& plan) {
  const uint64_t wanted = 2 * (plan.lanes() + plan.idle + plan.held) + 16;
  return std::min(wanted, static_cast<uint64_t>(adapter.limits().max_evd_qlen));
}

void expect(const DAT_EVENT& event, DAT_EVENT_NUMBER wanted, const char* action) {
  if (event.event_number != wanted) throw LinkError(action + (": " + tools::explain_ending(event)));
}

std::string address_field(size_t index) { return "address" + std::to_string(index); }

}  // namespace

void throw_transfer_error(const DAT_EVENT& event) {
  throw LinkError("a transfer failed: " + tools::describe(event.event_data.dto_completion_event_data.status));
}

void Patience::check() {
  budget_ = kBudget;
  Control& control = session_.control();
  control.throw_if_failed();
  const auto waited = (waited_ ? *waited_ : waited_.emplace()).elapsed();
  if (waited > control.timeout()) {
    throw std::runtime_error("nothing completed for " + std::to_string(control.timeout().count()) + " s");
  }
  // Unpinned, this thread may be holding the very CPU that its peer needs.
  if (session_.cpus().empty() && waited > std::chrono::microseconds(100)) sched_yield();
}

Session::Session(Side side, Control& control, const tools::Adapter& adapter, const Plan& plan,
                 std::span<const unsigned> cpus)
    : side_(side),
      control_(control),
      adapter_(adapter),
      plan_(plan),
      cpus_(cpus),
      connections_(adapter, connection_events(adapter, plan),
                   static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG)) {
  auto& bytes = server_address_.bytes;
  if (is_client()) {
    const Message where = control_.receive("listening");
    for (size_t index = 0; index < bytes.size(); ++index) {
      bytes[index] = static_cast<unsigned char>(where.at(address_field(index)));
    }
    qualifier_ = where.at("qualifier");
    token_ = where.at("token");
    server_host_ = where.text;
    server_adapter_ = "'" + tools::escape(control_.receive("adapter").text) + "'";
    return;
  }
  server_address_ = adapter.address();
  qualifier_ = listener_.emplace(adapter, connections_).qualifier();
  std::random_device random;
  token_ = std::uniform_int_distribution<uint64_t>()(random);
  Message where{"listening", {{"qualifier", qualifier_}, {"token", token_}}, tools::host_name()};
  for (size_t index = 0; index < bytes.size(); ++index) where.numbers[address_field(index)] = bytes[index];
  control_.send(where);
  control_.send({.kind = "adapter", .text = adapter.name()});
}

Message Session::meet(const Message& own) const {
  if (is_client()) control_.send(own);
  Message theirs = control_.receive(own.kind);
  if (!is_client()) control_.send(own);
  return theirs;
}

tools::Endpoint Session::make_endpoint(const tools::Evd& evd, tools::Endpoint::Shape shape) const {
  return {adapter_, evd, evd, connections_, shape};
}

DAT_EVENT Session::next_connection_event() const {
  DAT_EVENT event;
  // A transfer test's way of waiting is for its transfers.
  next(connections_, event, plan_.transfers() || plan_.wait == Wait::block);
  return event;
}

void Session::connect_all(size_t count, const std::function<const tools::Endpoint&(size_t)>& endpoint,
                          Histogram* times) const {
  const std::string action = "cannot connect adapter " + adapter_.label() + " to the server's " +
                             server_adapter_ + " at " + server_address_.text();
  std::unordered_map<DAT_EP_HANDLE, uint64_t> started;
  for (size_t begun = 0, done = 0; done < count; ++done) {
    for (; begun < count && begun - done < plan_.in_flight; ++begun) {
      const uint64_t start = ticks();
      const Ticket ticket{token_, begun};
      const tools::Endpoint& own = endpoint(begun);
      own.connect(server_address_, qualifier_, control_.timeout(),
                  {reinterpret_cast<const char*>(&ticket), sizeof ticket});
      if (times != nullptr) started[own.get()] = start;
    }
    const DAT_EVENT event = next_connection_event();
    expect(event, DAT_CONNECTION_EVENT_ESTABLISHED, action.c_str());
    if (times == nullptr) continue;
    DAT_EP_HANDLE connected = event.event_data.connect_event_data.ep_handle;
    times->add(ticks() - started.at(connected));
    started.erase(connected);
  }
}

void Session::accept_all(size_t count, const std::function<const tools::Endpoint&(size_t)>& endpoint) const {
  std::vector<bool> accepted(count);
  for (size_t done = 0; done < count;) {
    const DAT_EVENT event = next_connection_event();
    if (event.event_number != DAT_CONNECTION_REQUEST_EVENT) {
      expect(event, DAT_CONNECTION_EVENT_ESTABLISHED, "cannot accept a connection");
      ++done;
      continue;
    }
    DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
    const std::string_view data = tools::private_data(request);
    Ticket ticket{.index = count};
    if (data.size() >= sizeof ticket) std::memcpy(&ticket, data.data(), sizeof ticket);
    if (ticket.token != token_ || ticket.index >= count || accepted[ticket.index]) {
      // Some other program's; whether it hears of this is no matter here.
      dat_cr_reject(request, 0, nullptr);
      continue;
    }
    accepted[ticket.index] = true;
    endpoint(ticket.index).accept(request);
  }
}

void Session::establish(size_t count, const std::function<const tools::Endpoint&(size_t)>& endpoint,
                        Histogram* times) const {
  if (is_client()) {
    connect_all(count, endpoint, times);
  } else {
    accept_all(count, endpoint);
  }
  meet({"connected"});
}

void Session::establish(std::span<const tools::Endpoint> endpoints) const {
  establish(endpoints.size(),
            [endpoints](size_t index) -> const tools::Endpoint& { return endpoints[index]; });
}

void Session::disconnect(std::span<const tools::Endpoint> endpoints) const {
  for (size_t begun = 0, done = 0; done < endpoints.size(); ++done) {
    while (is_client() && begun < endpoints.size() && begun - done < plan_.in_flight) {
      endpoints[begun++].disconnect();
    }
    expect(next_connection_event(), DAT_CONNECTION_EVENT_DISCONNECTED, "cannot disconnect");
  }
  meet({"disconnected"});
}

}  // namespace redat::datperf
