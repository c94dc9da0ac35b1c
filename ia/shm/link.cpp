// A shm connection: a ring each way, and a Unix socket that serves as doorbell and tells of the peer's death.
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>

#include "ia/emulation/framed_link.h"
#include "ia/shm/direct.h"
#include "ia/shm/mapping.h"
#include "ia/shm/ring.h"
#include "ia/shm/transport.h"

namespace redat::ia::shm {
namespace {

using emulation::Cursor;
using emulation::Fetch;
using emulation::Sink;

// From these sizes on, one copy in the kernel beats two through the ring.
constexpr std::uint32_t kRendezvousFrom = 32 << 10;
constexpr std::uint32_t kDirectFrom = 16 << 10;
// A direct access happens inside the post, under the lock.
constexpr std::uint32_t kDirectUpTo = 1 << 20;
constexpr int kFramesPerTurn = 32;
constexpr std::uint32_t kBriefPayload = 14 * kLine;
constexpr std::size_t kSmallRecord = 20 * kLine;
constexpr auto kUpkeepInterval = std::chrono::seconds(1);

class ShmLink final : public emulation::FramedLink<ShmLink>, private emulation::Exporter {
 public:
  static constexpr emulation::MediumLimits kLimits{.payload = 16 << 10,
                                                   .accepted_payload = 16 << 10,
                                                   .rendezvous_payload = 512 << 10,
                                                   .accepted_rendezvous_payload = 1 << 20,
                                                   .ack_every = 16,
                                                   .ack_bytes = 32 << 10};

  ShmLink(emulation::Host& host, LinkOwner& owner, WorkOwner& work, const Settings& settings)
      : FramedLink(*this, host, owner, work, Cost::load), direct_(host.keys, settings) {}

  void request_posted(const Work& work) override {
    static_assert(kLimits.payload < kRendezvousFrom);
    if (work.op != Op::send) return work.op == Op::write ? start_write(work) : start_request(work);
    if (!protocol_.send_whole<Op::send>(*this, work)) start_request(work);
  }

  [[gnu::noinline]] void start_write(const Work& work) {
    if (prefers_cma(work) || direct_.is_mapped(work.remote_key)) return start_request(work);
    direct_writes_ = 0;
    if (!protocol_.send_whole<Op::write>(*this, work)) start_request(work);
  }

  [[gnu::noinline]] void start_request(const Work& work) {
    if (!protocol_.is_open() || ((work.op == Op::write || work.op == Op::read) && try_direct(work))) return;
    if (work_.requests.size() > 2) expect_more();
    protocol_.transmit();
  }

  void stop_exporting() noexcept override { revoke_writes(); }

  bool quiesce() noexcept override {
    bool over = revoke_writes();
    if (exported_regions.empty()) return true;
    mine_->closed.store(1U + protocol_.bye().status);
    over &= direct_.cancel_fetch();
    over ? host_.keys.remove_exporter(*this) : suspend();
    return over;
  }

  // Moves no more data, and tells the owner once quiesce() holds.
  void suspend() noexcept {
    protocol_.stop();
    suspended_ = true;
    watch_.stop();
    withdraw();
    defer();
  }

  void flush(bool overdue) override {
    if (!suspended_) return protocol_.flush(overdue);
    overdue&& quiesce() ? owner_.on_quiet() : defer();
  }

  Fd offer() override {
    Fd file = Mapping::create_file();
    mapping_.map(file, false);
    mapping_->salt.store(emulation::random_bits() | 2U, relaxed);  // no stamp is then 0
    attach(0);
    return file;
  }

  void join(Fd offered) override {
    mapping_.map(offered, true);
    attach(1);
  }

  void attach(std::size_t side) {
    mine_ = &mapping_->sides[side];
    theirs_ = &mapping_->sides[1 - side];
    const std::uint64_t salt = mapping_->salt.load(relaxed);
    writer_.attach(mapping_->rings[side].data(), salt, theirs_->consumed);
    reader_.attach(mapping_->rings[1 - side].data(), salt, mine_->consumed);
    direct_.attach(*mine_, *theirs_, stream_, credentials_of(stream_.fd()).pid);
  }

  // It starts inactive, so an idle connection never touches its rings. Level-triggered: a bell may already be
  // waiting.
  void open() {
    watch_.start(stream_.fd(), EPOLLIN, [this](std::uint32_t) { return on_doorbell(); });
  }

  void shut(const wire::Frame& bye) {
    if (!mapping_) return;
    mine_->closed.store(1U + bye.status);
    host_.keys.remove_exporter(*this);
    mapping_.unmap();
  }

