#include "ia/verbs/completions.h"

#include <algorithm>

#include "ia/os/cancellation.h"

namespace redat::ia::verbs {
namespace {

constexpr int kBatch = 32;
// Drivers add an entry and round up to a power of two.
constexpr std::uint32_t kFirstCapacity = 4095;
constexpr std::uint32_t kFirstSolicitedCapacity = 255;
// Acknowledging takes a mutex.
constexpr unsigned kEventsPerAcknowledgement = 1024;

}  // namespace

Completions::Room::Room(Completions& completions, std::uint32_t entries, SolicitedStream* stream)
    : completions_(completions), queue_(completions.queue_with_room(entries, stream)), entries_(entries) {
  queue_.reserved += entries;
  completions.activate();
  // The background thread may be asleep, and then nothing else would arm a new queue.
  if (!completions.engine().polling() || stream != nullptr) completions.arm(false);
}

Completions::Room::~Room() {
  queue_.reserved -= entries_;
  if (queue_.stream == nullptr || queue_.reserved > 0) return;
  // The queue must not outlive its stream.
  rdma().ibv_ack_cq_events(queue(), queue_.unacknowledged);
  completions_.queues_.remove_if([this](const Queue& other) { return &other == &queue_; });
  completions_.on_queues_changed();
}

Completions::Completions(Engine& engine, ibv_context& context, std::uint32_t largest_queue)
    : Source(engine, Cost::load),
      context_(context),
      largest_queue_(largest_queue),
      channel_(own(foreign(rdma().ibv_create_comp_channel, &context), "create a completion channel")),
      watch_(engine),
      storage_(kBatch),
      fetched_{storage_.data(), storage_.data()} {
  adopt_descriptor(channel_->fd);
  watch_.start(channel_->fd, EPOLLIN, [this](std::uint32_t events) {
    // The channel of a removed device stays ready for ever.
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) watch_.stop();
    return on_notified();
  });
}

Completions::~Completions() {
  for (const Queue& queue : queues_) rdma().ibv_ack_cq_events(queue.handle.get(), queue.unacknowledged);
}

// Not every device can resize a queue, so the adapter adds one, four times the size of the last.
Completions::Queue& Completions::queue_with_room(std::uint32_t entries, SolicitedStream* stream) {
  std::uint32_t generous = stream != nullptr ? kFirstSolicitedCapacity : kFirstCapacity;
  for (Queue& queue : queues_) {
    if (queue.stream != stream) continue;
    if (queue.capacity - queue.reserved >= entries) return queue;
    generous = queue.capacity * 4 + 3;
  }
  std::list<Queue> added(1);
  Queue& queue = added.front();
  queue.stream = stream;
  for (queue.capacity = std::max(std::min(generous, largest_queue_), entries);;
       queue.capacity = std::max(queue.capacity / 4, entries)) {
    queue.handle = Owned<ibv_cq>(foreign(rdma().ibv_create_cq, &context_, static_cast<int>(queue.capacity),
                                         &queue, channel_.get(), 0));
    if (queue.handle) break;
    if (errno != ENOMEM || queue.capacity == entries) fail_verbs(errno, "create a completion queue");
  }
  queues_.splice(queues_.end(), added);
  on_queues_changed();
  return queue;
}

void Completions::attach(std::uint32_t queue_pair, CompletionHandler& handler) {
  handlers_[queue_pair] = &handler;
  recent(queue_pair) = {};
}

void Completions::detach(std::uint32_t queue_pair) noexcept {
  handlers_.erase(queue_pair);
  recent(queue_pair) = {};
  fetched_.last = std::remove_if(fetched_.first, fetched_.last,
                                 [&](const ibv_wc& completion) { return completion.qp_num == queue_pair; });
}

// Makes room in `storage_` for one more batch.
void Completions::make_room() {
  if (fetched_.empty()) fetched_ = {storage_.data(), storage_.data()};
  const std::ptrdiff_t first = fetched_.first - storage_.data(), last = fetched_.last - storage_.data();
  if (std::ssize(storage_) - last >= kBatch) return;
  storage_.resize(2 * storage_.size());
  fetched_ = {storage_.data() + first, storage_.data() + last};
}

