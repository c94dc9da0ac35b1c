// A shm connection: a ring each way, and a Unix socket that serves as doorbell and tells of the peer's death.
#include <sys/mman.h>
#include <unistd.h>

#include "ia/soft/protocol/framed_link.h"
#include "ia/soft/shm/cross_memory.h"
#include "ia/soft/shm/mapping.h"
#include "ia/soft/shm/ring.h"
#include "ia/soft/shm/transport.h"

namespace redat::ia::shm {
namespace {

// What a post may copy, into the ring or straight into the peer, while it holds the lock.
constexpr std::uint32_t kMostPerPost = 1 << 20;
constexpr int kRecordsPerTurn = 64;
// The reader tells of the room that it has made each time it has consumed this much.
constexpr std::uint64_t kRoomStep = kRingSize / 8;
constexpr auto kUpkeepInterval = std::chrono::seconds(1);

class ShmLink final : public soft::FramedLink, private soft::Exporter {
 public:
  ShmLink(soft::Host& host, LinkOwner& owner, WorkOwner& work, const Settings& settings)
      : FramedLink(host, owner, work, Cost::load, kMostPerPost), cross_memory_(settings) {}

  // The short path, for a small send or write. It makes only tail calls, and so saves no register.
  void request_posted(const Work& work) override {
    const bool by_ring = work.op == Op::send || theirs_->awake.load(relaxed) != kPassive;
    if (!by_ring || work.length > kLine || !send_whole(work)) [[unlikely]] {
      return post_other(work, by_ring);
    }
    push();
  }

  LinkInfo info() const override {
    LinkInfo ends = FramedLink::info();
    ends.detour.copy_obstacle = cross_memory_.obstacle();
    return ends;
  }

  void stop_exporting() noexcept override { revoke_exports(); }

  bool quiesce() noexcept override {
    if (revoke_exports()) return true;
    // The peer may be inside a copy. Stop moving data, and have flush() check again at each tick.
    protocol_.stop();
    suspended_ = true;
    watch_.stop();
    withdraw();
    defer(Due::at_tick);
    return false;
  }

 private:
  // ---- Setting up and ending

  Fd offer() override {
    Fd file = Mapping::create_file();
    mapping_.map(file, false);
    mapping_->salt.store((random_bits() >> 2 | kRingSize) & -std::uint64_t{kRingSize},
                         relaxed);  // no stamp is then 0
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
    const std::uint64_t salt = mapping_->salt.load(relaxed) & -std::uint64_t{kRingSize};
    writer_.attach(mapping_->rings[side].data(), salt, theirs_->consumed);
    reader_.attach(mapping_->rings[1 - side].data(), salt, mine_->consumed);
    cross_memory_.attach(*mine_, *theirs_, stream_, credentials_of(stream_.fd()).pid);
  }

  // The link starts inactive, so an idle connection never touches its rings. The watch is level-triggered,
  // since a doorbell may already be waiting.
  void open() override {
    watch_.start(stream_.fd(), EPOLLIN, [this](std::uint32_t) { return on_doorbell(); });
  }

  void shut(const wire::Frame& bye) noexcept override {
    if (!mapping_) return;
    publish();
    mine_->closed.store(1U + bye.length);
    host_.keys.remove_exporter(*this);
    cross_memory_.close_file();
    mapping_.unmap();
  }

  // The peer's socket has closed. Reads the records that it left in the ring, and takes from the shared page
  // how many of our requests it had placed.
  bool on_hang_up() {
    cross_memory_.on_hang_up();
    count_accesses();
    // Skip a ring that was never used, since reading it would allocate its first page.
    for (std::size_t reads = 0; (was_rung_ || active()) && reads < kRingSize / kLine && read_records();
         ++reads)
      continue;
    const std::uint32_t closed = theirs_->closed.load(), placed = placed_by_peer();
    if (closed != 0) {
      protocol_.take_bye(placed, closed - 1);
    } else {
      protocol_.on_peer_died(protocol_.sequence_of(placed));
    }
    return true;
  }

