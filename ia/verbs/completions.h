// An adapter's completion queues. EVDs are software queues above the transport, so all queue pairs share
// these. Each reserves room for all that it can have outstanding, and so none can overrun.
//
// Only a queue's notification tells that a message was solicited, so a solicited stream has its own queues.
#pragma once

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

class CompletionHandler {
 public:
  virtual void on_completion(const ibv_wc& completion) = 0;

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
  bool fetch_only_queue();
  bool fetch_for_poll();
  bool handle_fetched();
  bool find_handler(std::uint32_t queue_pair);
  void on_queues_changed();

  ibv_context& context_;
  std::uint32_t largest_queue_;
  std::shared_ptr<ibv_comp_channel> channel_;
  std::list<Queue> queues_;
  ibv_cq* only_queue_ = nullptr;  // if there is just one, and it is not a solicited stream's
  Watch watch_;

  // Fetched from the device; those from first_ to last_ are not yet handled.
  std::vector<ibv_wc> fetched_;
  std::size_t first_ = 0;
  std::size_t last_ = 0;

  std::unordered_map<std::uint32_t, CompletionHandler*> handlers_;
  std::uint32_t recent_pair_ = 0;  // 0 is never a consumer's queue pair
  CompletionHandler* recent_handler_ = nullptr;
};

}  // namespace redat::ia::verbs