// Takes one batch from each queue, and returns the size of the largest.
std::size_t Completions::fetch() {
  int largest = 0;
  for (const Queue& queue : queues_) {
    if (queue.reserved == 0) continue;
    make_room();
    const int count = std::max(ibv_poll_cq(queue.handle.get(), kBatch, fetched_.last), 0);
    fetched_.last += count;
    largest = std::max(largest, count);
  }
  return static_cast<std::size_t>(largest);
}

// This ends, because no queue pair is given more work meanwhile.
void Completions::fetch_all() {
  while (fetch() == kBatch) continue;
}

void Completions::extract(std::uint32_t queue_pair, std::vector<ibv_wc>& into) {
  fetch_all();
  into.reserve(into.size() + static_cast<std::size_t>(fetched_.last - fetched_.first));
  const auto is_own = [&](const ibv_wc& completion) { return completion.qp_num == queue_pair; };
  std::copy_if(fetched_.first, fetched_.last, std::back_inserter(into), is_own);
  fetched_.last = std::remove_if(fetched_.first, fetched_.last, is_own);
  if (!fetched_.empty()) schedule();
}

bool Completions::poll() {
  if (fetched_.empty()) [[likely]] {
    if (!(only_queue_ != nullptr ? fetch_only_queue() : fetch_for_poll())) return false;
  }
  do {
    const Recent& last_used = recent(fetched_.first->qp_num);
    last_used.queue_pair == fetched_.first->qp_num ? last_used.handler->take_completions(fetched_)
                                                   : find_handler();
  } while (!fetched_.empty());
  return true;
}

inline bool Completions::fetch_only_queue() {
  const int count = ibv_poll_cq(only_queue_, kBatch, storage_.data());
  if (count <= 0) return false;
  fetched_ = {storage_.data(), storage_.data() + count};
  return true;
}

[[gnu::noinline]] bool Completions::fetch_for_poll() {
  // Stay among the polled sources, since no descriptor will announce a message that is not solicited.
  if (std::ranges::any_of(queues_, [](const Queue& queue) { return queue.stream != nullptr; })) activate();
  return fetch() != 0;
}

// Looks up the first completion's handler and caches it in `recent_`. A completion without one is dropped.
[[gnu::noinline]] void Completions::find_handler() {
  const auto found = handlers_.find(fetched_.first->qp_num);
  if (found == handlers_.end()) {
    fetched_.pop();
  } else {
    recent(found->first) = {found->first, found->second};
  }
}

void Completions::on_queues_changed() {
  const bool plain = queues_.size() == 1 && queues_.front().stream == nullptr;
  only_queue_ = plain ? queues_.front().handle.get() : nullptr;
}

bool Completions::arm(bool /*for_long*/) {
  for (Queue& queue : queues_) {
    if (!queue.armed)
      queue.armed = uncancelled(ibv_req_notify_cq, queue.handle.get(), queue.stream != nullptr ? 1 : 0) == 0;
  }
  return true;
}

bool Completions::on_notified() {
  ibv_cq* handle = nullptr;
  void* context = nullptr;
  SolicitedStream* stream = nullptr;
  if (rdma().ibv_get_cq_event(channel_.get(), &handle, &context) == 0) {
    Queue& queue = *static_cast<Queue*>(context);
    queue.armed = false;
    stream = queue.stream;
    if (++queue.unacknowledged == kEventsPerAcknowledgement) {
      rdma().ibv_ack_cq_events(handle, std::exchange(queue.unacknowledged, 0));
    }
  }
  if (stream == nullptr) return serve();
  // In this order, a solicited message is either reported before the wake-up or notifies again.
  arm(false);
  fetch_all();
  poll();
  serve();
  stream->on_solicited();
  return true;
}

}  // namespace redat::ia::verbs
