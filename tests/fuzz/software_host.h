// A software adapter's real engine and keys, with an endpoint that checks what its transport reports.
#pragma once

#include <algorithm>
#include <cstring>

#include "ia/soft/socket_transport.h"
#include "tests/fuzz/require.h"

namespace redat::fuzz {

using ia::Bytes;

// Secrets are random, so an input names one by a word that this replaces.
template <typename Secret>
void fill_in(std::vector<std::byte>& input, std::string_view word, Secret secret) {
  for (std::size_t at = 0; at + sizeof secret <= input.size(); ++at) {
    if (std::memcmp(&input[at], word.data(), sizeof secret) == 0)
      std::memcpy(&input[at], &secret, sizeof secret);
  }
}

// A block of its own on the heap, so that ASan sees any access beside it or after its end.
class Memory {
 public:
  Memory(ia::soft::Host& host, ia::RegionTable& regions, ia::Zone& zone, std::uint32_t size,
         std::uint32_t rights)
      : bytes(size),
        region{&zone, reinterpret_cast<std::uintptr_t>(bytes.data()), size, rights, true},
        regions_(regions) {
    region.origin = region.address;
    registration_ = host.keys.register_region(region);
    region.registration = registration_.get();
    regions.add(region);
  }
  ~Memory() { regions_.remove(region); }

  ia::Segment segment() const {
    return {region.address, static_cast<std::uint32_t>(region.length), region.local_key};
  }

  std::vector<std::byte> bytes;
  ia::Region region;

 private:
  ia::RegionTable& regions_;
  std::unique_ptr<ia::Registration> registration_;
};

// Only the calling thread takes turns, so an input always runs the same way.
class SoftwareHost : public ia::WorkOwner {
 public:
  SoftwareHost() {
    lock_.lock();
    zone = &zone_;
    plain_receives = true;
    requests = ia::WorkQueue(8, 2);
    receives = ia::WorkQueue(8, 2);
  }
  virtual ~SoftwareHost() { lock_.unlock(); }

  std::unique_ptr<Memory> memory(std::uint32_t size, std::uint32_t rights = 0) {
    return std::make_unique<Memory>(host, regions_, zone_, size, rights);
  }

  void take_turn() { engine.take_turn(); }

  // Queues an operation on the parts, unless the queue is full.
  static bool post(ia::WorkQueue& queue, ia::Op op, std::initializer_list<const Memory*> parts) {
    if (queue.full()) return false;
    ia::Work& work = queue.next() = {.op = op, .remote_key = 1};
    for (const Memory* part : parts) {
      work.segment_data()[work.segment_count++] = part->segment();
      work.length += part->segment().length;
    }
    queue.push();
    return true;
  }

  void complete_request(DAT_DTO_COMPLETION_STATUS) override {
    require(!closed && !requests.empty(), "a request completes once, and before the close");
    requests.pop();
  }
  void complete_receive(const ia::Arrival& arrival) override {
    require(!closed && !receives.empty(), "a receive completes once, and before the close");
    require(arrival.status != DAT_DTO_SUCCESS || arrival.kind == ia::Arrival::Kind::immediate ||
                arrival.length <= receives.front().length,
            "a message fits its receive");
    last_arrival = arrival;
    receives.pop();
  }
  void complete(std::uint32_t requests_end, std::uint32_t messages) override {
    while (requests.head() != requests_end) complete_request(DAT_DTO_SUCCESS);
    for (; messages > 0; --messages) complete_receive({.length = receives.front().length});
  }
  bool take_shared_receive(std::uint32_t) override { return false; }
  void on_datagrams_dropped(const char*, std::uint32_t) override { ++dropped; }

 private:
  ia::Lock lock_;
  ia::RegionTable regions_;
  ia::Zone zone_;
  ia::BackgroundThread never_started_;

 public:
  ia::Engine engine{lock_, never_started_};
  ia::soft::Host host{engine, lock_, ia::soft::MemoryKeys(regions_, lock_),
                      *ia::Address::of_device("127.0.0.1"), std::chrono::seconds(30)};
  bool closed = false;
  int dropped = 0;
  ia::Arrival last_arrival;
};

}  // namespace redat::fuzz
