// A shm connection: a ring each way, and a Unix socket that serves as doorbell and tells of the peer's death.
#include <cerrno>
#include <optional>

#include "ia/cancellation.h"
#include "ia/emulation/channel.h"
#include "ia/shm/carrier.h"
#include "ia/shm/direct.h"
#include "ia/shm/mapping.h"
#include "ia/shm/ring.h"

namespace redat::ia::shm {
namespace {

using emulation::Cursor;
using emulation::Pull;
using emulation::Sink;

constexpr auto relaxed = std::memory_order_relaxed;

// From these sizes on, one copy in the kernel beats two through the ring.
constexpr std::uint32_t kPullFrom = 32 << 10;
constexpr std::uint32_t kDirectFrom = 16 << 10;
// A direct access happens inside the post, under the lock.
constexpr std::uint32_t kDirectUpTo = 8 << 20;
constexpr int kFramesPerTurn = 32;
constexpr std::size_t kSmallRecord = 20 * kLine;
constexpr auto kRest = std::chrono::microseconds(2);

class ShmLink final : public emulation::Channel<ShmLink>, private emulation::Lender {
 public:
  static constexpr std::uint32_t kFramePayload = 16 << 10;
  static constexpr std::uint32_t kPulledPayload = 1 << 20;
  static constexpr std::uint32_t kAckEvery = 16;
  static constexpr std::uint32_t kAckBytes = 32 << 10;

  ShmLink(emulation::Host& host, LinkOwner& owner, WorkOwner& work, const Settings& settings)
      : Channel(host, owner, work), direct_(host.keys, settings) {}

  void request_posted() override {
    if (!is_open()) [[unlikely]] {
      return;
    }
    const Work& work = work_.requests.at(work_.requests.tail() - 1);
    if ((work.op == Op::write || work.op == Op::read) && try_direct(work)) return;
    if (work_.requests.size() > 2) writer_.prefetch();
    static_assert(kFramePayload < kPullFrom);
    if (!send_whole(work)) transmit();
  }

  void stop_lending() noexcept override { recall_writes(); }

  bool quiesce() noexcept override {
    bool over = recall_writes();
    if (lent_regions.empty()) return true;
    mine_->closed.store(1U + farewell());
    over &= direct_.recall_pull();
    over ? host_.keys.remove_lender(*this) : suspend();
    return over;
  }

 private:
  friend class Channel;

  Fd offer(int socket) override {
    Fd file = Mapping::create_file();
    mapping_.map(file, false);
    mapping_->salt.store(emulation::random_bits() | 2U, relaxed);  // no stamp is then 0
    attach(socket, 0);
    return file;
  }

  void join(int socket, Fd offered) override {
    mapping_.map(offered, true);
    attach(socket, 1);
  }

  void attach(int socket, std::size_t side) {
    mine_ = &mapping_->sides[side];
    theirs_ = &mapping_->sides[1 - side];
    const std::uint64_t salt = mapping_->salt.load(relaxed);
    writer_.attach(mapping_->rings[side].data(), salt, theirs_->consumed);
    reader_.attach(mapping_->rings[1 - side].data(), salt, mine_->consumed);
    direct_.attach(*mine_, *theirs_, socket, credentials_of(socket).pid);
  }

  // It starts cold, so an idle connection never touches its rings. Level-triggered: a bell may already be
  // waiting.
  void open() {
    watch_.start(socket_.get(), EPOLLIN, [this](std::uint32_t) { return on_doorbell(); });
  }

  void shut(const wire::Frame& bye) {
    if (!mapping_) return;
    mine_->closed.store(1U + bye.status);
    host_.keys.remove_lender(*this);
    mapping_.unmap();
  }

  bool on_doorbell() {
    std::array<std::byte, 64> bells{};
    const ssize_t count = recv(socket_.get(), bells.data(), bells.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
      on_hang_up();
      return true;
    }
    rung_ = true;
    heat();
    return poll();
  }

  // What the peer sent before it went still counts, and the shared page says how far it got with ours.
  void on_hang_up() {
    direct_.on_hang_up();
    for (std::size_t turn = 0; rung_ && is_open() && turn < kRingSize / kLine; ++turn) {
      streaming_ = false;  // a rest would pass for the end of the input
      stop_stalling();
      if (!poll()) break;
    }
    if (!is_open()) return;
    const std::uint32_t closed = theirs_->closed.load();
    const std::uint32_t placed = placed_by_peer();
    if (closed != 0)
      return take_bye({wire::Type::bye, 0, static_cast<std::uint16_t>(closed - 1), 0, placed, 0});
    if (acknowledge(placed)) fail(ECONNRESET, "the peer's process died, or exited without disconnecting");
  }