  void flush() override {
    if (!suspended_) return FramedLink::flush();
    if (quiesce()) owner_.on_quiet();
  }

  // ---- The doorbell

  bool on_doorbell() {
    std::array<std::byte, 64> bells;
    if (const auto result = stream_.receive(bells); result.bytes == 0 && !result.would_block())
      return turn([this] { return on_hang_up(); });
    was_rung_ = true;
    const bool found = serve();
    if (protocol_.is_open() && !exported_regions.empty() && !timer_.running()) {
      keep_up_later();
      std::uint32_t asleep = kAsleep;
      if (!engine().polling()) mine_->awake.compare_exchange_strong(asleep, kPassive);
    }
    return found;
  }

  // kPassive invites the peer to copy directly. It is set only while the upkeep timer runs, which counts
  // those copies for the published state.
  bool arm(bool for_long) override {
    if (reader_.peek() != nullptr || backlogged()) {
      mine_->awake.store(kRung, relaxed);  // no bell is needed yet, but from now on the peer fences
      return true;
    }
    mine_->awake.store(for_long || !timer_.running() ? kAsleep : kPassive);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with ring_doorbell()
    return reader_.peek() != nullptr || (asked_for_room_ && theirs_->peer_wants_room.load(relaxed) == 0);
  }

  void disarm() override {
    mine_->awake.store(kPolling, relaxed);
    never_idle();  // poll in every pass, since no doorbell will say that the ring has room
  }

  // While the peer polls there is no fence; see PollSet::kLastLookAfter.
  [[gnu::always_inline]] void push() override {
    if (theirs_->awake.load(relaxed) != kPolling) [[unlikely]] {
      ring_doorbell();
    }
  }

  // The fence pairs with that in arm(): either the peer finds our records after arming, or we see that it is
  // armed and ring.
  [[gnu::noinline]] void ring_doorbell() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    std::uint32_t seen = theirs_->awake.load(relaxed);
    while (seen < kRung && !theirs_->awake.compare_exchange_weak(seen, kRung)) continue;
    if (seen < kRung) stream_.send(std::array<std::byte, 1>{});
  }

  // ---- Reading

  bool poll() override {
    return turn([this]() __attribute__((always_inline)) {
      const std::uint32_t outstanding = work_.requests.size();
      const bool found = read_records();
      idle_until(reader_.next_stamp(), reader_.expected_stamp());
      const bool sent = respond();
      if (outstanding > 1 && work_.requests.empty())
        writer_.claim(kLine, kLine + RingWriter::kSmallLead);  // for the next burst
      return found || sent;
    });
  }

  [[gnu::always_inline]] bool read_records() {
    const std::byte* head = reader_.peek();
    if (head == nullptr || !protocol_.is_open()) return false;
    const std::uint64_t start = reader_.position();
    if (reader_.is_lone() && soft::load<wire::Frame>(head).size <= kLine)
      writer_.claim(0, 2 * kLine);  // for the reply
    for (int records = 1;; ++records) {
      const auto frame = soft::load<wire::Frame>(head);
      // Small sends get their own inlined copy of read_record(), in which most tests fold away.
      const bool more = frame.type == wire::Type::send && frame.size <= kLine ? read_record(frame, head)
                                                                              : read_other(head, frame);
      if (!protocol_.is_open()) [[unlikely]] {
        break;
      }
      if (reader_.position() >= next_room_step_ && !tell_of_room(start)) [[unlikely]] {
        break;
      }
      if (!more || records == kRecordsPerTurn) break;
      if ((head = reader_.peek()) != nullptr) continue;
      protocol_.acknowledge();  // the writer of a burst may now be waiting
      break;
    }
    publish();
    return true;
  }

