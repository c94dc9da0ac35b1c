#include "tools/selftest/checks.h"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>

#include "tools/datperf/pattern.h"

namespace redat::selftest {
namespace {

using namespace std::chrono_literals;
using datperf::fill_pattern;
using datperf::verify_pattern;
using std::to_string;
using tools::check;
using Kind = Order::Kind;
using Held = std::optional<std::string>;

constexpr uint64_t kOwnPattern = 2;
constexpr auto kPlain = DAT_COMPLETION_DEFAULT_FLAG;
constexpr DAT_DTO_COOKIE kNoCookie{};
constexpr size_t kPage = 4096;
// Around the inline limits, MTUs and copy thresholds of the transports.
constexpr size_t kSizes[] = {1,   8,    40,   41,   64,   65,    96,    97,      128,
                             129, 1024, 1025, 4096, 4097, 32768, 65537, kLargest};
constexpr const char* kEverySize = "1 B to 1 MiB, every byte checked";

const std::vector<uint8_t>& responder_memory() {
  static const std::vector<uint8_t> memory = [] {
    std::vector<uint8_t> bytes(kLargest);
    fill_pattern(bytes, kResponderPattern, 0);
    return bytes;
  }();
  return memory;
}

void require_same(std::span<const uint8_t> found, std::span<const uint8_t> expected,
                  const std::string& what) {
  const auto wrong = std::ranges::mismatch(found, expected).in1;
  if (wrong == found.end()) return;
  throw std::runtime_error(what + ": byte " + to_string(wrong - found.begin()) + " of " +
                           to_string(found.size()) + " is wrong");
}

void require_length(const Completion& done, size_t length) {
  require(done.transfered_length == length,
          "a completion tells of " + to_string(done.transfered_length) + " bytes, not " + to_string(length));
}

void require_clear(std::span<const uint8_t> bytes, const char* otherwise) {
  require(std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; }), otherwise);
}

// The start of the source, filled with a pattern for this size.
DAT_LMR_TRIPLET message_of(Trial& trial, size_t size) {
  fill_pattern(trial.source.first(size), kOwnPattern, size);
  return trial.source.region.local(0, size);
}

void echo(Trial& trial, size_t size) {
  DAT_LMR_TRIPLET message = message_of(trial, size);
  trial.post_receive();
  trial.endpoint->post_send(message, 0);
  trial.completed();
  require_length(trial.received(), size);
  verify_pattern(trial.sink.first(size), kOwnPattern, size);
}

std::string most_private_data(const Trial& trial) {
  std::string filler(
      static_cast<size_t>(trial.adapter.provider_limits().max_private_data_size) - sizeof(Order), '\0');
  fill_pattern({reinterpret_cast<uint8_t*>(filler.data()), filler.size()}, kOwnPattern, 0);
  return filler;
}

Held connects(Trial& trial) {
  const std::string filler = most_private_data(trial);
  const std::string reply = trial.connect(Kind::echo, {}, filler);
  require(reply.substr(sizeof(Welcome)).starts_with(filler.substr(sizeof(Welcome) - sizeof(Order))),
          "private data was changed on its way");
  return to_string(sizeof(Order) + filler.size()) + " bytes of private data each way";
}

Held sends(Trial& trial) {
  trial.connect(Kind::echo);
  for (const size_t size : kSizes) echo(trial, size);
  return kEverySize;
}

Held writes(Trial& trial) {
  trial.connect(Kind::obey);
  for (const size_t size : kSizes) {
    DAT_LMR_TRIPLET message = message_of(trial, size);
    trial.endpoint->post_write(message, trial.remote(0, size), 0);
    trial.completed();
    const std::span<const uint8_t> shown = trial.show(std::min(size + kPage, kLargest));
    verify_pattern(shown.first(size), kOwnPattern, size);
    require_same(shown.subspan(size), std::span(responder_memory()).subspan(size),
                 "after the end of a write");
  }
  return kEverySize;
}

