#pragma once

#include <array>
#include <optional>

#include "cm/connection.h"
#include "cm/datagram_peers.h"
#include "dapl/objects/evd.h"
#include "dapl/objects/memory.h"
#include "dapl/objects/srq.h"

namespace redat::dapl {

// What an endpoint is made with, and what dat_ep_modify can change. The pointers may be null.
struct EndpointConfig {
  Pz* pz = nullptr;
  Evd* receive_evd = nullptr;
  Evd* request_evd = nullptr;
  Evd* connect_evd = nullptr;
  DAT_EP_ATTR attributes{};
};

// Set-up and connection events are in endpoint.cpp; posting and completing in endpoint_work.cpp.
class Endpoint final : public Object,
                       private cm::ConnectionOwner,
                       private cm::DatagramOwner,
                       private Srq::Waiter {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EP;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_EP;

  static DAT_EP_ATTR default_attributes(const ia::Capabilities& limits, bool datagram);

  Endpoint(Ia& ia, const EndpointConfig& config, Srq* srq);
  ~Endpoint() override;

  cm::Connection& connection() { return connection_; }
  bool is_datagram() const { return datagram_; }
  bool has_srq() const { return static_cast<bool>(srq_); }
  void configure(const EndpointConfig& config);
  void describe(DAT_EP_PARAM& param);

  std::array<Evd*, 2> dto_evds() const { return {receive_evd_.get(), request_evd_.get()}; }
  // Whether it may leave the main shard, whose lock guards SRQs and datagram endpoints.
  bool movable() const { return !srq_ && !datagram_; }
  // Both need every shard locked. The first moves the endpoint to the main shard for a handshake, without its
  // EVDs. The second moves it to its EVDs' shard, unless a handshake is under way.
  void leave_for_handshake();
  void follow_evds();
  ia::ListHook<Endpoint> returning;
  // Call until it returns true, before destroying the endpoint; see ia::Link::quiesce.
  bool quiesce() noexcept { return connection_.quiesce() && (!peers_ || peers_->quiesce()); }

  void connect(const cm::Destination& remote, DAT_TIMEOUT timeout, ia::Bytes private_data);
  void accept(cm::PendingRequest& request, ia::Bytes private_data);
  // A datagram endpoint's queue pair and peers, made on first use.
  cm::DatagramPeers& peers();

  // A request is posted in three steps: this one checks the state, the flags and the room, and returns the
  // entry with its segments loaded, or null if the queue is full; the caller fills in the rest; post() starts
  // it.
  ia::Work* prepare(ia::Op op, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                    std::uint32_t flags);
  ia::Work* prepare_remote(ia::Op op, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                           const DAT_RMR_TRIPLET& remote, std::uint32_t flags) {
    ia::Work* const work = prepare(op, count, triplets, cookie, flags);
    if (work != nullptr) {
      work->remote_address = remote.virtual_address;
      work->remote_key = remote.rmr_context;
    }
    return work;
  }
  void post(const ia::Work& work, ia::Op op);
  DAT_RETURN post_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                          DAT_COMPLETION_FLAGS flags);
  // The short paths (see Shortcut), for one segment in the region that was used last. The push functions only
  // queue the entry, and the start functions then hand it to the link.
  Shortcut<const ia::Work> push_plain_send(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
  Shortcut<const ia::Work> push_plain_write(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                            DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                            DAT_COMPLETION_FLAGS flags);
  Shortcut<const ia::Work> push_plain_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                              DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
  DAT_RETURN start_request(const ia::Work* work);
  DAT_RETURN start_receive(const ia::Work* work);
  void check_request_flags(std::uint32_t flags, int position) const;
  DAT_RMR_CONTEXT bind(Rmr& rmr, Lmr* lmr, const ia::Binding& binding, DAT_RMR_COOKIE cookie,
                       std::uint32_t flags);

  DAT_COUNT held_receives() const { return static_cast<DAT_COUNT>(receives.size()); }
  bool has_requests() const { return !requests.empty(); }
  // Asks the link to report suppressed requests too, so that has_requests() soon becomes false.
  void hurry_requests();
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard);
  void on_shared_receive_posted() override;