  bool on_doorbell() {
    std::array<std::byte, 64> bells{};
    if (const auto result = stream_.receive(bells); result.bytes == 0 && !result.would_block()) {
      on_hang_up();
      return true;
    }
    rung_ = true;
    if (mine_->counting.load(relaxed) != 0 && !timer_.running()) {
      count_accesses();
      keep_up_later();
    }
    activate();
    return backlogged() || poll();
  }

  // What the peer sent before it went still counts, and the shared page says how far it got with ours.
  void on_hang_up() {
    direct_.on_hang_up();
    count_accesses();
    for (std::size_t turn = 0; rung_ && protocol_.is_open() && turn < kRingSize / kLine; ++turn) {
      protocol_.stop_stalling();
      if (!poll()) break;
    }
    if (!protocol_.is_open()) return;
    const std::uint32_t closed = theirs_->closed.load();
    const std::uint32_t placed = placed_by_peer();
    if (closed != 0)
      return protocol_.take_bye({wire::Type::bye, 0, static_cast<std::uint16_t>(closed - 1), 0, placed, 0});
    if (protocol_.acknowledge(placed))
      protocol_.fail(ECONNRESET, "the peer's process died, or exited without disconnecting");
  }

  void ring_doorbell() {
    if (theirs_->awake.load() == 0 && theirs_->awake.exchange(1) == 0) [[unlikely]] {
      send_bell();
    }
  }
  [[gnu::noinline]] void send_bell() const { stream_.send(std::array<std::byte, 1>{}); }

  void arm() override {
    armed_ = true;
    brief_ = false;
    mine_->awake.store(0);
    if (blocked_) theirs_->peer_wants_room.store(1);
  }

  void disarm() override {
    armed_ = false;
    mine_->awake.store(1, relaxed);
  }

  // A reader that keeps up with a stream takes each line from the writer just before it is written, which
  // slows both to one message a cache miss. Looking away for a moment lets the writer get ahead.
  [[gnu::noinline]] void back_off() {
    constexpr unsigned kBacklog = 16, kPauses = 30;
    if (armed_ || reader_.fetch_backlog(kBacklog)) return;
    for (unsigned pause = 0; pause < kPauses; ++pause) cpu_relax();
    reader_.fetch_backlog(kBacklog);
  }

  // The short way is for a lone small message while callers poll.
  bool poll() override {
    if (!brief_ || !protocol_.is_plain() || !reader_.has_record()) [[unlikely]] {
      return poll_fully();
    }
    const Bytes bytes = reader_.record();
    const auto frame = emulation::load<wire::Frame>(bytes.data());
    if ((frame.flags & (wire::kStreaming | wire::kRendezvous)) != 0 || frame.size > kBriefPayload ||
        !protocol_.take_whole(*this, frame, bytes)) [[unlikely]] {
      return poll_fully();
    }
    if (!protocol_.is_open()) [[unlikely]] {
      return true;
    }
    idle_until(reader_.next_stamp(), reader_.expected_stamp());
    protocol_.respond_briefly(*this);
    if (reader_.has_record()) [[unlikely]] {
      FramedLink::poll();
    }
    return true;
  }

  // It must know of each kind of work that take_turn() does.
  [[gnu::noinline]] bool poll_fully() {
    const bool quiet = !reader_.has_input() && protocol_.settled() && !peer_wants_room() &&
                       !peer_offers_split() && !direct_.split_pending();
    return !quiet && FramedLink::poll();
  }

  // Until the requests that are now outstanding have completed, work may come without a record.
  void stay_alert() {
    alert_ = true;
    brief_ = false;
    never_idle();
  }

  bool peer_wants_room() const { return mine_->peer_wants_room.load() != 0; }
  bool peer_offers_split() const { return mine_->split.state.load(relaxed) == SplitCopy::kOffered; }

  bool take_turn() {
    if (streaming_) back_off();
    bool found = direct_.split_pending() ? finish_split() : protocol_.receive(kFramesPerTurn);
    if (!protocol_.is_open()) [[unlikely]] {
      return true;
    }
    streaming_ = protocol_.peer_streams() && found && reader_.last_size() <= kSmallRecord;
    if (alert_ || peer_wants_room()) [[unlikely]] {
      found |= serve_peer();
    } else {
      idle_until(reader_.next_stamp(), reader_.expected_stamp());
    }
    brief_ = !armed_ && !alert_ && !peer_wants_room();
    return protocol_.respond() || found;
  }

  [[gnu::noinline]] bool serve_peer() {
    never_idle();
    alert_ = blocked_ || direct_.split_pending() || !work_.requests.empty();
    const bool helped = peer_offers_split() && direct_.write_half();
    const bool made_room =
        peer_wants_room() && std::exchange(room_told_at_, reader_.position()) != reader_.position();
    if (made_room) mine_->peer_wants_room.store(0);
    if (helped || made_room) ring_doorbell();
    return helped;
  }

