#include "tools/datperf/mesh_rank.h"

#include <random>
#include <thread>

#include "tools/common/number.h"
#include "tools/datperf/pattern.h"
#include "tools/datperf/plan.h"

namespace redat::datperf {
namespace {

using std::to_string;
using tools::to_number;

// The usual cause is that the peer has died. Were we to exit first, the launcher would blame us.
[[noreturn]] void fail_with_peer(size_t peer, const std::string& what) {
  std::this_thread::sleep_for(std::chrono::seconds(1));
  throw std::runtime_error("connection with rank " + to_string(peer) + ": " + what);
}

size_t count_slots(const MeshShape& shape) {
  const size_t slots = 2 * shape.ranks * shape.messages;
  if (slots > kMaxBuffers / shape.bytes) {
    throw std::runtime_error("the messages need more than " + to_string(kMaxBuffers >> 30) +
                             " GiB a rank: lower --size or --iterations");
  }
  return slots;
}

}  // namespace

MeshRank::MeshRank(const std::string& adapter, const MeshShape& shape)
    : shape_(shape),
      nonce_(std::random_device()()),
      slots_(count_slots(shape)),
      adapter_(adapter),
      memory_(heap_memory(slots_ * shape.bytes)),
      region_(adapter_, memory_.get(), slots_ * shape.bytes,
              DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG),
      connections_(adapter_, 3 * shape.ranks,
                   static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG)),
      transfers_(adapter_, slots_, DAT_EVD_DTO_FLAG),
      listener_(adapter_, connections_),
      endpoints_(shape.ranks) {}

void MeshRank::connect(const std::map<size_t, RankCard>& cards) {
  for (const auto& card : cards) card.second.check_reach(adapter_);
  for (size_t step = 1; step < shape_.ranks; ++step) {
    const size_t peer = (shape_.rank + step) % shape_.ranks;
    if (!dials(shape_.rank, peer)) continue;
    const RankCard& card = cards.at(peer);
    make_endpoint(peer).connect(card.address, card.qualifier, shape_.timeout,
                                to_string(card.nonce) + ',' + to_string(shape_.rank) + ';');
  }
  for (size_t outstanding = shape_.ranks - 1; outstanding > 0;) {
    const DAT_EVENT event = next(connections_, outstanding, "connections");
    if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
      admit(event.event_data.cr_arrival_event_data.cr_handle);
    } else if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED) {
      --outstanding;
    } else {
      const size_t peer = peer_of(event);
      std::string reason = tools::explain_ending(event);
      if (dials(shape_.rank, peer)) {
        const RankCard& card = cards.at(peer);
        reason += " (it listens on " + card.address.text() + ", qualifier " + to_string(card.qualifier) + ")";
      }
      fail_with_peer(peer, reason);
    }
  }
}

void MeshRank::exchange() {
  for (size_t step = 1; step < shape_.ranks; ++step) {
    const size_t peer = (shape_.rank + step) % shape_.ranks;
    for (uint64_t message = 0; message < shape_.messages; ++message) {
      const size_t out = slot(peer, Direction::out, message);
      fill_pattern(bytes(out), shape_.rank * shape_.ranks + peer, message);
      DAT_LMR_TRIPLET buffer = triplet(out);
      endpoints_[peer]->post_send(buffer, out);
    }
  }
  std::vector<uint64_t> received(shape_.ranks);
  for (size_t outstanding = 2 * shape_.messages * (shape_.ranks - 1); outstanding > 0; --outstanding) {
    check(next(transfers_, outstanding, "transfers").event_data.dto_completion_event_data, received);
  }
}

void MeshRank::disconnect() {
  for (size_t peer = 0; peer < shape_.ranks; ++peer) {
    if (dials(shape_.rank, peer)) endpoints_[peer]->disconnect();
  }
  for (size_t outstanding = shape_.ranks - 1; outstanding > 0;) {
    const DAT_EVENT event = next(connections_, outstanding, "disconnections");
    if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
      admit(event.event_data.cr_arrival_event_data.cr_handle);  // a stray, which it rejects
    } else if (event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED) {
      --outstanding;
    } else {
      fail_with_peer(peer_of(event), tools::describe(event.event_number));
    }
  }
  endpoints_.clear();
}

