#include "ia/verbs/link.h"

#include <algorithm>

#include "ia/verbs/spare_pair.h"

namespace redat::ia::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kLongestSignalInterval = 64;

// On iWARP the connecting side must send first. redat's does so at once, with an empty write that the
// accepting side cannot see. Unless its driver enforces the rule, the accepting side holds its sends until a
// message arrives, or for this long.
constexpr auto kFirstMessageWait = 100ms;

}  // namespace

VerbsLink::VerbsLink(Device& device, LinkOwner& owner, WorkOwner& work)
    : Dependent(device),
      owner_(&owner),
      work_(work),
      shared_(static_cast<VerbsSharedQueue*>(work.shared_queue)),
      stream_(shared_ == nullptr ? work.solicited_stream : nullptr),
      iwarp_(device.is_iwarp()),
      next_request_(work.requests.head()),
      confirmed_(next_request_),
      // iWARP drivers do not flush reliably, so there only a request's own completion tells its fate.
      signal_interval_(iwarp_ ? 1 : std::clamp(work.requests.depth() / 4, 1U, kLongestSignalInterval)),
      stores_end_(next_request_),
      reads_done_(next_request_),
      others_done_(next_request_),
      timer_(device.engine()) {
  device.require_present();
  info_.transport = "verbs";
}

void VerbsLink::prepare_queue_pair(State state) {
  state_ = state;
  QueuePairOwner& self = *this;
  pair_ = SparePair::take(device(), self, work_);
  info_.queue_pair = pair_->number();
  post_queued_receives();
}

int VerbsLink::make_ready(ibv_qp_state first, const Path& path) {
  const Tuning& tuning = device().tuning();
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (state < first) continue;
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (const int error = path(attributes, mask)) return error;
    // Each of these takes effect only if `mask` names it, which on iWARP it never does.
    attributes.min_rnr_timer = tuning.rnr_timer;
    attributes.timeout = tuning.ack_timeout_for(attributes.timeout);
    attributes.retry_cnt = tuning.ack_retries.value_or(attributes.retry_cnt);
    if (attributes.retry_cnt == kMostRetries && device().avoids_most_retries()) --attributes.retry_cnt;
    attributes.rnr_retry = tuning.rnr_retries.value_or(attributes.rnr_retry);
    if (const int error = pair_->modify(attributes, mask)) return error;
  }
  return 0;
}

void VerbsLink::establish(Bytes private_data) {
  const bool passive = state_ == State::accepting;
  state_ = State::connected;
  established_ = true;
  heard_ = true;
  device().start_keepalive();
  if (!ending_) {
    may_send_ = !iwarp_ || !passive || device().driver().passive_may_send_first;
    if (!may_send_) timer_.start(kFirstMessageWait, [this] { release_sends(); });
    if (iwarp_ && !passive) post_probe();
  }
  owner_->on_established(private_data);
}

}  // namespace redat::ia::verbs
