#include "tools/selftest/trial.h"

#include <algorithm>

namespace redat::selftest {
namespace {

DAT_EVENT next(const tools::Evd& evd, const char* what, std::chrono::seconds patience = kPatience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  DAT_EVENT event;
  while (!evd.wait(event, patience)) {
    require(std::chrono::steady_clock::now() < deadline,
            std::string(what) + " within " + std::to_string(patience.count()) + " s");
  }
  return event;
}

Completion with_status(const DAT_EVENT& event, DAT_DTO_COMPLETION_STATUS status, const char* what) {
  const Completion& done = event.event_data.dto_completion_event_data;
  if (done.status == status) return done;
  throw std::runtime_error(what + (" completed with " + tools::describe(done.status)) + ", not " +
                           tools::describe(status));
}

size_t deepest(const tools::Adapter& adapter) {
  return static_cast<size_t>(std::min(adapter.limits().max_dto_per_ep, adapter.limits().max_evd_qlen));
}

}  // namespace

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

Trial::Trial(const std::string& adapter_name, const Contact& responder)
    : adapter(adapter_name),
      contact(responder),
      receives(adapter, deepest(adapter), DAT_EVD_DTO_FLAG),
      requests(adapter, deepest(adapter),
               static_cast<DAT_EVD_FLAGS>(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG)),
      connections(adapter, 8, DAT_EVD_CONNECTION_FLAG),
      source(adapter, kLargest),
      sink(adapter, kLargest),
      commands(adapter, sizeof(Command)) {}

void Trial::dial(Order::Kind kind, const tools::Endpoint::Shape& shape, std::string_view filler,
                 std::chrono::microseconds timeout) {
  endpoint.emplace(adapter, receives, requests, connections, shape);
  endpoint->connect(contact.address, contact.qualifier, timeout,
                    std::string(bytes_of(Order{kind})).append(filler));
}

std::string Trial::connect(Order::Kind kind, const tools::Endpoint::Shape& shape, std::string_view filler) {
  dial(kind, shape, filler);
  std::string data(tools::private_data(expect(DAT_CONNECTION_EVENT_ESTABLISHED)));
  const std::optional<Welcome> found = from_bytes<Welcome>(data);
  if (!found) throw std::runtime_error("the accept's private data is too short");
  welcome = *found;
  return data;
}

// Longer than a connect's own timeout, which says more.
DAT_EVENT Trial::connection_event() const {
  return next(connections, "no connection event came", 2 * kPatience);
}

DAT_EVENT Trial::expect(int number) const {
  const DAT_EVENT event = connection_event();
  require(int{event.event_number} == number, "the endpoint got " + tools::explain_ending(event) +
                                                 "; expected " +
                                                 tools::describe(static_cast<DAT_EVENT_NUMBER>(number)));
  return event;
}

Completion Trial::completed(DAT_DTO_COMPLETION_STATUS status) const {
  return with_status(next(requests, "a request did not complete"), status, "a request");
}

Completion Trial::received(DAT_DTO_COMPLETION_STATUS status) const {
  return with_status(next(receives, "a receive did not complete"), status, "a receive");
}

void Trial::post_receive(size_t length, DAT_UINT64 cookie) const {
  DAT_LMR_TRIPLET into = sink.region.local(0, length);
  if (shared_queue.get() == nullptr) return endpoint->post_recv(into, cookie);
  tools::check(dat_srq_post_recv(shared_queue.get(), 1, &into, {.as_64 = cookie}), "dat_srq_post_recv");
}

Completion Trial::ask(const Command& command) {
  post_receive();
  std::ranges::copy(bytes_of(command), commands.bytes.begin());
  DAT_LMR_TRIPLET message = commands.region.local(0, sizeof command);
  endpoint->post_send(message, 0);
  completed();
  return received();
}

std::span<uint8_t> Trial::show(size_t length) {
  const size_t arrived = ask({Command::Kind::show, static_cast<uint32_t>(length), {}}).transfered_length;
  require(arrived == length, std::to_string(arrived) + " bytes arrived of " + std::to_string(length));
  return sink.first(length);
}

DAT_RMR_TRIPLET Trial::remote(size_t offset, size_t length) const {
  return {welcome.memory.virtual_address + offset, static_cast<DAT_SEG_LENGTH>(length),
          welcome.memory.rmr_context};
}

}  // namespace redat::selftest