Held reads(Trial& trial) {
  if (trial.adapter.limits().max_rdma_read_per_ep_out == 0) return {};
  trial.connect(Kind::obey);
  for (const size_t size : kSizes) {
    std::ranges::fill(trial.sink.first(size), 0);
    DAT_LMR_TRIPLET into = trial.sink.region.local(0, size);
    trial.endpoint->post_read(into, trial.remote(0, size), 0);
    require_length(trial.completed(), size);
    require_same(trial.sink.first(size), responder_memory(), "a read");
    require_clear(std::span(trial.sink.bytes).subspan(size, std::min(kPage, kLargest - size)),
                  "a read wrote past its end");
  }
  return kEverySize;
}

// With a depth of one, each empty operation takes the place of a full one, whose segment a driver may still
// see.
Held empty_transfers(Trial& trial) {
  trial.connect(Kind::obey, {.receives = 1, .requests = 1});
  DAT_EP_HANDLE endpoint = trial.endpoint->get();
  const DAT_RMR_TRIPLET start = trial.remote(0, kPage);
  DAT_LMR_TRIPLET page = message_of(trial, kPage);
  trial.endpoint->post_write(page, trial.remote(kPage, kPage), 0);
  trial.completed();
  check(dat_ep_post_rdma_write(endpoint, 0, nullptr, kNoCookie, &start, kPlain), "an empty write");
  trial.completed();
  require_same(trial.show(kPage), responder_memory(), "after an empty write");

  page = trial.sink.region.local(0, kPage);
  trial.endpoint->post_read(page, start, 0);
  trial.completed();
  std::ranges::fill(trial.sink.bytes, 0);
  check(dat_ep_post_rdma_read(endpoint, 0, nullptr, kNoCookie, &start, kPlain), "an empty read");
  require_length(trial.completed(), 0);
  check(dat_ep_post_recv(endpoint, 0, nullptr, kNoCookie, kPlain), "an empty receive");
  check(dat_ep_post_send(endpoint, 0, nullptr, kNoCookie, kPlain), "an empty send");
  trial.completed();
  require_length(trial.received(), 0);
  require_clear(trial.sink.bytes, "an empty read or receive wrote to memory");
  return "a send, a receive, a write and a read of no bytes change no memory";
}

Held segments(Trial& trial) {
  constexpr size_t kPiece = 300;
  const DAT_IA_ATTR& limits = trial.adapter.limits();
  const auto most = static_cast<size_t>(limits.max_iov_segments_per_dto);
  const auto most_read = static_cast<size_t>(limits.max_iov_segments_per_rdma_read);
  trial.connect(Kind::echo, {.segments = most, .read_segments = most_read});
  DAT_EP_HANDLE endpoint = trial.endpoint->get();
  // From the last piece to the first, so that two such operations restore the order.
  const auto backwards = [](const Memory& memory, size_t count) {
    std::vector<DAT_LMR_TRIPLET> list;
    while (count-- > 0) list.push_back(memory.region.local(count * kPiece, kPiece));
    return list;
  };
  const auto require_restored = [&](size_t count, const char* what) {
    require_same(trial.sink.first(count * kPiece), trial.source.bytes, what);
    std::ranges::fill(trial.sink.bytes, 0);
  };
  const auto count = static_cast<DAT_COUNT>(most);
  message_of(trial, most * kPiece);
  check(dat_ep_post_recv(endpoint, count, backwards(trial.sink, most).data(), kNoCookie, kPlain),
        "dat_ep_post_recv");
  check(dat_ep_post_send(endpoint, count, backwards(trial.source, most).data(), kNoCookie, kPlain),
        "dat_ep_post_send");
  trial.completed();
  trial.received();
  require_restored(most, "a gathered send");

  const DAT_RMR_TRIPLET target = trial.remote(0, kLargest);
  const DAT_RMR_TRIPLET tail = trial.remote((most - most_read) * kPiece, most_read * kPiece);
  const auto read_into = [&](size_t pieces, const DAT_RMR_TRIPLET& from) {
    return dat_ep_post_rdma_read(endpoint, static_cast<DAT_COUNT>(pieces),
                                 backwards(trial.sink, pieces).data(), kNoCookie, &from, kPlain);
  };
  check(dat_ep_post_rdma_write(endpoint, count, backwards(trial.source, most).data(), kNoCookie, &target,
                               kPlain),
        "dat_ep_post_rdma_write");
  trial.completed();
  require(read_into(most_read + 1, target) != DAT_SUCCESS, "a read with too many segments was not refused");
  check(read_into(most_read, tail), "dat_ep_post_rdma_read");
  trial.completed();
  require_restored(most_read, "a gathered write and a scattered read");
  return to_string(most) + " in a send, a receive or a write, and " + to_string(most_read) + " in a read";
}