  [[gnu::always_inline]] std::byte* reserve(std::size_t size) {
    return writer_.fits(size) ? writer_.frame() : nullptr;
  }
  void expect_more() const { writer_.prefetch(); }

  [[gnu::always_inline]] void commit() {
    writer_.commit();
    wake_peer();
  }

  [[gnu::always_inline]] bool put(const wire::Head& head, Cursor& payload, std::uint32_t size) {
    const std::size_t head_size = wire::head_size(head.frame);
    if (!writer_.fits(head_size + size) &&
        !make_room(head_size + size, (head.frame.flags & wire::kStreaming) != 0 ||
                                         (head.frame.size != 0 && head.frame.size < head.frame.length)))
        [[unlikely]] {
      return false;
    }
    std::byte* const frame = writer_.frame();
    blocked_ = false;
    // The reader is spinning on the first line, so that is written last and in one go.
    payload.gather(frame + head_size, size);
    if (head_size > sizeof head.frame)
      std::memcpy(frame + sizeof head.frame, &head.target, head_size - sizeof head.frame);
    std::memcpy(frame, &head.frame, sizeof head.frame);
    writer_.commit();
    if (size == kLimits.payload) push();  // the peer copies out while we copy in
    return true;
  }

  [[gnu::noinline]] bool make_room(std::size_t size, bool in_stream) {
    if (!writer_.make_room(in_stream)) {
      blocked_ = true;
      stay_alert();
      push();  // the ring may hold only the mark that sends the reader back to its start
      activate();
      if (!armed_) return false;
      theirs_->peer_wants_room.store(1);
      blocked_ = !writer_.fits(size) && !writer_.make_room(in_stream);
      push();
      if (blocked_) return false;
    }
    if (!timer_.running()) keep_up_later();
    return true;
  }

  // Runs while there is something to do. It gives back the pages that a burst has touched; the reader takes
  // zeros for the lack of a record.
  void keep_up_later() noexcept {
    if (!has_spread() && mine_->counting.load(relaxed) == 0) return;
    survive([this] {
      timer_.start(kUpkeepInterval, [this] {
        if (!count_accesses()) mine_->counting.store(0, relaxed);
        const std::span<std::byte> unused = has_spread() ? writer_.take_unused() : std::span<std::byte>();
        if (!unused.empty()) madvise(unused.data(), unused.size(), MADV_REMOVE);
        keep_up_later();
      });
    });
  }
  // A larger page would hold more than the ring.
  bool has_spread() const { return writer_.reach() > 2 * RingWriter::kShortLap && getpagesize() <= 4096; }

  // The target has no part in a direct access, so it learns the sums from the shared page.
  void report_access(const Work& work) {
    Shared<std::uint64_t>& sum = mine_->accessed[work.op == Op::read ? 1 : 0];
    sum.store(sum.load(relaxed) + work.length, relaxed);
    if (theirs_->counting.load(relaxed) == 0 && theirs_->counting.exchange(1) == 0) send_bell();
  }
  // Returns whether there were any.
  bool count_accesses() {
    const std::array sums{theirs_->accessed[0].load(relaxed), theirs_->accessed[1].load(relaxed)};
    if (sums == counted_) return false;
    work_.on_accessed(sums[0] - counted_[0], sums[1] - counted_[1]);
    counted_ = sums;
    return true;
  }

  // Either the peer's arm() comes after this and its next poll finds the frames, or we see that it is armed.
  [[gnu::always_inline]] void wake_peer() {
    pushed_ = writer_.position();
    __sync_synchronize();
    ring_doorbell();
  }
  void push() {
    if (pushed_ != writer_.position()) wake_peer();
  }
  static bool holds_output() { return false; }
  static std::uint32_t receive_into(Sink&, std::uint32_t) { return 0; }

  [[gnu::always_inline]] Bytes window(std::size_t size) {
    const Bytes bytes = reader_.window();
    if (bytes.size() >= size) [[likely]] {
      return bytes;
    }
    if (reader_.inside_record()) protocol_.violation("a record that runs past the end of the ring");
    return {};
  }
  void consume(std::size_t size) { reader_.consume(size); }
  [[gnu::always_inline]] void consume_frame(std::size_t size, const wire::Frame& frame) {
    reader_.end_record(size, (frame.flags & wire::kStreaming) != 0);
  }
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
        !direct_.is_exported(work.remote_key))
      return false;
    if (work.op == Op::read && !host_.keys.writable(work, work.length)) return false;
    const std::uint32_t earlier = work_.requests.size() - 1;
    const bool by_cma = prefers_cma(work);
    if (earlier > 0 && (by_cma || earlier <= 2) && !protocol_.acknowledge(placed_by_peer())) return true;
    if (work_.requests.size() > 1 || !direct_.perform(work, by_cma)) return false;
    if (work.length < kDirectFrom && by_cma && !direct_.is_mapped(work.remote_key)) invite_polling();
    report_access(work);
    protocol_.complete_unsent();
    return true;
  }