  void ring_doorbell() {
    if (theirs_->awake.load() == 0 && theirs_->awake.exchange(1) == 0) [[unlikely]] {
      uncancelled(send, socket_.get(), "", sizeof(char), MSG_NOSIGNAL);
    }
  }

  void arm() override {
    armed_ = true;
    mine_->awake.store(0);
    if (blocked_) theirs_->peer_wants_room.store(1);
  }

  void disarm() override {
    armed_ = false;
    mine_->awake.store(1, relaxed);
  }

  void come_back() { kick(); }

  // A reader that keeps up with a stream takes each line from the writer just before it is written, which
  // slows both to one message a cache miss. Looking away for a moment lets the writer get ahead.
  bool rests() {
    const bool rested = armed_ || (rest_until_ && Clock::now() >= *rest_until_);
    if (rest_until_ && !rested) return true;
    rest_until_.reset();
    if (reader_.fetch_backlog(kFramesPerTurn) || rested) return false;
    rest_until_ = Clock::now() + kRest;
    return true;
  }

  // Most turns find nothing, and the shorter they are, the sooner one notices a message.
  bool poll() override {
    const bool quiet = !streaming_ && !reader_.has_input() && settled() && !peer_wants_room() &&
                       !peer_offers_share() && !direct_.share_pending();
    return !quiet && Channel::poll();
  }

  bool peer_wants_room() const { return mine_->peer_wants_room.load() != 0; }
  bool peer_offers_share() const { return mine_->share.state.load(relaxed) == Share::kOffered; }

  // poll() must know of each kind of work that this does.
  bool pump() {
    if (streaming_ && rests()) return respond();
    const bool received = direct_.share_pending() ? finish_share() : receive(kFramesPerTurn);
    if (!is_open()) return true;
    streaming_ = received && peer_streams() && reader_.last_size() <= kSmallRecord;
    if (peer_offers_share() && direct_.take_share()) [[unlikely]] {
      ring_doorbell();
      respond();
      return true;
    }
    if (peer_wants_room() && room_told_at_ != reader_.position()) [[unlikely]] {
      room_told_at_ = reader_.position();
      mine_->peer_wants_room.store(0);
      ring_doorbell();
    }
    return respond() || received;
  }

  [[gnu::always_inline]] bool put(const wire::Head& head, Cursor& payload, std::uint32_t size) {
    const std::size_t head_size = wire::head_size(head.frame);
    std::byte* frame = writer_.reserve(head_size + size);
    if (frame == nullptr) [[unlikely]] {
      frame = await_room(head_size + size);
      if (frame == nullptr) return false;
    }
    blocked_ = false;
    // The reader is spinning on the first line, so that is written last and in one go.
    payload.gather(frame + head_size, size);
    if (head_size > sizeof head.frame)
      std::memcpy(frame + sizeof head.frame, &head.target, head_size - sizeof head.frame);
    std::memcpy(frame, &head.frame, sizeof head.frame);
    writer_.commit();
    if (size == kFramePayload) push();  // the peer copies out while we copy in
    return true;
  }

  [[gnu::noinline]] std::byte* await_room(std::size_t size) {
    blocked_ = true;
    push();  // the ring may hold only the mark that sends the reader back to its start
    heat();
    if (!armed_) return nullptr;
    theirs_->peer_wants_room.store(1);
    ring_doorbell();
    return writer_.reserve(size);
  }

  // Either the peer's arm() comes after this and its next poll finds the frames, or we see that it is armed.
  void push() {
    __sync_synchronize();
    ring_doorbell();
  }

  Bytes window(std::size_t size) {
    const Bytes bytes = reader_.window();
    if (bytes.size() >= size) [[likely]] {
      return bytes;
    }
    if (reader_.inside_record()) violation("a record that runs past the end of the ring");
    return {};
  }
  void consume(std::size_t size) { reader_.consume(size); }
  void end_frame() { reader_.end_record(peer_streams()); }
  void on_placed(std::uint32_t count) {
    note_release();
    mine_->placed.store(count, std::memory_order_release);
  }
  std::uint32_t placed_by_peer() const {
    const std::uint32_t count = theirs_->placed.load(std::memory_order_acquire);
    note_acquire();
    return count;
  }

