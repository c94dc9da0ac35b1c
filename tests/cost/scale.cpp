// Measures many connections at once, many connections in a row, and many killed peers, checking each outcome.
#include <getopt.h>
#include <malloc.h>
#include <sys/resource.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <set>

#include "tests/support/peer.h"
#include "tests/support/usage.h"

namespace redat::test {
namespace {

constexpr const char* kUsage = "usage: scale [--connections N] [--cycles N] [--kills N] ADAPTER...";
// Connects in flight at a time.
constexpr size_t kBatch = 100;

double microseconds_each(Clock::time_point start, size_t count) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(count);
}

double kibibytes_since(size_t resident) {
  return (static_cast<double>(resident_bytes()) - static_cast<double>(resident)) / kKiB;
}

size_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

EndpointOptions sharing_evds(const Side& side) {
  DAT_EVD_HANDLE transfers = side.evd(DAT_EVD_DTO_FLAG, 2 * kBatch);
  return {.depth = 4,
          .segments = 1,
          .recv_evd = transfers,
          .request_evd = transfers,
          .connect_evd = side.evd(DAT_EVD_CONNECTION_FLAG, kBatch)};
}

// Takes `count` events, each with this number and a different endpoint.
void expect_from_each(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, size_t count, Where where = {}) {
  std::set<DAT_EP_HANDLE> seen;
  while (seen.size() < count) {
    const DAT_EVENT event = expect_event(evd, number, where);
    require(seen.insert(event.event_data.connect_event_data.ep_handle).second, "one event each", where);
  }
}

// Both processes run this: a message each way on every connection, with all of them open.
void exchange_on_each(Side& side, const std::vector<Endpoint>& endpoints) {
  const Buffer source = side.buffer(64).fill(1);
  const Buffer sinks = side.buffer(64 * endpoints.size());
  for (size_t i = 0; i < endpoints.size(); ++i) endpoints[i].recv(sinks.part(i, 64), 0);
  for (size_t i = 0; i < endpoints.size(); ++i) {
    endpoints[i].send(source, 0);
    expect_done(endpoints[i].recv_evd, 0);
  }
  for (const Endpoint& endpoint : endpoints) expect_done(endpoint.recv_evd, 0);
  for (size_t i = 0; i < endpoints.size(); ++i) REQUIRE(sinks.part(i, 64).holds(1));
}

void accept_many(Parent& parent) {
  Side side(parent.place);
  const EndpointOptions options = sharing_evds(side);
  const Listener listener = side.listen(kBatch);
  std::vector<Endpoint> endpoints(parent.get<size_t>());
  parent.put<Contact>(listener);
  for (Endpoint& endpoint : endpoints) {
    endpoint = side.endpoint(options);
    endpoint.accept(expect_request(listener.evd));
  }
  expect_from_each(options.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED, endpoints.size());
  exchange_on_each(side, endpoints);
  parent.signal();
  expect_from_each(options.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED, endpoints.size());
}

// In a process of its own, so that no earlier measurement has left it a grown heap.
void connect_many(Parent& parent) {
  Side side(parent.place);
  const EndpointOptions options = sharing_evds(side);
  const auto count = parent.get<size_t>();
  const auto contact = parent.get<Contact>();
  std::vector<Endpoint> endpoints(count);
  const size_t resident = resident_bytes();
  const auto start = Clock::now();
  for (size_t first = 0; first < count; first += kBatch) {
    const size_t batch = std::min(kBatch, count - first);
    for (size_t i = first; i < first + batch; ++i) {
      endpoints[i] = side.endpoint(options);
      endpoints[i].connect(contact);
    }
    expect_from_each(options.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED, batch);
  }
  const double connect_time = microseconds_each(start, count);
  const auto exchange_start = Clock::now();
  exchange_on_each(side, endpoints);
  std::printf(
      "%s: %zu connections at once: each took %.0f us to connect, %.0f us to exchange, %.1f KiB resident\n",
      parent.place.adapter.c_str(), count, connect_time, microseconds_each(exchange_start, count),
      kibibytes_since(resident) / static_cast<double>(count));
  parent.signal();
  parent.await();
}

// Large runs outlast the usual deadline; the two peers keep their own.
void await_result(const Peer& peer) {
  while (!peer.has_input(1s)) continue;
  peer.await();
}

void measure_connections(const Target& target, size_t count) {
  Peer server(target.far, accept_many);
  Peer client(target.near, connect_many);
  server.put(count);
  client.put(count);
  client.put(server.get<Contact>());
  await_result(client);
  await_result(server);
  client.signal();
  client.finish();
  server.finish();
}

// Both ends are in this process, so that a leak in either shows. Each is freed the instant its event arrives.
void measure_cycles(const Target& target, size_t count) {
  const Side near(target.near);
  const Side far(target.far);
  const EndpointOptions active = sharing_evds(near);
  const EndpointOptions passive = sharing_evds(far);
  DAT_EVD_HANDLE requests = far.evd(DAT_EVD_CR_FLAG);
  const Holdings before = Holdings::now();
  const size_t resident = resident_bytes();
  std::string growth;
  size_t warm_heap = 0;
  const auto start = Clock::now();
  for (size_t done = 1; done <= count; ++done) {
    const Listener listener = far.listen_on(requests);
    const Endpoint client = near.endpoint(active);
    const Endpoint server = far.endpoint(passive);
    client.connect(listener);
    DAT_CR_HANDLE request = expect_request(requests);
    OK(dat_psp_free(listener.handle));
    server.accept(request);
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    client.disconnect();
    client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    OK(dat_ep_free(client.handle));
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    OK(dat_ep_free(server.handle));
    if (done * 4 / count == (done - 1) * 4 / count) continue;
    growth += " " + std::to_string(std::lround(kibibytes_since(resident)));
    if (warm_heap == 0) warm_heap = heap_in_use();
  }
  const double each = microseconds_each(start, count);
  // The allowance is for the allocator's caches. The smallest leak in each cycle passes it within 3,000.
  require(heap_in_use() < warm_heap + 64 * kKiB, "the heap is flat after the first quarter");
  // An adapter may keep a few for itself from the first connection on, but none for each connection.
  constexpr size_t kSlack = 8;
  eventually("descriptors and mappings are given back", [&] {
    const Holdings now = Holdings::now();
    return now.descriptors <= before.descriptors + kSlack &&
           now.shared_mappings <= before.shared_mappings + kSlack;
  });
  std::printf("%s: %zu connect and disconnect cycles: %.0f us each; KiB of resident growth by quarter:%s\n",
              target.near.adapter.c_str(), count, each, growth.c_str());
}

// Keeps a window of numbered messages going each way, and checks each one. Returns once the connection has
// ended and every cookie is back.
class Load {
 public:
  explicit Load(Side& side) : side_(side), memory_(side.buffer(2 * kWindow * kSlot)) {}