// Each rank dials the half of the ring that follows it, so all do the same work.
bool MeshRank::dials(size_t from, size_t to) const {
  const size_t twice_distance = 2 * ((to + shape_.ranks - from) % shape_.ranks);
  return from != to && (twice_distance < shape_.ranks || (twice_distance == shape_.ranks && from < to));
}

size_t MeshRank::slot(size_t peer, Direction direction, uint64_t message) const {
  return (2 * peer + static_cast<size_t>(direction)) * shape_.messages + message;
}

const tools::Endpoint& MeshRank::make_endpoint(size_t peer) {
  const tools::Endpoint& endpoint =
      endpoints_[peer].emplace(adapter_, transfers_, transfers_, connections_,
                               tools::Endpoint::Shape{shape_.messages, shape_.messages});
  for (uint64_t message = 0; message < shape_.messages; ++message) {
    const size_t in = slot(peer, Direction::in, message);
    DAT_LMR_TRIPLET buffer = triplet(in);
    endpoint.post_recv(buffer, in);
  }
  return endpoint;
}

// The private data is "NONCE,RANK;", and perhaps padding.
void MeshRank::admit(DAT_CR_HANDLE request) {
  const std::string_view data = tools::private_data(request);
  const std::string prefix = to_string(nonce_) + ',';
  std::optional<size_t> peer;
  if (data.starts_with(prefix))
    peer = to_number<size_t>(data.substr(0, data.find(';')).substr(prefix.size()));
  if (peer && *peer < shape_.ranks && dials(*peer, shape_.rank) && !endpoints_[*peer]) {
    make_endpoint(*peer).accept(request);
  } else {
    tools::check(dat_cr_reject(request, 0, nullptr), "dat_cr_reject");
  }
}

void MeshRank::check(const DAT_DTO_COMPLETION_EVENT_DATA& completion, std::vector<uint64_t>& received) const {
  const size_t done = completion.user_cookie.as_64;
  const size_t peer = done / (2 * shape_.messages);
  if (completion.status != DAT_DTO_SUCCESS) fail_with_peer(peer, tools::describe(completion.status));
  if (done >= slot(peer, Direction::out, 0)) return;
  const uint64_t message = received.at(peer)++;
  try {
    if (done != slot(peer, Direction::in, message)) throw std::runtime_error("a message came out of order");
    if (completion.transfered_length != shape_.bytes) {
      throw std::runtime_error("a message has " + to_string(completion.transfered_length) + " bytes, not " +
                               to_string(shape_.bytes));
    }
    verify_pattern(bytes(done), peer * shape_.ranks + shape_.rank, message);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("from rank " + to_string(peer) + ": " + error.what());
  }
}

size_t MeshRank::peer_of(const DAT_EVENT& event) const {
  for (size_t peer = 0; peer < shape_.ranks; ++peer) {
    if (endpoints_[peer] && endpoints_[peer]->get() == event.event_data.connect_event_data.ep_handle)
      return peer;
  }
  throw std::runtime_error(tools::describe(event.event_number) + " on an unknown endpoint");
}

DAT_EVENT MeshRank::next(const tools::Evd& evd, size_t outstanding, const char* what) const {
  DAT_EVENT event;
  // Short waits, counted, so that the time for which the job is suspended does not run the timeout down.
  for (std::chrono::seconds waited{0}; waited < shape_.timeout; ++waited) {
    if (evd.wait(event, std::chrono::seconds(1))) return event;
  }
  throw std::runtime_error("no progress for " + to_string(shape_.timeout.count()) + " s, with " +
                           to_string(outstanding) + " " + what + " to go");
}

}  // namespace redat::datperf
