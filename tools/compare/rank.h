#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <thread>

#include "tools/common/dat_objects.h"

namespace redat::compare {

// In memory that the ranks share.
struct Meeting {
  std::atomic<DAT_CONN_QUAL> qualifier = 0;
  std::array<DAT_RMR_TRIPLET, 2>
      memory{};  // the listener's, then a caller's; each is stored before it connects
};

// One process's adapter, with endpoints that share a pair of EVDs and one registered buffer.
class Rank {
 public:
  Rank(const std::string& adapter_name, size_t bytes, size_t depth)
      : adapter(adapter_name),
        depth_(depth),
        memory_(new (kPage) std::byte[bytes]()),
        region(adapter, memory_.get(), bytes) {}

  // Each returns once all of that many connections are established.
  void accept(Meeting& meeting, size_t count) {
    const tools::Listener listener(adapter, connections);
    meeting.memory[0] = region.remote(0, 0);
    meeting.qualifier = listener.qualifier();
    for (size_t established = 0; established < count;) {
      const DAT_EVENT event = await(connections);
      if (event.event_number != DAT_CONNECTION_REQUEST_EVENT) {
        require_established(event);
        ++established;
      } else {
        add_endpoint().accept(event.event_data.cr_arrival_event_data.cr_handle);
      }
    }
    peer_memory_ = meeting.memory[1];
  }
  void connect(Meeting& meeting, size_t count) {
    while (meeting.qualifier == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    meeting.memory[1] = region.remote(0, 0);
    peer_memory_ = meeting.memory[0];
    for (size_t made = 0; made < count; ++made) {
      add_endpoint().connect(adapter.address(), meeting.qualifier, kPatience);
      require_established(await(connections));
    }
  }

  std::byte* at(size_t offset) const { return &memory_[offset]; }
  std::atomic_ref<uint64_t> word(size_t offset) const {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(at(offset)));
  }

  void receive(const tools::Endpoint& endpoint, size_t offset, size_t size, uint64_t cookie = 0) const {
    DAT_LMR_TRIPLET local = region.local(offset, size);
    endpoint.post_recv(local, cookie);
  }
  void send(const tools::Endpoint& endpoint, size_t offset, size_t size,
            DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) const {
    DAT_LMR_TRIPLET local = region.local(offset, size);
    endpoint.post_send(local, 0, flags);
  }
  void write(size_t from, size_t to, size_t size,
             DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) const {
    DAT_LMR_TRIPLET local = region.local(from, size);
    const DAT_RMR_TRIPLET remote{peer_memory_.virtual_address + to, local.segment_length,
                                 peer_memory_.rmr_context};
    endpoints.front().post_write(local, remote, 0, flags);
  }

  // Polls for the next completion, and returns its cookie. `idle` runs after each empty poll.
  static uint64_t take(const tools::Evd& evd, const auto& idle) {
    DAT_EVENT event;
    while (!evd.dequeue(event)) idle();
    const DAT_DTO_COMPLETION_EVENT_DATA& completion = event.event_data.dto_completion_event_data;
    if (completion.status != DAT_DTO_SUCCESS) throw std::runtime_error(tools::describe(completion.status));
    return completion.user_cookie.as_64;
  }
  static uint64_t take(const tools::Evd& evd) {
    return take(evd, [] {});
  }

  const tools::Adapter adapter;
  const tools::Evd receives{adapter, kEvents, DAT_EVD_DTO_FLAG};
  const tools::Evd requests{adapter, kEvents, DAT_EVD_DTO_FLAG};
  const tools::Evd connections{adapter, kEvents,
                               static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG)};

 private:
  static constexpr size_t kEvents = 1024;
  static constexpr std::align_val_t kPage{4096};
  static constexpr std::chrono::seconds kPatience{60};

  struct FreePages {
    void operator()(std::byte* pages) const { operator delete[](pages, kPage); }
  };

  const tools::Endpoint& add_endpoint() {
    return endpoints.emplace_back(adapter, receives, requests, connections,
                                  tools::Endpoint::Shape{depth_, depth_});
  }

  static DAT_EVENT await(const tools::Evd& evd) {
    DAT_EVENT event{};
    if (!evd.wait(event, kPatience)) throw std::runtime_error("no peer came");
    return event;
  }
  static void require_established(const DAT_EVENT& event) {
    if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
      throw std::runtime_error(tools::explain_ending(event));
  }

  size_t depth_;
  std::unique_ptr<std::byte[], FreePages> memory_;
  DAT_RMR_TRIPLET peer_memory_{};

 public:
  const tools::Region region;
  std::deque<tools::Endpoint> endpoints;
};

}  // namespace redat::compare
