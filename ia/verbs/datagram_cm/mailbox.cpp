#include "ia/verbs/datagram_cm/mailbox.h"

#include <algorithm>
#include <bit>

#include "ia/os/survive.h"

namespace redat::ia::verbs::stock {
namespace {

constexpr std::uint32_t kSends = 128;
constexpr std::size_t kSlot = 320;
static_assert(std::has_single_bit(kSends) && kSlot >= sizeof(ibv_grh) + Buffer::kCapacity);

}  // namespace

Mailbox::Mailbox(Device& device, const Routes& routes, std::uint32_t depth,
                 std::function<void(Bytes)> deliver)
    : device_(device),
      routes_(routes),
      deliver_(std::move(deliver)),
      zone_(device, addresses_),
      slots_((kSends + depth) * kSlot),
      region_{.zone = &zone_,
              .address = reinterpret_cast<std::uintptr_t>(slots_.get()),
              .length = slots_.size(),
              .rights = DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
              .shared_id = {}},
      registration_(device, region_) {
  zone = &zone_;
  requests = WorkQueue(kSends, 1);
  receives = WorkQueue(depth, 1);
  for (std::size_t slot = kSends; slot < kSends + depth; ++slot) post_receive(slot);
  WorkOwner& self = *this;
  queue_pair_ = datagrams_.emplace(device, self, Address()).info().queue_pair;
}

Work& Mailbox::prepare(WorkQueue& queue, Op op, std::size_t slot, std::size_t size) {
  Work& work = queue.next() = {};
  work.cookie = slot;
  work.length = static_cast<std::uint32_t>(size);
  work.op = op;
  work.segment_count = 1;
  *work.segment_data() = {region_.address + slot * kSlot, work.length, region_.local_key};
  return work;
}

void Mailbox::post_receive(std::size_t slot) {
  prepare(receives, Op::receive, slot, kSlot);
  receives.push();
  if (datagrams_) datagrams_->receive_posted();
}

int Mailbox::send(const Record& manager, Bytes message) noexcept {
  if (device_.lost()) return ENODEV;
  try {
    const std::pair port(std::uint16_t{manager.lid}, routes_.are_global() ? manager.gid : Gid{});
    auto known = ports_.find(port);
    if (known == ports_.end()) known = ports_.emplace(port, zone_.add_peer(routes_.to(manager), 0, {})).first;
    Letter letter{known->second, {}};
    letter.to.qpn = manager.queue_pair;
    letter.message.append(message);
    requests.full() ? waiting_.push_back(letter) : post(letter);
  } catch (const Error& error) {
    log(Level::warning, "verbs: ", error.what());
    return EHOSTUNREACH;
  } catch (const std::bad_alloc&) {
    log(Level::error, "verbs: out of memory for a connection manager's message");
  }
  return 0;
}

void Mailbox::post(const Letter& letter) {
  const std::size_t slot = requests.tail() % kSends;
  std::ranges::copy(letter.message.bytes(), slots_.get() + slot * kSlot);
  datagrams_->address(prepare(requests, Op::send_datagram, slot, letter.message.bytes().size()), letter.to);
  requests.push();
  datagrams_->request_posted();
}

void Mailbox::complete_request(DAT_DTO_COMPLETION_STATUS status) {
  requests.pop();
  if (status == DAT_DTO_ERR_FLUSHED) waiting_.clear();
  while (!waiting_.empty() && !requests.full()) {
    survive([this] { post(waiting_.front()); });
    waiting_.pop_front();
  }
}

void Mailbox::complete_receive(const Arrival& arrival) {
  const auto slot = static_cast<std::size_t>(receives.front().cookie);
  receives.pop();
  if (arrival.status == DAT_DTO_ERR_FLUSHED) return;  // the queue pair has failed for good
  Buffer message;
  if (arrival.length > sizeof(ibv_grh))
    message.append(Bytes(slots_.get() + slot * kSlot, arrival.length).subspan(sizeof(ibv_grh)));
  post_receive(slot);
  survive([&] { deliver_(message.bytes()); });
}

}  // namespace redat::ia::verbs::stock
