#include "tests/model/modelled_endpoint.h"

#include <cstring>

namespace redat::test {
namespace {

constexpr uint64_t kReceiveBit = uint64_t{1} << 63;

template <typename T>
T decode(const void* data, DAT_COUNT size) {
  T value;
  REQUIRE(size >= static_cast<DAT_COUNT>(sizeof value));
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <typename T>
std::string_view encode(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

ModelledEndpoint::ModelledEndpoint(Side& side, Tally& tally, bool peers_die)
    : side_(side), tally_(tally), peers_die_(peers_die) {
  memory_.size = (2 * kDepth + 1) * kLargest;
  memory_.data = side.allocate(memory_.size);
  create();
}

void ModelledEndpoint::create() {
  OK(side_.try_register(memory_));
  DAT_EVD_HANDLE evd = side_.evd(join(DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG));
  endpoint_ = side_.endpoint({.depth = kDepth, .recv_evd = evd, .request_evd = evd, .connect_evd = evd});
  handle_.store(endpoint_.handle, std::memory_order_release);
}

void ModelledEndpoint::forget_connection() {
  connection_ = {};
  for (Queue* queue : {&receives_, &requests_}) {
    queue->owed.clear();
    queue->failed = false;
  }
}

ModelledEndpoint::Hello ModelledEndpoint::greet(Random& random) {
  connection_.nonce = random();
  return {connection_.nonce, memory_.part(2 * kDepth, kLargest).remote()};
}

void ModelledEndpoint::connect(Random& random, const Contact& to) {
  const std::lock_guard life(life_);
  if (being_freed_) return;
  if (connection_.phase != Phase::idle) {
    const DAT_RETURN result = endpoint_.try_connect(to);
    REQUIRE(DAT_GET_TYPE(result) == DAT_INVALID_STATE);
    return;
  }
  const DAT_TIMEOUT timeout = random() % 8 == 0 ? 1 + random() % 2000 : microseconds(1s);
  OK(endpoint_.try_connect(to, encode(greet(random)), timeout));
  connection_.phase = Phase::connecting;
}

bool ModelledEndpoint::accept(Random& random, DAT_CR_HANDLE request) {
  const std::lock_guard life(life_);
  if (being_freed_) return false;
  if (connection_.phase != Phase::idle) {
    REQUIRE(DAT_GET_TYPE(endpoint_.try_accept(request)) == DAT_INVALID_STATE);
    return false;
  }
  const DAT_CR_PARAM param = query_request(request);
  connection_.peer = decode<Hello>(param.private_data, param.private_data_size);
  endpoint_.accept(request, encode(greet(random)));
  connection_.phase = Phase::accepting;
  return true;
}

// Enters an operation before it is posted, since another thread may reap it at once. Needs model_.
std::optional<ModelledEndpoint::Owed> ModelledEndpoint::promise(Queue& queue, size_t first_slot,
                                                                size_t length) {
  if (queue.owed.size() == kDepth) return std::nullopt;
  const uint64_t serial = queue.posted++;
  const Buffer slot = memory_.part(first_slot + serial % kDepth, kLargest).first(length);
  return queue.owed.emplace_back(Owed{&queue == &receives_ ? serial | kReceiveBit : serial, slot, {}});
}

// Takes back a promise whose post was refused. Needs model_.
void ModelledEndpoint::withdraw(Queue& queue, DAT_RETURN refusal, bool state_may_forbid) {
  const bool excused = (DAT_GET_TYPE(refusal) == DAT_INVALID_HANDLE && being_freed_) ||
                       (DAT_GET_TYPE(refusal) == DAT_INVALID_STATE && (state_may_forbid || being_freed_));
  if (!excused) fail("a post gave " + describe(refusal));
  require(!queue.owed.empty(), "a refused post does not complete");
  queue.owed.pop_back();
  --queue.posted;
}

void ModelledEndpoint::post_receive() {
  const std::shared_lock life(life_);
  const std::lock_guard posting(receives_.posting);
  std::unique_lock model(model_);
  const std::optional<Owed> entry = promise(receives_, 0, kLargest);
  if (!entry) return;
  model.unlock();
  const DAT_RETURN result = endpoint_.try_recv(entry->memory, entry->id);
  model.lock();
  if (result != DAT_SUCCESS) withdraw(receives_, result, false);
}

void ModelledEndpoint::post_request(Random& random) {
  const std::shared_lock life(life_);
  const std::lock_guard posting(requests_.posting);
  std::unique_lock model(model_);
  const Connection before = connection_;
  const bool knows_window = before.phase == Phase::established;
  const uint64_t choice = random() % 4;
  const bool writes = knows_window && choice == 0;
  const bool reads = knows_window && choice == 1 && before.last_write.seed;
  const size_t most = reads ? before.last_write.memory.size : kLargest >> (random() % 12);
  std::optional<Owed> entry = promise(requests_, kDepth, random() % (most + 1));
  if (!entry) return;
  if (reads) requests_.owed.back().seed = before.last_write.seed;
  model.unlock();

  const size_t split = random() % (entry->memory.size + 1);
  const Segments segments{entry->memory.first(split), entry->memory.from(split)};
  DAT_RETURN result = DAT_SUCCESS;
  if (reads) {
    result = endpoint_.try_read(segments, before.peer.window, entry->id);
  } else if (writes) {
    entry->memory.fill(*(entry->seed = random()));
    result =
        endpoint_.try_write(segments, before.peer.window, entry->id,
                            before.read_since_write ? DAT_COMPLETION_BARRIER_FENCE_FLAG : Endpoint::kPlain);
  } else {
    entry->memory.fill(before.nonce + before.sent + entry->memory.size);
    result = endpoint_.try_send(segments, entry->id);
  }

  model.lock();
  if (result != DAT_SUCCESS) {
    withdraw(requests_, result, before.phase != Phase::ended && (!knows_window || connection_.leaving));
    return;
  }
  require(before.phase != Phase::idle, "an unconnected endpoint refuses requests");
  if (writes) connection_.last_write = *entry;
  if (reads || writes) connection_.read_since_write = reads;
  if (!reads && !writes) ++connection_.sent;
}

void ModelledEndpoint::reap(DAT_TIMEOUT timeout) {
  const std::shared_lock life(life_);
  const std::lock_guard reaping(reaping_);
  while (reap_one(timeout)) timeout = 0;
}

bool ModelledEndpoint::reap_one(DAT_TIMEOUT timeout) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  DAT_EVD_HANDLE evd = endpoint_.connect_evd;
  const DAT_RETURN result =
      timeout == 0 ? dat_evd_dequeue(evd, &event) : dat_evd_wait(evd, timeout, 1, &event, &more);
  if (result == DAT_QUEUE_EMPTY || DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED) return false;
  OK(result);
  // A free may drop any of the endpoint's events, so the gaps between those that remain mean nothing.
  if (being_freed_) return true;
  const std::lock_guard model(model_);
  if (event.event_number == DAT_DTO_COMPLETION_EVENT) {
    check_completion(completion_of(event));
  } else {
    check_connection_event(event);
  }
  return true;
}

void ModelledEndpoint::check_completion(const Completion& done) {
  const bool is_receive = (done.user_cookie.as_64 & kReceiveBit) != 0;
  Queue& queue = is_receive ? receives_ : requests_;
  REQUIRE(done.ep_handle == endpoint_.handle);
  require(!queue.owed.empty() && queue.owed.front().id == done.user_cookie.as_64,
          "each cookie comes back once, in order");
  const Owed entry = queue.owed.front();
  queue.owed.pop_front();

  if (done.status != DAT_DTO_SUCCESS) {
    const bool first_casualty = peers_die_ && !queue.failed && done.status == DAT_DTO_ERR_TRANSPORT;
    if (done.status != DAT_DTO_ERR_FLUSHED && !first_casualty) fail("status " + std::to_string(done.status));
    queue.failed = true;
    tally_.flushed.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  require(!queue.failed, "nothing succeeds after a failure");
  require(connection_.phase == Phase::established, "successes lie between ESTABLISHED and the final event");
  if (is_receive) {
    const uint64_t seed = connection_.peer.nonce + connection_.received++ + done.transfered_length;
    require(entry.memory.first(done.transfered_length).holds(seed),
            "the message is the next one, and intact");
  } else {
    REQUIRE(done.transfered_length == entry.memory.size);
    require(!entry.seed || entry.memory.holds(*entry.seed), "a read brings back the last write");
  }
  if (is_receive || entry.seed) tally_.checked_transfers.fetch_add(1, std::memory_order_relaxed);
}

void ModelledEndpoint::check_connection_event(const DAT_EVENT& event) {
  const DAT_CONNECTION_EVENT_DATA& data = event.event_data.connect_event_data;
  const Phase phase = connection_.phase;
  bool allowed = false;
  switch (event.event_number) {
    case DAT_CONNECTION_EVENT_ESTABLISHED:
      allowed = phase == Phase::connecting || phase == Phase::accepting;
      break;
    case DAT_CONNECTION_EVENT_PEER_REJECTED:
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
    case DAT_CONNECTION_EVENT_TIMED_OUT:
    case DAT_CONNECTION_EVENT_UNREACHABLE:
      allowed = phase == Phase::connecting;
      break;
    case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
      allowed = phase == Phase::accepting;
      break;
    case DAT_CONNECTION_EVENT_DISCONNECTED:
      allowed = phase == Phase::established || (connection_.leaving && phase != Phase::ended);
      break;
    case DAT_CONNECTION_EVENT_BROKEN:
      allowed = phase == Phase::established && peers_die_;
      break;
    default:
      break;
  }
  if (!allowed) fail(describe(event) + " in phase " + std::to_string(static_cast<int>(phase)));
  REQUIRE(data.ep_handle == endpoint_.handle);
  if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
    connection_.phase = Phase::ended;
    return;
  }
  if (phase == Phase::connecting) connection_.peer = decode<Hello>(data.private_data, data.private_data_size);
  connection_.phase = Phase::established;
  tally_.connections.fetch_add(1, std::memory_order_relaxed);
}

void ModelledEndpoint::disconnect(DAT_CLOSE_FLAGS how) {
  const std::shared_lock life(life_);
  std::unique_lock model(model_);
  const bool idle = connection_.phase == Phase::idle;
  if (!idle) connection_.leaving = true;
  model.unlock();
  const DAT_RETURN result = dat_ep_disconnect(endpoint_.handle, how);
  if (!being_freed_ && DAT_GET_TYPE(result) != (idle ? DAT_INVALID_STATE : DAT_SUCCESS)) {
    fail("dat_ep_disconnect gave " + describe(result));
  }
}

// Needs life_ alone.
void ModelledEndpoint::drain() {
  eventually("the final event and every cookie come back", [&] {
    while (reap_one(0)) continue;
    return connection_.phase == Phase::ended && receives_.owed.empty() && requests_.owed.empty();
  });
  REQUIRE(endpoint_.state() == DAT_EP_STATE_DISCONNECTED);
}

void ModelledEndpoint::reset() {
  const std::lock_guard life(life_);
  if (being_freed_ || connection_.phase != Phase::ended) return;
  drain();
  OK(dat_ep_reset(endpoint_.handle));
  forget_connection();
}

void ModelledEndpoint::replace() {
  {
    const std::shared_lock life(life_);
    if (being_freed_.exchange(true)) return;
    OK(dat_ep_free(endpoint_.handle));
  }
  const std::lock_guard life(life_);
  OK(dat_evd_free(endpoint_.connect_evd));
  OK(dat_lmr_free(memory_.lmr));
  forget_connection();
  create();
  being_freed_ = false;
}

void ModelledEndpoint::settle() {
  disconnect(DAT_CLOSE_ABRUPT_FLAG);
  const std::lock_guard life(life_);
  if (connection_.phase != Phase::idle) drain();
}

}  // namespace redat::test