  // The extra last entry is a dummy for operations that have no counter, which saves the data path a branch.
  std::array<std::uint64_t, DCNT_EP_ALL_COUNTERS + 1> counters{};

 private:
  void complete_request(DAT_DTO_COMPLETION_STATUS status) override;
  void complete_receive(const ia::Arrival& arrival) override;
  void complete(std::uint32_t requests_end, std::uint32_t messages) override;
  bool take_shared_receive(std::uint32_t slot) override;
  std::uint32_t receive_depth() const override;
  void on_datagrams_dropped(const char* why, std::uint32_t count) override;
  void on_accessed(std::uint64_t written, std::uint64_t read) override;
  void on_starving(bool starving) override { connection_.published().set_starving(starving); }
  void flush_queues() override;
  bool reach_evds() override;
  void on_connection_event(DAT_EVENT_NUMBER event, ia::Bytes private_data) override;
  void on_peer_event(DAT_IB_EVENT_NUMBER event, const DAT_IB_EXTENSION_EVENT_DATA& extension,
                     ia::Bytes private_data) override;

  Shard& shard_of_evds() const;
  void move_to(Shard& shard);
  void check_configured() const;
  bool is_usual(ia::Op op, std::uint32_t flags) const;
  ia::Work* load_plain(ia::Op op, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                       std::uint32_t flags);
  void push_request(const ia::Work& work, ia::Op op);
  bool has_room_for_unusual(ia::Op op, std::uint32_t flags);
  DAT_RETURN post_unusual_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                  std::uint32_t flags);
  void load_segments(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, bool writes, ia::WorkQueue& queue);
  void push_receive(ia::Work& work, DAT_DTO_COOKIE cookie, std::uint32_t flags);
  void announce_receive();
  void report_request(const ia::Work& work, DAT_DTO_COMPLETION_STATUS status);
  void pop_request(DAT_DTO_COMPLETION_STATUS status);
  void report_requests(std::uint32_t count, std::uint64_t bytes, ia::Op op, bool suppressed);
  void report_messages(std::uint32_t count, std::uint64_t bytes);
  void complete_runs(std::uint32_t requests_end, std::uint32_t messages);
  static void free_entries(ia::WorkQueue& queue, const Use<Evd>& evd);
  void choose_short_paths();
  void join_evds(bool joins);
  void check_watermarks();
  void note_activity(bool by_caller = false);
  void publish_activity(bool by_caller);
  DAT_EVENT_DATA connection_data(ia::Bytes private_data) const;

  cm::Connection connection_;
  state::EndpointCounters& published_;
  Use<Evd> receive_evd_;
  Use<Evd> request_evd_;
  Evd::Member as_receiver_{*this};
  Evd::Member as_requester_{*this};
  Use<Evd> connect_evd_;
  Use<Pz> pz_;
  Use<Srq> srq_;
  ia::Engine* engine_ = &ia().engine();
  DAT_EP_ATTR attributes_{};
  std::unique_ptr<std::array<ia::Address, 2>> queried_ends_;  // dat_ep_query hands out pointers to them
  std::uint32_t plain_request_flags_ = 0;                     // the completion flags that a request may carry
  // A post takes the short path while its queue's kept() is below this limit. 0 turns the short path off; see
  // choose_short_paths().
  std::uint32_t short_requests_ = 0;
  std::uint32_t short_receives_ = 0;
  RecentRegion recent_source_;
  RecentRegion recent_sink_;
  std::uint32_t max_length_ = 0;
  std::uint32_t touched_at_ = ~0U;      // the engine's tick at which activity was last published
  std::uint32_t soft_watermark_ = ~0U;  // ~0 when unset or already reported
  std::uint32_t hard_watermark_ = ~0U;
  bool datagram_;
  bool established_ = false;
  bool silenced_ = false;  // it is being freed, so its completions make no events
  std::unique_ptr<cm::DatagramPeers> peers_;
};

// What a post returns when prepare() finds no room.
DAT_RETURN refuse_full_queue();

}  // namespace redat::dapl