  // Returns whether to look for another at once.
  [[gnu::always_inline]] bool read_record(const wire::Frame& frame, const std::byte* head) {
    const std::size_t head_size = wire::head_size(frame);
    const std::byte* const payload = reader_.payload(head_size, frame.size);
    if (!protocol_.take_whole(frame, head, payload)) [[unlikely]] {
      take_in_parts({head, head_size}, {payload, frame.size});
    }
    return reader_.advance(head_size, frame.size);
  }

  [[gnu::noinline]] bool read_other(const std::byte* head, wire::Frame frame) {
    if (frame.size <= kLargestPayload) return read_record(frame, head);
    protocol_.violation("a frame of a wrong length");
    return false;
  }

  [[gnu::noinline]] void take_in_parts(Bytes head, Bytes payload) {
    protocol_.take(head);
    protocol_.take(payload);
  }

  void publish() {
    reader_.publish();
    note_release();
    mine_->placed.store(protocol_.placed(), std::memory_order_release);
  }

  void receive_posted() override {
    FramedLink::receive_posted();
    if (protocol_.is_open()) publish();
  }

  // Publishes the reader's position after each kRoomStep, and rings a writer that waits for room. Such a
  // writer is most of a ring ahead, so the reader always passes another step after it has asked. Returns
  // false once this turn has read its share.
  [[gnu::noinline]] bool tell_of_room(std::uint64_t turn_start) {
    next_room_step_ = reader_.position() + kRoomStep;
    reader_.publish();
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with put()
    if (mine_->peer_wants_room.load(relaxed) != 0) {
      mine_->peer_wants_room.store(0, relaxed);
      ring_doorbell();
    }
    if (reader_.position() - turn_start < kTurnBytes - kRoomStep || reader_.peek() == nullptr) return true;
    schedule();
    return false;
  }

  std::uint32_t placed_by_peer() const {
    const std::uint32_t count = theirs_->placed.load(std::memory_order_acquire);
    note_acquire();
    return count;
  }

  // ---- Writing

  // Instantiated separately for a stream and a lone message, so that the record's layout is known at compile
  // time.
  [[gnu::always_inline]] bool send_whole(const Work& work) {
    return work_.requests.size() > 1 ? send_whole<true>(work) : send_whole<false>(work);
  }

  template <bool kInStream>
  [[gnu::always_inline]] bool send_whole(const Work& work) {
    return protocol_.send_whole(
        work, [this](const auto& head, const std::byte* from, std::uint32_t size)
                  __attribute__((always_inline)) {
                    return writer_.try_write(
                        sizeof head, size,
                        kInStream, [&](std::byte * to, std::byte * payload) __attribute__((always_inline)) {
                          soft::copy_bytes(payload, from, size);
                          soft::store(to, head);
                        });
                  });
  }

  [[gnu::noinline]] void post_other(const Work& work, bool by_ring) {
    if (!by_ring) return access_directly(work);
    work.length <= soft::kLargeCopy&& send_whole(work) ? push() : send_request();
  }

  // A lone message of middling size goes in a few parts, so that the peer copies out while this side copies
  // in.
  std::uint32_t largest_part(std::uint32_t length) const override {
    if (length <= 2 * soft::kLargeCopy || length >= 4 * kLargestPayload || work_.requests.size() > 1)
      return kLargestPayload;
    const std::uint32_t parts = length < 2 * kLargestPayload ? 2 : 4;
    return (length / parts + kLine) & ~static_cast<std::uint32_t>(kLine - 1);
  }

  bool put(const wire::Head& head, soft::Cursor& payload) override {
    const std::size_t head_size = wire::head_size(head.frame), size = head.frame.size;
    const bool in_stream = work_.requests.size() > 1 || (size != 0 && size < head.frame.length);
    const auto write = [&] {
      return writer_.write(head_size, size, in_stream, [&](std::byte* to, std::byte* body) {
        payload.gather(body, size);
        soft::copy_bytes(to, reinterpret_cast<const std::byte*>(&head), head_size);
      });
    };
    asked_for_room_ = false;
    if (!write()) {
      // A caller that polls tries again in its next turn. Otherwise the reader rings once it has made room.
      if (engine().polling()) {
        schedule();
        return false;
      }
      theirs_->peer_wants_room.store(1);
      asked_for_room_ = !write();
      if (asked_for_room_) return false;
    }
    if (size > soft::kLargeCopy) push();
    if (writer_.has_spread() && !timer_.running()) keep_up_later();
    return true;
  }