  // A direct access must not overtake frames, so every earlier request has to be complete.
  [[gnu::noinline]] bool try_direct(const Work& work) {
    if (work.length == 0 || work.length > kDirectUpTo || work.remote_key == 0 ||
        !direct_.is_lent(work.remote_key))
      return false;
    if (work.op == Op::read && !host_.keys.writable(work, work.length)) return false;
    const std::uint32_t earlier = work_.requests.size() - 1;
    const bool by_cma = work.length >= kDirectFrom || theirs_->awake.load(relaxed) == 0;
    if (earlier > 0 && (by_cma || earlier <= 2) && !acknowledge(placed_by_peer())) return true;
    if (work_.requests.size() > 1 || !direct_.perform(work, by_cma)) return false;
    complete_unsent();
    return true;
  }

  // False also for a window's key, which names no region.
  bool may_lend(DAT_LMR_CONTEXT region) { return lending_ && host_.keys.add_lender(region, *this); }

  void on_granted(const emulation::Grant& grant) {
    if (direct_.should_lend(grant) && may_lend(grant.key)) direct_.lend(grant);
  }

  bool offers_pull(const Work& work, DAT_LMR_CONTEXT region) {
    return work.length >= kPullFrom && direct_.peer_pulls() && may_lend(region);
  }

  Pull pull(Sink& sink, std::uint64_t address, std::uint32_t size) {
    shared_region_ = direct_.should_share(sink, size) && may_lend(sink.key()) ? sink.key() : 0;
    return direct_.pull(sink, address, size, shared_region_ != 0);
  }

  // Frames may be waiting behind it, so this counts as work and another turn follows.
  bool finish_share() {
    const Pull outcome = direct_.share_outcome();
    if (outcome != Pull::pending) end_pull(outcome);
    return outcome != Pull::pending;
  }

  // These return whether the peer's copies are known to be over.
  bool recall_writes(DAT_LMR_CONTEXT region) noexcept {
    const bool share_is_over = region != shared_region_ || direct_.recall_share();
    return direct_.recall_loan(region) && share_is_over;
  }

  bool recall_writes() noexcept {
    lending_ = false;
    bool over = true;
    for (const DAT_LMR_CONTEXT region : lent_regions) over &= recall_writes(region);
    return over;
  }

  bool recall(DAT_LMR_CONTEXT region) noexcept override {
    if (is_open()) fail_pulls_from(region);
    return is_open() ? recall_writes(region) : quiesce();
  }

  // Only the end of the connection calls off a pull.
  void fail_pulls_from(DAT_LMR_CONTEXT region) noexcept {
    if (work_.requests.empty() || !acknowledge(placed_by_peer())) return;
    for (std::uint32_t sequence = work_.requests.head(); sequence != work_.requests.tail(); ++sequence) {
      const Work& work = work_.requests.at(sequence);
      const auto in_region = [region](const Segment& segment) { return segment.key == region; };
      if (work.length >= kPullFrom && work.op != Op::read &&
          std::any_of(work.segments().begin(), work.segments().end(), in_region)) {
        fail_request(sequence, DAT_DTO_ERR_LOCAL_PROTECTION,
                     "a request's LMR was freed before the peer had read it");
        return;
      }
    }
  }

  RingWriter writer_;
  RingReader reader_;
  Side* mine_ = nullptr;
  Side* theirs_ = nullptr;
  bool armed_ = true;
  bool blocked_ = false;
  bool rung_ = false;
  bool lending_ = true;
  bool streaming_ = false;
  std::optional<Clock::time_point> rest_until_;
  std::uint64_t room_told_at_ = 0;
  DAT_LMR_CONTEXT shared_region_ = 0;  // of the last pull, if the peer was offered a share
  Direct direct_;
  Mapping mapping_;
};

}  // namespace

std::unique_ptr<emulation::SocketLink> make_link(emulation::Host& host, LinkOwner& owner, WorkOwner& work,
                                                 const Settings& settings) {
  return std::make_unique<ShmLink>(host, owner, work, settings);
}

}  // namespace redat::ia::shm