  // For a peer that polls, a small record costs a tenth of a system call.
  bool prefers_cma(const Work& work) const {
    return (work.length >= kDirectFrom && direct_.repays_check(work.length)) ||
           theirs_->awake.load(relaxed) == 0;
  }

  // A target learns nothing of direct accesses, so one that polls would never start to look at this ring. An
  // ever rarer bell makes it look. `awake` stays clear, so nothing waits for a target that makes no calls.
  void invite_polling() {
    constexpr std::uint32_t kFirst = 4, kLongestGap = 4096;
    ++direct_writes_;
    if ((direct_writes_ >= kFirst && std::has_single_bit(direct_writes_)) ||
        direct_writes_ % kLongestGap == 0)
      send_bell();
  }

  // False also for a window's key, which names no region.
  bool may_export(DAT_LMR_CONTEXT region) { return exporting_ && host_.keys.add_exporter(region, *this); }

  void on_granted(const emulation::Grant& grant) {
    if (direct_.should_export(grant) && may_export(grant.key)) direct_.export_key(grant);
  }

  bool offers_rendezvous(const Work& work, DAT_LMR_CONTEXT region) {
    if (work.length < kRendezvousFrom || !direct_.repays_check(work.length) || !direct_.peer_fetches() ||
        !may_export(region))
      return false;
    stay_alert();
    return true;
  }

  Fetch fetch(Sink& sink, std::uint64_t address, std::uint32_t size) {
    stay_alert();
    split_region_ = direct_.should_split(sink, size) && may_export(sink.key()) ? sink.key() : 0;
    return direct_.fetch(sink, address, size, split_region_ != 0);
  }

  // Frames may be waiting behind it, so this counts as work and another turn follows.
  bool finish_split() {
    const Fetch outcome = direct_.split_outcome();
    if (outcome != Fetch::pending) protocol_.end_rendezvous(outcome);
    return outcome != Fetch::pending;
  }

  // These return whether the peer's copies are known to be over.
  bool revoke_writes(DAT_LMR_CONTEXT region) noexcept {
    const bool split_is_over = region != split_region_ || direct_.cancel_split();
    return direct_.revoke_export(region) && split_is_over;
  }

  bool revoke_writes() noexcept {
    exporting_ = false;
    bool over = true;
    for (const DAT_LMR_CONTEXT region : exported_regions) over &= revoke_writes(region);
    return over;
  }

  bool revoke_access(DAT_LMR_CONTEXT region) noexcept override {
    if (protocol_.is_open()) fail_rendezvous_from(region);
    return protocol_.is_open() ? revoke_writes(region) : quiesce();
  }

  // Only the end of the connection calls off a fetch.
  void fail_rendezvous_from(DAT_LMR_CONTEXT region) noexcept {
    if (work_.requests.empty() || !protocol_.acknowledge(placed_by_peer())) return;
    for (std::uint32_t sequence = work_.requests.head(); sequence != work_.requests.tail(); ++sequence) {
      const Work& work = work_.requests.at(sequence);
      const auto in_region = [region](const Segment& segment) { return segment.key == region; };
      if (work.length >= kRendezvousFrom && work.op != Op::read &&
          std::any_of(work.segments().begin(), work.segments().end(), in_region)) {
        protocol_.fail_request(sequence, DAT_DTO_ERR_LOCAL_PROTECTION,
                               "a request's LMR was freed before the peer had read it");
        return;
      }
    }
  }

 private:
  RingWriter writer_;
  RingReader reader_;
  Side* mine_ = nullptr;
  Side* theirs_ = nullptr;
  bool armed_ = true;
  bool blocked_ = false;
  bool alert_ = false;
  bool brief_ = false;  // poll() may take the short way
  bool rung_ = false;
  bool exporting_ = true;
  bool streaming_ = false;
  bool suspended_ = false;
  std::uint64_t pushed_ = 0;         // the writer's position at the last push
  std::uint32_t direct_writes_ = 0;  // small ones, since the peer was last awake
  std::uint64_t room_told_at_ = 0;
  std::array<std::uint64_t, 2> counted_{};
  DAT_LMR_CONTEXT split_region_ = 0;  // of the last fetch, if the peer was offered half
  Direct direct_;
  Mapping mapping_;
};

}  // namespace

std::unique_ptr<emulation::SocketLink> make_link(emulation::Host& host, LinkOwner& owner, WorkOwner& work,
                                                 const Settings& settings) {
  return std::make_unique<ShmLink>(host, owner, work, settings);
}

}  // namespace redat::ia::shm