Held queue_depth(Trial& trial) {
  const auto depth = static_cast<size_t>(
      std::min(trial.adapter.limits().max_dto_per_ep, trial.adapter.limits().max_evd_qlen));
  const size_t span = std::min(depth, kLargest);
  trial.connect(Kind::obey, {.receives = depth, .requests = depth});
  message_of(trial, span);
  for (size_t i = 0; i < depth; ++i) {
    DAT_LMR_TRIPLET byte = trial.source.region.local(i % span, 1);
    trial.endpoint->post_write(byte, trial.remote(i % span, 1), i);
  }
  for (size_t i = 0; i < depth; ++i)
    require(trial.completed().user_cookie.as_64 == i, "writes completed out of order");
  verify_pattern(trial.show(span), kOwnPattern, span);
  for (size_t i = 0; i < depth; ++i) trial.post_receive(1, i);
  trial.endpoint->disconnect(DAT_CLOSE_ABRUPT_FLAG);
  for (size_t i = 0; i < depth; ++i)
    require(trial.received(DAT_DTO_ERR_FLUSHED).user_cookie.as_64 == i, "receives were flushed out of order");
  return to_string(depth) + " requests and as many receives";
}

Held read_depth(Trial& trial) {
  constexpr size_t kPiece = 1024;
  const auto most = static_cast<size_t>(trial.adapter.limits().max_rdma_read_per_ep_out);
  if (most == 0) return {};
  const size_t count =
      std::min({2 * most, kLargest / kPiece, static_cast<size_t>(trial.adapter.limits().max_dto_per_ep)});
  trial.connect(Kind::obey, {.requests = count, .reads = most});
  for (size_t i = 0; i < count; ++i) {
    DAT_LMR_TRIPLET piece = trial.sink.region.local(i * kPiece, kPiece);
    trial.endpoint->post_read(piece, trial.remote(i * kPiece, kPiece), i);
  }
  for (size_t i = 0; i < count; ++i)
    require(trial.completed().user_cookie.as_64 == i, "reads completed out of order");
  require_same(trial.sink.first(count * kPiece), responder_memory(), "the reads");
  return to_string(count) + " reads posted at once, with a limit of " + to_string(most) + " in flight";
}

Held fence(Trial& trial) {
  constexpr size_t kSize = kLargest / 4;
  trial.connect(Kind::obey);
  DAT_LMR_TRIPLET relay = trial.source.region.local(0, kSize);
  trial.endpoint->post_read(relay, trial.remote(kSize, kSize), 0);
  trial.endpoint->post_write(relay, trial.remote(0, kSize), 0, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  trial.completed();
  trial.completed();
  require_same(trial.show(kSize), std::span(responder_memory()).subspan(kSize), "a fenced write");
  return "a fenced write carries what an earlier read fetched";
}

Held atomics(Trial& trial) {
  if (trial.adapter.attribute(DAT_IB_ATTR_FETCH_AND_ADD) != "TRUE") return {};
  constexpr uint64_t kAddend = 0x00ff00ff00ff01ff;  // carries, so that the byte order shows
  constexpr uint64_t kSwapped = 0x0102030405060708;
  trial.connect(Kind::obey);
  DAT_EP_HANDLE endpoint = trial.endpoint->get();
  DAT_LMR_TRIPLET result = trial.source.region.local(0, sizeof(uint64_t));
  DAT_RMR_TRIPLET target = trial.remote(0, sizeof(uint64_t));
  const auto word_in = [](std::span<const uint8_t> bytes) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    return word;
  };
  uint64_t value = word_in(responder_memory());
  const auto leaves = [&](DAT_RETURN posted, uint64_t next, const std::string& what) {
    check(posted, what.c_str());
    trial.completed();
    require(word_in(trial.source.bytes) == std::exchange(value, next), what + " returned a wrong value");
    require(word_in(trial.show(sizeof value)) == value, what + " left a wrong value");
  };
  leaves(dat_ib_post_fetch_and_add(endpoint, kAddend, &result, kNoCookie, &target, kPlain), value + kAddend,
         "fetch and add");
  leaves(dat_ib_post_cmp_and_swap(endpoint, value + 1, kSwapped, &result, kNoCookie, &target, kPlain), value,
         "a compare that differs");
  leaves(dat_ib_post_cmp_and_swap(endpoint, value, kSwapped, &result, kNoCookie, &target, kPlain), kSwapped,
         "compare and swap");
  return "fetch and add, and compare and swap, in the host's byte order";
}

