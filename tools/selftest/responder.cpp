#include "tools/selftest/responder.h"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <cstdio>

#include "tools/datperf/pattern.h"

namespace redat::selftest {
namespace {

using tools::check;

constexpr size_t kEvents = 32;
constexpr auto kEndpointEvents = static_cast<DAT_EVD_FLAGS>(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
// A check that only uses RDMA is silent all along.
constexpr auto kLongestSilence = std::chrono::seconds(60);
enum Cookie : DAT_UINT64 { kReceive, kRequest };

void reject(DAT_CR_HANDLE request, std::string data = {}) {
  dat_cr_reject(request, static_cast<DAT_COUNT>(data.size()), data.empty() ? nullptr : data.data());
}

bool is_completion(const DAT_EVENT& event) {
  return event.event_number == DAT_DTO_COMPLETION_EVENT || int{event.event_number} == DAT_IB_DTO_EVENT;
}

bool is_arrival(const DAT_EVENT& event) {
  const DAT_DTO_COMPLETION_EVENT_DATA& done = event.event_data.dto_completion_event_data;
  return is_completion(event) && done.status == DAT_DTO_SUCCESS && done.user_cookie.as_64 == kReceive;
}

}  // namespace

Responder::Responder(const std::string& adapter, DAT_CONN_QUAL qualifier)
    : adapter_(adapter),
      requests_(adapter_, kEvents, DAT_EVD_CR_FLAG),
      listener_(adapter_, requests_, qualifier),
      inbox_(adapter_, kLargest),
      outbox_(adapter_, kLargest),
      target_(adapter_, kLargest, DAT_UINT32{DAT_MEM_PRIV_ALL_FLAG} | DAT_IB_MEM_PRIV_REMOTE_ATOMIC) {}

void Responder::run() {
  DAT_CR_HANDLE ignored = nullptr;
  for (DAT_EVENT event;;) {
    if (!requests_.wait(event, kLongestSilence)) continue;
    if (ignored != nullptr) reject(std::exchange(ignored, nullptr));
    DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
    try {
      const std::optional<Order> order = from_bytes<Order>(tools::private_data(request));
      if (!order || order->mark != Order::kMark) {
        reject(request);
      } else if (int{event.event_number} == DAT_IB_UD_CONNECTION_REQUEST_EVENT) {
        echo_datagram(request);
      } else if (order->kind == Order::Kind::ignore) {
        ignored = request;
      } else if (order->kind == Order::Kind::reject) {
        reject(request, std::string(tools::private_data(request)));
      } else if (order->kind == Order::Kind::leave) {
        return reject(request);
      } else {
        serve(request, order->kind);
      }
    } catch (const tools::DatError& error) {
      // That check fails by itself, and the next may not.
      std::fprintf(stderr, "datctl: the responder: %s\n", error.what());
      reject(request);
    }
  }
}

void Responder::post_receive(const tools::Endpoint& endpoint) {
  DAT_LMR_TRIPLET whole = inbox_.region.local(0, kLargest);
  endpoint.post_recv(whole, kReceive);
}

void Responder::serve(DAT_CR_HANDLE request, Order::Kind kind) {
  const tools::Evd events(adapter_, kEvents, kEndpointEvents);
  const auto all_reads = static_cast<size_t>(adapter_.limits().max_rdma_read_per_ep_in);
  const tools::Endpoint endpoint(adapter_, events, events, events, {.reads = all_reads});
  datperf::fill_pattern(target_.bytes, kResponderPattern, 0);
  post_receive(endpoint);
  const Welcome welcome{target_.region.remote(0, kLargest), tools::Listener(adapter_, requests_).qualifier()};
  endpoint.accept(request,
                  std::string(tools::private_data(request)).replace(0, sizeof welcome, bytes_of(welcome)));

  for (DAT_EVENT event; events.wait(event, kLongestSilence);) {
    if (is_arrival(event)) answer(endpoint, event, kind);
    if (!is_completion(event) && event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) return;
  }
}

// The other side waits for each answer, so one receive is enough if it is posted first.
void Responder::answer(const tools::Endpoint& endpoint, const DAT_EVENT& arrival, Order::Kind kind) {
  if (kind == Order::Kind::hang_up) return endpoint.disconnect();
  const bool immediate = int{arrival.event_number} == DAT_IB_DTO_EVENT;
  const DAT_UINT32 value = tools::extension_of(arrival).val.immed.data;
  const std::string_view message =
      immediate ? bytes_of(value)
                : inbox_.text(arrival.event_data.dto_completion_event_data.transfered_length);
  std::ranges::copy(message, outbox_.bytes.begin());
  post_receive(endpoint);
  if (const auto command = from_bytes<Command>(outbox_.text(message.size()));
      command && kind == Order::Kind::obey) {
    return obey(endpoint, *command);
  }
  DAT_LMR_TRIPLET copy = outbox_.region.local(0, message.size());
  endpoint.post_send(copy, kRequest);
}

void Responder::obey(const tools::Endpoint& endpoint, const Command& command) {
  const size_t length = std::min<size_t>(command.length, kLargest);
  // Through the CPU, so that it shows what a program would see.
  std::ranges::copy(target_.first(length), outbox_.bytes.begin());
  DAT_LMR_TRIPLET copy = outbox_.region.local(0, length);
  if (command.kind == Command::Kind::show) return endpoint.post_send(copy, kRequest);
  endpoint.post_write(copy, command.target, kRequest);
  check(dat_ep_post_send_with_invalidate(
            endpoint.get(), 0, nullptr, {.as_64 = kRequest}, DAT_COMPLETION_DEFAULT_FLAG,
            command.kind == Command::Kind::put ? DAT_FALSE : DAT_TRUE, command.target.rmr_context),
        "dat_ep_post_send_with_invalidate");
}

void Responder::echo_datagram(DAT_CR_HANDLE request) {
  const tools::Evd events(adapter_, kEvents, kEndpointEvents);
  const tools::Evd connections(adapter_, kEvents, DAT_EVD_CONNECTION_FLAG);
  const tools::Endpoint endpoint(adapter_, events, events, connections, {.datagrams = true});
  post_receive(endpoint);
  endpoint.accept(request);
  DAT_EVENT event;
  if (!connections.wait(event, kPatience) ||
      int{event.event_number} != DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)
    return;
  DAT_IB_ADDR_HANDLE peer = tools::extension_of(event).remote_ah;
  if (!events.wait(event, kPatience) || !is_arrival(event)) return;
  const size_t length = event.event_data.dto_completion_event_data.transfered_length;
  DAT_LMR_TRIPLET payload = inbox_.region.local(kRoutingHeader, length - kRoutingHeader);
  check(dat_ib_post_send_ud(endpoint.get(), 1, &payload, &peer, DAT_DTO_COOKIE{.as_64 = kRequest}, 0),
        "dat_ib_post_send_ud");
  events.wait(event, kPatience);
}

}  // namespace redat::selftest