  Endpoint prepare() {
    DAT_EVD_HANDLE evd = side_.evd(join(DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG), 4 * kWindow);
    return side_.endpoint({.depth = kWindow, .recv_evd = evd, .request_evd = evd, .connect_evd = evd});
  }

  // Calls on_message() after each one received.
  void run(const Endpoint& endpoint, const std::function<void(uint64_t)>& on_message) {
    uint64_t posted[2] = {};
    uint64_t returned[2] = {};
    bool failed[2] = {};
    const auto post = [&](int receives) {
      const uint64_t serial = posted[receives]++;
      if (receives != 0) return endpoint.recv(slot(1, serial), 2 * serial + 1);
      endpoint.send(slot(0, serial).first(length(serial)).fill(serial), 2 * serial);
    };
    for (uint64_t i = 0; i < 2 * kWindow; ++i) post(i % 2 == 0 ? 1 : 0);
    for (bool ended = false; !ended || posted[0] != returned[0] || posted[1] != returned[1];) {
      const DAT_EVENT event = next_event(endpoint.connect_evd);
      if (is_final(event)) {
        require(!std::exchange(ended, true), "one final event");
        continue;
      }
      const Completion& done = completion_of(event);
      const int receives = static_cast<int>(done.user_cookie.as_64 % 2);
      const uint64_t serial = returned[receives]++;
      require(done.user_cookie.as_64 / 2 == serial, "each cookie comes back once, in order");
      if (done.status != DAT_DTO_SUCCESS) {
        failed[receives] = true;
        ++flushed;
        continue;
      }
      require(!failed[receives], "nothing succeeds after a failure");
      if (receives != 0) {
        REQUIRE(done.transfered_length == length(serial) &&
                slot(1, serial).first(length(serial)).holds(serial));
        ++received;
        on_message(serial);
      }
      post(receives);
    }
    expect_empty(endpoint.connect_evd);
    OK(dat_ep_free(endpoint.handle));
    OK(dat_evd_free(endpoint.connect_evd));
  }