Held immediate_data(Trial& trial) {
  if (trial.adapter.attribute(DAT_IB_ATTR_IMMED_DATA) != "TRUE") return {};
  constexpr DAT_UINT32 kValue = 0x01020304;
  trial.connect(Kind::obey);
  trial.post_receive();
  DAT_LMR_TRIPLET message = message_of(trial, kPage);
  DAT_RMR_TRIPLET target = trial.remote(0, kPage);
  check(dat_ib_post_rdma_write_immed(trial.endpoint->get(), 1, &message, kNoCookie, &target, kValue, kPlain),
        "dat_ib_post_rdma_write_immed");
  trial.completed();
  require(trial.sink.text(trial.received().transfered_length) == bytes_of(kValue),
          "the value was changed on its way");
  verify_pattern(trial.show(kPage), kOwnPattern, kPage);
  return "the value and the written bytes arrive";
}

Held shared_receives(Trial& trial) {
  if (trial.adapter.provider_limits().srq_supported != DAT_TRUE) return {};
  DAT_SRQ_ATTR attributes{trial.adapter.limits().max_recv_per_srq, 1, 0};
  check(dat_srq_create(trial.adapter.get(), trial.adapter.zone(), &attributes, trial.shared_queue.out()),
        "dat_srq_create");
  trial.connect(Kind::echo, {.shared_queue = trial.shared_queue.get()});
  for (const size_t size : kSizes) echo(trial, size);
  return "an SRQ of " + to_string(attributes.max_recv_dtos) + " entries receives " + kEverySize;
}

// The responder writes through an RMR.
Completion put_through(Trial& trial, decltype(&dat_rmr_create) create, Command::Kind kind) {
  trial.connect(Kind::obey);
  tools::Handle<dat_rmr_free> window;
  check(create(trial.adapter.zone(), window.out()), "creating an RMR");
  const DAT_LMR_TRIPLET range = trial.source.region.local(kPage, kPage);
  DAT_RMR_TRIPLET target = trial.source.region.remote(kPage, kPage);
  check(dat_rmr_bind(window.get(), trial.source.region.get(), &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
                     DAT_VA_TYPE_VA, trial.endpoint->get(), {}, DAT_COMPLETION_SUPPRESS_FLAG,
                     &target.rmr_context),
        "dat_rmr_bind");
  const Completion answer = trial.ask({kind, kPage, target});
  require_same(trial.source.first(2 * kPage).subspan(kPage), responder_memory(), "a write through an RMR");
  return answer;
}

Held windows(Trial& trial) {
  if (trial.adapter.limits().max_rmrs == 0) return {};
  put_through(trial, dat_rmr_create, Command::Kind::put);
  return "the peer writes through a bound RMR";
}

Held invalidation(Trial& trial) {
  if (trial.adapter.limits().max_rmrs == 0 ||
      trial.adapter.provider_limits().rmr_scope_supported == DAT_RMR_SCOPE_PZ)
    return {};
  const Completion answer = put_through(trial, dat_rmr_create_for_ep, Command::Kind::put_invalidate);
  require(answer.operation == DAT_DTO_RECEIVE_WITH_INVALIDATE, "the receive tells of no invalidation");
  return "the peer's send invalidates an endpoint's RMR";
}

