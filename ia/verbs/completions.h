// An adapter's completion queues. EVDs are software queues above the transport, so all queue pairs share
// these. Each reserves room for all that it can have outstanding, and so none can overrun.
//
// Only a queue's notification tells that a message was solicited, so a solicited stream has its own queues.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <unordered_map>
#include <vector>

#include "ia/link.h"
#include "ia/verbs/objects.h"

namespace redat::ia::verbs {

// A failed completion tells nothing but its work request's id, so the id says what the request was.
enum class Posted : std::uint32_t {
  request,  // with its sequence number
  probe,    // with the sequence number of the next request
  receive,
  shared_receive,  // with its slot
};

constexpr std::uint64_t work_id(Posted kind, std::uint32_t number) {
  return std::uint64_t{static_cast<std::uint32_t>(kind)} << 32 | number;
}
inline Posted kind_of(const ibv_wc& completion) { return static_cast<Posted>(completion.wr_id >> 32); }
inline std::uint32_t number_of(const ibv_wc& completion) {
  return static_cast<std::uint32_t>(completion.wr_id);
}
inline bool is_receive(const ibv_wc& completion) { return kind_of(completion) >= Posted::receive; }

// Completions that have been fetched from the device, and not yet handled.
struct Fetched {
  ibv_wc* first;
  ibv_wc* last;

  bool empty() const { return first == last; }
  // A copy, since its handler may fetch more.
  ibv_wc pop() { return *first++; }
};

class CompletionHandler {
 public:
  // Takes the first completion, which is this handler's, and perhaps some that follow. It must remove them
  // from `fetched` before it calls anything, since a callback may fetch more.
  virtual void take_completions(Fetched& fetched) = 0;

 protected:
  ~CompletionHandler() = default;
};

class Completions final : public Source {
  struct Queue {
    std::shared_ptr<ibv_cq> handle;
    SolicitedStream* stream = nullptr;
    std::uint32_t capacity = 0;
    std::uint32_t reserved = 0;
    unsigned unacknowledged = 0;
    bool armed = false;
  };
  struct Recent {
    std::uint32_t queue_pair = ~0U;  // a real one has 24 bits
    CompletionHandler* handler = nullptr;
  };

 public:
  // Entries of one queue, set aside for as long as this lives.
  class Room {
   public:
    Room(Completions& completions, std::uint32_t entries, SolicitedStream* stream = nullptr);
    Room(const Room&) = delete;
    Room& operator=(const Room&) = delete;
    ~Room();

    ibv_cq* queue() const { return queue_.handle.get(); }
    void add_parents(Parents& parents) const {
      parents.insert(parents.end(), {queue_.handle, completions_.channel_});
    }

   private:
    Completions& completions_;
    Queue& queue_;
    std::uint32_t entries_;
  };

  Completions(Engine& engine, ibv_context& context, std::uint32_t largest_queue);
  ~Completions() override;

  void attach(std::uint32_t queue_pair, CompletionHandler& handler);
  // Also drops the pair's completions that have been fetched.
  void detach(std::uint32_t queue_pair) noexcept;

  // Moves one queue pair's completions to `into`, in order. Those of others wait for the next poll.
  void extract(std::uint32_t queue_pair, std::vector<ibv_wc>& into);

  bool poll() override;
  bool arm(bool for_long) override;

 private:
  Queue& queue_with_room(std::uint32_t entries, SolicitedStream* stream);
  void fetch_all();
  bool on_notified();
  std::size_t fetch();
  void make_room();
  bool fetch_only_queue();
  bool fetch_for_poll();
  Recent& recent(std::uint32_t queue_pair) { return recent_[queue_pair % recent_.size()]; }
  void find_handler();
  void on_queues_changed();

  ibv_context& context_;
  std::uint32_t largest_queue_;
  std::shared_ptr<ibv_comp_channel> channel_;
  std::list<Queue> queues_;
  ibv_cq* only_queue_ = nullptr;  // if there is just one, and it is not a solicited stream's
  Watch watch_;

  std::vector<ibv_wc> storage_;
  Fetched fetched_;

  std::unordered_map<std::uint32_t, CompletionHandler*> handlers_;
  // Those last used, by the low bits of the queue pair's number.
  std::array<Recent, 256> recent_{};
};

}  // namespace redat::ia::verbs
