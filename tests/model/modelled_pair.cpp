#include "tests/model/modelled_pair.h"

#include <algorithm>

namespace redat::test {
namespace {

// A message starts with its number, since an SRQ's buffer says nothing of which it is.
constexpr size_t kWord = sizeof(uint64_t);

}  // namespace

ModelledPair::ModelledPair(Side& side, Tally& tally, const PairShape& shape)
    : side_(side),
      tally_(tally),
      shape_(shape),
      has_atomics_(side.attribute(DAT_IB_ATTR_FETCH_AND_ADD) == "TRUE"),
      listener_(side.listen()) {
  ends_[1].srq = shape.srq;
  for (End& end : ends_) {
    end.request_slots = side.buffer(shape.depth * shape.largest);
    end.receive_slots = side.buffer(shape.depth * shape.largest);
    end.window = side.buffer(shape.largest);
    end.word = side.buffer(kWord);
    if (side.limits.max_rmrs > 0) OK(dat_rmr_create(side.pz, &end.rmr));
    create(end);
  }
}

void ModelledPair::create(End& end) {
  end.endpoint = side_.endpoint({.depth = static_cast<DAT_COUNT>(shape_.depth),
                                 .recv_evd = shape_.recv_evd,
                                 .request_evd = shape_.request_evd,
                                 .connect_evd = end.endpoint.connect_evd,
                                 .srq = end.srq});
}

void ModelledPair::connect() {
  establish(ends_[0].endpoint, listener_, ends_[1].endpoint);
  ++tally_.connections;
}

size_t ModelledPair::burst(Random& random) const {
  return random() % 32 == 0 ? shape_.depth : 1 + random() % 4;
}

ModelledPair::Kind ModelledPair::choose_kind(End& end, Random& random) {
  const uint64_t roll = random() % 32;
  if (roll < 6) return Kind::write;
  if (roll < 11 && end.write_size > 0) return Kind::read;
  if (roll < 15 && has_atomics_) return Kind::atomic;
  // A bind withdraws the old key, so nothing may be on its way with that.
  if (roll == 15 && end.rmr != nullptr && !end.binding &&
      std::ranges::none_of(peer_of(end).requests, &Request::through_rmr))
    return Kind::bind;
  return Kind::send;
}

void ModelledPair::post_requests(Random& random) {
  End& end = ends_[random() % 2];
  const uint64_t signal_one_in = uint64_t{1} << (random() % 4 * 2);
  for (size_t left = burst(random); left > 0; --left) {
    const std::lock_guard model(model_);
    if (end.requests.size() == shape_.depth) return;
    const uint64_t serial = ++end.posted;
    Request request{serial, choose_kind(end, random),
                    end.request_slots.part(serial % shape_.depth, shape_.largest)};
    // Only a later event tells that a suppressed request's slot is free, so the last slot gets one.
    request.suppressed =
        request.kind != Kind::bind && end.requests.size() + 1 < shape_.depth && random() % signal_one_in != 0;
    require_success(post(end, request, random), "a post with room in the queue");
    end.requests.push_back(request);
  }
}

DAT_RETURN ModelledPair::post(End& end, Request& request, Random& random) {
  const End& peer = peer_of(end);
  const uint64_t id = request.serial;
  auto flags = request.suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : Endpoint::kPlain;
  const size_t size = kWord + random() % (((shape_.largest - kWord) >> (random() % 10)) + 1);
  DAT_RMR_TRIPLET window = peer.window.remote();
  request.through_rmr =
      (request.kind == Kind::write || request.kind == Kind::read) && peer.rmr_key && random() % 2 == 0;
  if (request.through_rmr) window.rmr_context = peer.rmr_key.value_or(0);

  Buffer& memory = request.memory;
  switch (request.kind) {
    case Kind::send:
      memory = memory.first(size);
      memory.first(kWord).set_last_word(request.value = ++end.sent);
      memory.from(kWord).fill(request.value + size);
      end.on_the_way[request.value] = size;
      return end.endpoint.try_send(memory, id, flags);
    case Kind::write:
      memory = memory.first(end.write_size = size).fill(end.write_seed = random());
      if (std::exchange(end.read_since_write, false)) flags = join(flags, DAT_COMPLETION_BARRIER_FENCE_FLAG);
      return end.endpoint.try_write(memory, window, id, flags);
    case Kind::read:
      memory = memory.first(std::min(size, end.write_size));
      memory.clear();
      request.value = end.write_seed;
      end.read_since_write = true;
      return end.endpoint.try_read(memory, window, id, flags);
    case Kind::atomic: {
      memory = memory.first(kWord);
      DAT_LMR_TRIPLET old = memory.local();
      DAT_RMR_TRIPLET word = peer.word.remote();
      const uint64_t amount = random();
      request.value = std::exchange(end.peer_word, end.peer_word + amount);
      if (amount % 2 == 0)
        return dat_ib_post_fetch_and_add(end.endpoint.handle, amount, &old, cookie(id), &word, flags);
      return dat_ib_post_cmp_and_swap(end.endpoint.handle, request.value, end.peer_word, &old, cookie(id),
                                      &word, flags);
    }
    case Kind::bind:
      break;
  }
  const DAT_LMR_TRIPLET range = end.window.local();
  DAT_RMR_CONTEXT key = 0;
  const DAT_RETURN result = dat_rmr_bind(end.rmr, end.window.lmr, &range,
                                         join(DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_MEM_PRIV_REMOTE_WRITE_FLAG),
                                         DAT_VA_TYPE_VA, end.endpoint.handle, cookie(id), flags, &key);
  request.value = key;
  end.rmr_key.reset();
  end.binding = true;
  return result;
}

void ModelledPair::post_receives(Random& random) {
  End& end = ends_[random() % 2];
  for (size_t left = burst(random); left > 0 && end.srq == nullptr; --left) {
    const std::lock_guard model(model_);
    if (end.receives.size() == shape_.depth) return;
    const uint64_t number = ++end.receives_posted;
    end.endpoint.recv(end.receive_slots.part(number % shape_.depth, shape_.largest), number);
    end.receives.push_back(false);
  }
}

bool ModelledPair::check(const DAT_EVENT& event, int thread, const std::optional<Buffer>& shared) {
  const std::lock_guard model(model_);
  for (End& end : ends_) {
    if (event.event_number == DAT_RMR_BIND_COMPLETION_EVENT) {
      const auto& bound = event.event_data.rmr_completion_event_data;
      if (bound.rmr_handle != end.rmr) continue;
      check_request(end, bound.user_cookie.as_64, static_cast<DAT_DTO_COMPLETION_STATUS>(bound.status),
                    thread);
      return true;
    }
    const Completion& done = completion_of(event);
    if (done.ep_handle != end.endpoint.handle) continue;
    if (event.evd_handle == shape_.recv_evd) {
      check_receive(end, done, thread, shared);
    } else {
      check_request(end, done.user_cookie.as_64, done.status, thread);
    }
    return true;
  }
  return false;
}

void ModelledPair::count_failure(DAT_DTO_COMPLETION_STATUS status, bool may_flush) {
  if (status != DAT_DTO_ERR_FLUSHED) fail("status " + std::to_string(status));
  require(may_flush, "only a disconnect flushes, and a graceful one not its own requests");
  ++tally_.flushed;
}

void ModelledPair::check_request(End& end, uint64_t serial, DAT_DTO_COMPLETION_STATUS status, int thread) {
  require(serial > std::exchange(end.last_request.at(thread), serial), "requests complete in order");
  size_t index = end.requests.size() - 1 - (end.posted - serial);
  require(index < end.requests.size() && !end.requests[index].done, "each request completes once");
  if (status == DAT_DTO_SUCCESS) {
    require(!end.requests[index].suppressed, "a suppressed request succeeds in silence");
    do {
      check_success(end, end.requests[index]);
    } while (index-- > 0 && end.requests[index].suppressed);
  } else {
    count_failure(status, end.may_flush);
    end.requests[index].done = true;
    end.first_failure = std::min(end.first_failure, serial);
  }
  require(end.last_success < end.first_failure, "nothing succeeds after a failure");
  while (!end.requests.empty() && end.requests.front().done) end.requests.pop_front();
}

void ModelledPair::check_success(End& end, Request& request) {
  request.done = true;
  end.last_success = std::max(end.last_success, request.serial);
  switch (request.kind) {
    case Kind::send:
      end.last_delivered = std::max(end.last_delivered, request.value);
      return;
    case Kind::write:
      return;
    case Kind::bind:
      end.rmr_key = request.value;
      end.binding = false;
      return;
    case Kind::read:
      require(request.memory.holds(request.value), "a read brings back the last write");
      break;
    case Kind::atomic:
      require(request.memory.last_word() == request.value, "an atomic finds what the one before left");
      break;
  }
  ++tally_.checked_transfers;
}

void ModelledPair::check_receive(End& end, const Completion& done, int thread,
                                 const std::optional<Buffer>& shared) {
  REQUIRE(shared.has_value() == (end.srq != nullptr));
  const uint64_t id = done.user_cookie.as_64;
  if (!shared) {
    const size_t index = end.receives.size() - 1 - (end.receives_posted - id);
    require(index < end.receives.size() && !end.receives[index], "each receive completes once");
    end.receives[index] = true;
    while (!end.receives.empty() && end.receives.front()) end.receives.pop_front();
  }
  if (done.status != DAT_DTO_SUCCESS) return count_failure(done.status, ending_);

  const Buffer message = shared.value_or(end.receive_slots.part(id % shape_.depth, shape_.largest))
                             .first(done.transfered_length);
  const uint64_t number = message.first(kWord).last_word();
  require(shared || number == id, "messages fill receives in order");
  require(number > std::exchange(end.last_message.at(thread), number), "messages arrive in order");
  const auto sent = peer_of(end).on_the_way.extract(number);
  require(!sent.empty(), "each message arrives once");
  require(sent.mapped() == message.size && message.from(kWord).holds(number + message.size),
          "the message is intact");
  ++tally_.checked_transfers;
}

void ModelledPair::disconnect(Random& random) {
  End& end = ends_[random() % 2];
  const bool graceful = random() % 2 == 0;
  {
    const std::lock_guard model(model_);
    ending_ = peer_of(end).may_flush = true;
    end.may_flush = !graceful;
  }
  end.endpoint.disconnect(graceful ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG);
}

bool ModelledPair::has_ended() {
  for (End& end : ends_) {
    DAT_EVENT event{};
    if (dat_evd_dequeue(end.endpoint.connect_evd, &event) != DAT_SUCCESS) continue;
    if (end.ended || event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED)
      fail("unexpected " + describe(event));
    end.ended = true;
  }
  return ends_[0].ended && ends_[1].ended;
}

void ModelledPair::settle(Random& random) {
  const std::lock_guard model(model_);
  for (End& end : ends_) {
    for (Request& request : end.requests) {
      if (request.done) continue;
      require(request.suppressed && request.serial < end.first_failure, "every request comes back");
      check_success(end, request);
    }
    require(end.receives.empty(), "every receive comes back");
    require(end.on_the_way.empty() || end.on_the_way.begin()->first > end.last_delivered,
            "a successful send has arrived");
    static_cast<Traffic&>(end) = {};
    end.word.clear();
    if (random() % 4 != 0) {
      OK(dat_ep_reset(end.endpoint.handle));
      continue;
    }
    OK(dat_ep_free(end.endpoint.handle));
    create(end);
  }
  ending_ = false;
}

}  // namespace redat::test