Held datagrams(Trial& trial) {
  if (trial.adapter.attribute(DAT_IB_ATTR_UD) != "TRUE") return {};
  constexpr size_t kSize = 256;  // the smallest MTU, since the path's may be below the port's
  trial.dial(Kind::echo, {.datagrams = true});
  DAT_IB_ADDR_HANDLE peer =
      tools::extension_of(trial.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)).remote_ah;
  trial.post_receive();
  DAT_LMR_TRIPLET message = message_of(trial, kSize);
  check(dat_ib_post_send_ud(trial.endpoint->get(), 1, &message, &peer, kNoCookie, kPlain),
        "dat_ib_post_send_ud");
  trial.completed();
  require_length(trial.received(), kRoutingHeader + kSize);
  verify_pattern(std::span(trial.sink.bytes).subspan(kRoutingHeader, kSize), kOwnPattern, kSize);
  return "one travels each way";
}

Held protection(Trial& trial) {
  trial.connect(Kind::obey);
  DAT_LMR_TRIPLET message = message_of(trial, kPage);
  trial.endpoint->post_write(message, trial.remote(kLargest - 1, kPage), 0);
  const DAT_EVENT_NUMBER end = trial.connection_event().event_number;
  require(end == DAT_CONNECTION_EVENT_BROKEN || end == DAT_CONNECTION_EVENT_DISCONNECTED,
          "the endpoint got " + tools::describe(end));
  return "a write past the end of a region ends the connection with " + tools::describe(end);
}

Held rejects(Trial& trial) {
  const std::string filler = most_private_data(trial);
  trial.dial(Kind::reject, {}, filler);
  const std::string_view data = tools::private_data(trial.expect(DAT_CONNECTION_EVENT_PEER_REJECTED));
  require(data.size() >= sizeof(Order) && data.substr(sizeof(Order)).starts_with(filler),
          "its private data was changed on its way");
  return "PEER_REJECTED, with its private data";
}

Held no_listener(Trial& trial) {
  trial.connect(Kind::echo);
  trial.contact.qualifier = trial.welcome.vacant;
  trial.dial(Kind::echo, {}, {}, 1s);
  trial.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  return "NON_PEER_REJECTED";
}

Held times_out(Trial& trial) {
  constexpr auto kTimeout = 1s;
  const auto start = std::chrono::steady_clock::now();
  trial.dial(Kind::ignore, {}, {}, kTimeout);
  trial.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  const auto taken =
      std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  const std::string seen = "TIMED_OUT after " + to_string(taken.count()) + " ms, with a timeout of 1 s";
  require(taken >= kTimeout && taken < kPatience, seen);
  return seen;
}

Held disconnects(Trial& trial) {
  for (const Kind kind : {Kind::obey, Kind::hang_up}) {
    trial.connect(kind);
    trial.post_receive();
    DAT_LMR_TRIPLET message = message_of(trial, kLargest);
    if (kind == Kind::hang_up) {
      trial.endpoint->post_send(message, 0);
    } else {
      trial.endpoint->post_write(message, trial.remote(0, kLargest), 0);
      trial.endpoint->disconnect(DAT_CLOSE_GRACEFUL_FLAG);
      trial.completed();
    }
    trial.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    trial.received(DAT_DTO_ERR_FLUSHED);
  }
  return "by either side; a graceful one waits for a write, and receives are flushed";
}

constexpr Check kChecks[] = {
    {"connect", connects},
    {"send", sends},
    {"write", writes},
    {"read", reads},
    {"empty transfers", empty_transfers},
    {"segments", segments},
    {"queue depth", queue_depth},
    {"read depth", read_depth},
    {"fence", fence},
    {"atomics", atomics},
    {"immediate data", immediate_data},
    {"shared receives", shared_receives},
    {"windows", windows},
    {"invalidation", invalidation},
    {"datagrams", datagrams},
    {"protection", protection},
    {"reject", rejects},
    {"no listener", no_listener},
    {"timeout", times_out},
    {"disconnect", disconnects},
};

}  // namespace

std::span<const Check> all_checks() { return kChecks; }

}  // namespace redat::selftest