  size_t received = 0;
  size_t flushed = 0;

 private:
  static constexpr uint64_t kWindow = 16;
  static constexpr size_t kSlot = 128 * kKiB;

  static size_t length(uint64_t serial) { return kSlot >> (serial * 5 % 14); }
  Buffer slot(int receives, uint64_t serial) const {
    return memory_.part(receives * kWindow + serial % kWindow, kSlot);
  }

  Side& side_;
  Buffer memory_;
};

void measure_kills(const Target& target, size_t count) {
  Side side(target.near);
  Load load(side);
  std::mt19937 random(1);
  for (size_t done = 0; done < count; ++done) {
    Peer peer(target.far, [](Parent& parent) {
      Side own(parent.place);
      Load returned(own);
      const Endpoint endpoint = returned.prepare();
      parent.connect(endpoint);
      returned.run(endpoint, [](uint64_t) {});
    });
    const Endpoint endpoint = load.prepare();
    peer.accept(side, endpoint);
    const uint64_t last = random() % 100;
    load.run(endpoint, [&](uint64_t serial) {
      if (serial == last) peer.kill();
    });
    require(peer.pid() < 0, "the connection lasted until the kill");
  }
  std::printf(
      "%s: %zu peers killed under load: %zu messages checked, %zu operations flushed, none lost or doubled\n",
      target.near.adapter.c_str(), count, load.received, load.flushed);
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int run(int argc, char** argv) {
  size_t counts[] = {100, 100, 5};
  const auto& [connections, cycles, kills] = counts;
  const option options[] = {{"connections", required_argument, nullptr, 0},
                            {"cycles", required_argument, nullptr, 1},
                            {"kills", required_argument, nullptr, 2},
                            {}};
  for (int which; (which = getopt_long(argc, argv, "", options, nullptr)) != -1;) {
    if (which == '?' || !std::isdigit(static_cast<unsigned char>(*optarg))) throw std::runtime_error(kUsage);
    counts[which] = std::stoul(optarg);
  }
  if (optind == argc) throw std::runtime_error(kUsage);
  raise_descriptor_limit();
  std::vector<std::string> names(argv + optind, argv + argc);
  prepare_for(names);
  for (const std::string& name : names) {
    const Target target(name);
    if (connections >= 10) measure_connections(target, connections / 10);
    if (connections > 0) measure_connections(target, connections);
    if (cycles > 0) measure_cycles(target, cycles);
    if (kills > 0) measure_kills(target, kills);
  }
  return 0;
}

}  // namespace
}  // namespace redat::test

int main(int argc, char** argv) try {
  setlinebuf(stdout);
  redat::test::run_if_peer(argc, argv);
  return redat::test::run(argc, argv);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "scale: %s\n", failure.what());
  return 1;
}