  // ---- The peer's memory, and ours for the peer

  // A direct access must not overtake frames, so every earlier request has to be complete.
  [[gnu::noinline]] void access_directly(const Work& work) {
    const bool suits =
        (work.op == Op::write || (work.op == Op::read && host_.keys.writable(work, work.length))) &&
        work.length != 0 && work.length <= kMostPerPost;
    const state::CopyObstacle obstacle = cross_memory_.obstacle();
    const bool done = suits && protocol_.is_open() && turn([&] {
                        if (work_.requests.size() > 1) {
                          protocol_.on_placed_by_peer(placed_by_peer());
                          protocol_.settle();
                        }
                        if (!protocol_.is_open() || work_.requests.size() > 1 || !cross_memory_.perform(work))
                          return false;
                        protocol_.complete_unsent();
                        return true;
                      });
    if (protocol_.is_open() && cross_memory_.has_file() && !timer_.running()) keep_up_later();
    if (done) return;
    if (protocol_.is_open() && cross_memory_.obstacle() != obstacle) owner_.on_detour(info().detour);
    send_request();
  }

  void on_granted(const soft::Grant& grant) override {
    if (exporting_ && cross_memory_.should_export(grant) && host_.keys.add_exporter(grant.key, *this))
      cross_memory_.export_key(grant);
  }

  // These return whether the peer's copies are known to be over.
  bool revoke_access(DAT_LMR_CONTEXT region) noexcept override { return cross_memory_.revoke_export(region); }

  bool revoke_exports() noexcept {
    exporting_ = false;
    bool over = true;
    for (const DAT_LMR_CONTEXT region : exported_regions) over &= cross_memory_.revoke_export(region);
    return over;
  }

  // Returns whether there were any.
  bool count_accesses() {
    const auto [written, read] = cross_memory_.take_accesses();
    if ((written | read) != 0) work_.on_accessed(written, read);
    return (written | read) != 0;
  }

  // Starts the upkeep timer, which runs while either side copies directly or the ring has touched many pages.
  // It counts the peer's copies, closes the peer's memory file, and gives unused pages back to the kernel.
  // Those then read as zeros, which the reader takes for "no record". Pages above 4 KiB are kept, since one
  // could also hold records.
  void keep_up_later() noexcept {
    survive([this] {
      timer_.start(kUpkeepInterval, [this] {
        const std::span<std::byte> unused =
            writer_.has_spread() ? writer_.take_unused() : std::span<std::byte>();
        if (!unused.empty() && getpagesize() <= 4096) madvise(unused.data(), unused.size(), MADV_REMOVE);
        cross_memory_.close_file();
        if (count_accesses() || writer_.has_spread()) return keep_up_later();
        std::uint32_t passive = kPassive;
        mine_->awake.compare_exchange_strong(passive, kAsleep);
      });
    });
  }

  RingWriter writer_;
  RingReader reader_;
  Side* mine_ = nullptr;
  Side* theirs_ = nullptr;
  std::uint64_t next_room_step_ = kRoomStep;
  bool asked_for_room_ = false;
  bool was_rung_ = false;
  bool exporting_ = true;
  bool suspended_ = false;
  CrossMemory cross_memory_;
  Mapping mapping_;
};

}  // namespace

std::unique_ptr<soft::SocketLink> make_link(soft::Host& host, LinkOwner& owner, WorkOwner& work,
                                            const Settings& settings) {
  return std::make_unique<ShmLink>(host, owner, work, settings);
}

}  // namespace redat::ia::shm
