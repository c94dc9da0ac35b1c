// Makes a known number of each data-path call, for callgrind to count the instructions inside them.
// One thread drives both ends, so an event is nearly always there at the first dequeue.
// contenders.py finds each kind of call by the name of the counted_ function that makes it.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tools/compare/end.h"
#include "tools/compare/slow_timers.h"

namespace redat::compare {
namespace {

using tools::check;

constexpr size_t kDepth = 16;

bool completed(DAT_RETURN code, const DAT_EVENT& event, const char* what) {
  if (DAT_GET_TYPE(code) == DAT_QUEUE_EMPTY) return false;
  check(code, what);
  const auto status = event.event_data.dto_completion_event_data.status;
  if (status != DAT_DTO_SUCCESS) throw std::runtime_error(what + (": " + tools::describe(status)));
  return true;
}

[[gnu::noinline]] void counted_post_send(End& end) {
  check(dat_ep_post_send(end.endpoint.get(), 1, &end.out, {}, DAT_COMPLETION_DEFAULT_FLAG), "post a send");
}

[[gnu::noinline]] void counted_post_receive(End& end) {
  check(dat_ep_post_recv(end.endpoint.get(), 1, &end.in, {}, DAT_COMPLETION_DEFAULT_FLAG), "post a receive");
}

[[gnu::noinline]] void counted_post_write(End& end, const DAT_RMR_TRIPLET& target) {
  check(dat_ep_post_rdma_write(end.endpoint.get(), 1, &end.out, {}, &target, DAT_COMPLETION_DEFAULT_FLAG),
        "post a write");
}

[[gnu::noinline]] void counted_receive_completion(const End& end) {
  DAT_EVENT event{};
  while (!completed(dat_evd_dequeue(end.receives.get(), &event), event, "complete a receive")) {
  }
}

[[gnu::noinline]] void counted_send_completion(const End& end) {
  DAT_EVENT event{};
  while (!completed(dat_evd_dequeue(end.requests.get(), &event), event, "complete a send")) {
  }
}

[[gnu::noinline]] void counted_empty_dequeue(const End& end) {
  DAT_EVENT event{};
  if (dat_evd_dequeue(end.receives.get(), &event) == DAT_SUCCESS)
    throw std::runtime_error("a stray event came");
}

// Not counted. The peer is polled too, since it may owe an acknowledgement.
void finish_request(const End& end, const End& peer) {
  DAT_EVENT event{};
  while (!completed(dat_evd_dequeue(end.requests.get(), &event), event, "complete a request")) {
    peer.receives.dequeue(event);
  }
}

// Two ranks would both poll while they wait, and a library may adapt to that.
void warm_up(End& near, End& far) {
  for (int round = 0; round < 16; ++round) {
    const bool outward = round % 2 == 0;
    End& sender = outward ? near : far;
    End& receiver = outward ? far : near;
    DAT_EVENT event{};
    for (int poll = 0; poll < 64; ++poll) receiver.receives.dequeue(event);
    sender.endpoint.post_send(sender.out, 0);
    while (!receiver.receives.dequeue(event)) continue;
    receiver.endpoint.post_recv(receiver.in, 0);
    finish_request(sender, receiver);
  }
}

void make_calls(const std::string& adapter, long count) {
  End near(adapter, kDepth);
  End far(adapter, kDepth);
  for (size_t posted = 0; posted < kDepth; ++posted) {
    near.endpoint.post_recv(near.in, 0);
    far.endpoint.post_recv(far.in, 0);
  }
  const tools::Listener listener(far.adapter, far.connections);
  near.endpoint.connect(far.adapter.address(), listener.qualifier(), kPatience);
  far.accept();
  near.await(DAT_CONNECTION_EVENT_ESTABLISHED);
  far.await(DAT_CONNECTION_EVENT_ESTABLISHED);

  timer_delay_seconds = 1;
  warm_up(near, far);
  End* sender = &near;
  End* receiver = &far;
  near.endpoint.post_send(near.out, 0);
  for (long round = 0; round < count; ++round) {
    counted_receive_completion(*receiver);
    if (round != 0) counted_send_completion(*receiver);
    counted_post_receive(*receiver);
    counted_post_send(*receiver);
    std::swap(sender, receiver);
  }
  counted_send_completion(*receiver);
  for (DAT_EVENT event{}; !receiver->receives.dequeue(event);) {
  }
  finish_request(*sender, *receiver);

  warm_up(near, far);
  for (long round = 0; round < count; ++round) counted_empty_dequeue(near);
  const DAT_RMR_TRIPLET target = far.region.remote(kMessage, kMessage);
  for (long round = 0; round < count; ++round) {
    counted_post_write(near, target);
    finish_request(near, far);
  }
  timer_delay_seconds = 0;
  near.endpoint.disconnect();
  near.await(DAT_CONNECTION_EVENT_DISCONNECTED);
  far.await(DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace redat::compare

int main(int argc, char** argv) {
  if (argc != 3 || std::atol(argv[2]) <= 0) {
    std::fputs("usage: compare-calls ADAPTER COUNT\n", stderr);
    return 2;
  }
  alarm(300);  // The loops above spin.
  try {
    redat::compare::make_calls(argv[1], std::atol(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "compare-calls: %s\n", error.what());
    return 1;
  }
}
