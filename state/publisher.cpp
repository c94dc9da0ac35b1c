#include "state/publisher.h"

#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "ia/os/error.h"
#include "state/card_file.h"
#include "state/control.h"
#include "state/job.h"
#include "state/table.h"

namespace redat::state {
namespace {

uint64_t now() noexcept {
  return static_cast<uint64_t>(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

Event& blank_event(Table& table, EventKind kind, uint64_t object) noexcept {
  Event& event = table.next_event();
  // The reason is emptied, not cleared: most events have none, and so touch half as many cache lines.
  std::memset(reinterpret_cast<std::byte*>(&event) + offsetof(Event, time), 0,
              offsetof(Event, reason) + 1 - offsetof(Event, time));
  event.time = now();
  event.object = object;
  event.kind = kind;
  return event;
}

}  // namespace

Address make_address(const sockaddr* address, uint64_t qualifier) noexcept {
  Address made{};
  uint16_t port = 0;
  if (address != nullptr && address->sa_family == AF_INET) {
    sockaddr_in in{};
    std::memcpy(&in, address, sizeof in);
    made.family = AF_INET;
    std::memcpy(made.bytes, &in.sin_addr, sizeof in.sin_addr);
    port = in.sin_port;
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    sockaddr_in6 in{};
    std::memcpy(&in, address, sizeof in);
    made.family = AF_INET6;
    made.scope = in.sin6_scope_id;
    std::memcpy(made.bytes, &in.sin6_addr, sizeof in.sin6_addr);
    port = in.sin6_port;
  }
  made.qualifier = qualifier != 0 ? qualifier : ntohs(port);
  return made;
}

Publisher::Publisher(std::string_view adapter, std::string_view transport, std::string_view address,
                     bool enabled, ApiVersion api) {
  transport_.assign(transport);
  try {
    table_ = std::make_unique<Table>(enabled);
    if (!enabled) return;
    table_->header().job.assign(job_in_environment());
    table_->header().rank_plus_one = rank_plus_one_in_environment();
    struct stat table {};
    ia::check_errno(fstat(table_->descriptor(), &table), "examine the table");
    Card card{};
    card.magic = kCardMagic;
    card.version = kVersion;
    card.pid = getpid();
    card.opened = now();
    card.table_inode = table.st_ino;
    card.table_descriptor = table_->descriptor();
    card.api = api;
    card.provider_version.assign(REDAT_VERSION);
    card.transport = transport_;
    card.program.assign(program_invocation_short_name);
    card.address.assign(address);
    card.rank_plus_one = table_->header().rank_plus_one;
    card.job = table_->header().job;
    card.adapter.assign(adapter);
    card_ = std::make_unique<CardFile>(card);
  } catch (const std::runtime_error& error) {
    problem_ = error.what();
    table_ = std::make_unique<Table>(false);
  }
}

Publisher::~Publisher() = default;

std::string Publisher::problem() const {
  if (table_->growth_error() == 0) return problem_;
  return "the table cannot grow: " + ia::errno_text(table_->growth_error());
}

void Publisher::record_refusal(const Address& local, const Address& remote, std::string_view stage,
                               int raw_status, std::string_view reason, std::string_view transport) noexcept {
  Event& event = blank_event(*table_, EventKind::refused, 0);
  event.failed = 1;
  event.local = local;
  event.remote = remote;
  event.transport.assign(transport.empty() ? transport_.view() : transport);
  event.step.assign(stage);
  event.raw_status = raw_status;
  event.reason.assign(reason);
  commit(event);
}

void Publisher::set_log_level(std::string_view level) noexcept { table_->header().log_level.assign(level); }

std::vector<Event> Publisher::failures(uint64_t& next) const {
  std::vector<Event> found;
  const uint64_t count = table_->event_count();
  for (next = std::max(next, count - std::min<uint64_t>(count, kJournalEvents)); next < count; ++next) {
    if (table_->event(next).failed != 0) found.push_back(table_->event(next));
  }
  return found;
}

int Publisher::control_fd() const noexcept { return card_ ? card_->control() : -1; }

void Publisher::serve_control(Actions& actions) const { serve_requests(control_fd(), actions); }

bool Publisher::files_removed() const noexcept { return card_->removed(); }

void Publisher::restore_files() { card_->restore(); }

void Publisher::abandon() noexcept {
  if (card_) card_->abandon();
  table_->abandon();
}

void Publisher::commit(const Event& event) noexcept {
  table_->commit_event(event);
  if (event.failed != 0 && card_) card_->record_failure(event);
}

class Slot::Change {
 public:
  // Acquire keeps the change after the odd number; release keeps it before the even one.
  explicit Change(Cell& cell) noexcept
      : cell_(cell), odd_(__atomic_or_fetch(&cell.sequence, 1, __ATOMIC_ACQ_REL)) {}
  ~Change() { __atomic_store_n(&cell_.sequence, odd_ + 1, __ATOMIC_RELEASE); }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

 private:
  Cell& cell_;
  uint32_t odd_;
};

Slot::Slot(Publisher& publisher) noexcept
    : publisher_(&publisher), cell_(publisher.table_->take()), id_(++publisher.last_id_) {}

Slot::Slot(Slot&& other) noexcept
    : publisher_(other.publisher_), cell_(std::exchange(other.cell_, nullptr)), id_(other.id_) {}

Slot& Slot::operator=(Slot&& other) noexcept {
  if (this == &other) return *this;
  release();
  publisher_ = other.publisher_;
  cell_ = std::exchange(other.cell_, nullptr);
  id_ = other.id_;
  return *this;
}

Slot::~Slot() { release(); }

void Slot::release() noexcept {
  if (cell_ == nullptr) return;
  const Change change(*cell_);
  cell_->kind = Kind::unused;
  publisher_->table_->give_back(cell_);
}

void Slot::claim(Kind kind) noexcept {
  std::memset(cell_->raw, 0, sizeof cell_->raw);
  cell_->kind = kind;
  cell_->id = id_;
  cell_->created = now();
}

Event& Slot::begin_event(EventKind kind) noexcept { return blank_event(*publisher_->table_, kind, id_); }

EndpointSlot::EndpointSlot(Publisher& publisher, bool datagram) noexcept : Slot(publisher) {
  const Change change(cell());
  claim(Kind::endpoint);
  cell().endpoint.transport = adapter_transport();
  cell().endpoint.datagram = datagram ? 1 : 0;
}

void EndpointSlot::set_local(const sockaddr* address, uint64_t qualifier) noexcept {
  const Change change(cell());
  cell().endpoint.local = make_address(address, qualifier);
}

void EndpointSlot::set_remote(const sockaddr* address, uint64_t qualifier) noexcept {
  const Change change(cell());
  cell().endpoint.remote = make_address(address, qualifier);
}

void EndpointSlot::set_transport(std::string_view transport) noexcept {
  const Change change(cell());
  cell().endpoint.transport.assign(transport);
}

void EndpointSlot::set_qp_number(uint32_t number) noexcept {
  const Change change(cell());
  cell().endpoint.qp_number = number;
}

void EndpointSlot::set_detour(Detour detour) noexcept {
  const Change change(cell());
  cell().endpoint.detour = detour;
}

void EndpointSlot::set_peer(Peer peer) noexcept {
  const Change change(cell());
  cell().endpoint.peer = peer;
}

void EndpointSlot::set_flag(uint32_t flag, bool set) noexcept {
  const Change change(cell());
  uint32_t& flags = cell().endpoint.flags;
  flags = set ? flags | flag : flags & ~flag;
}

void EndpointSlot::set_network(uint32_t retransmissions, std::chrono::nanoseconds unanswered_for) noexcept {
  const Change change(cell());
  const auto length = static_cast<uint64_t>(unanswered_for.count());
  cell().endpoint.retransmissions = retransmissions;
  cell().endpoint.unanswered_since.set(length == 0 ? 0 : now() - length);
}

void EndpointSlot::set_starving(bool starving) noexcept {
  EndpointRecord& endpoint = cell().endpoint;
  const uint64_t since = endpoint.starving_since.get();
  if (starving == (since != 0)) return;
  // Most waits are shorter than a tick of this clock, but as many more of them span one, so the sum is right.
  const uint64_t time = coarse_now();
  endpoint.starving_since.set(starving ? time : 0);
  if (starving) __atomic_store_n(&endpoint.missed_receives, endpoint.missed_receives + 1, __ATOMIC_RELAXED);
  if (!starving && time > since) endpoint.starved_for.add(time - since);
}

void EndpointSlot::set_evds(uint64_t receive, uint64_t request, uint64_t connect) noexcept {
  const Change change(cell());
  cell().endpoint.receive_evd = receive;
  cell().endpoint.request_evd = request;
  cell().endpoint.connect_evd = connect;
}

Event& EndpointSlot::describe(EventKind kind) noexcept {
  const EndpointRecord& endpoint = cell().endpoint;
  Event& event = begin_event(kind);
  event.local = endpoint.local;
  event.remote = endpoint.remote;
  event.transport.assign(endpoint.transport.view());
  event.bytes_sent = endpoint.counters.bytes_sent.get();
  event.bytes_received = endpoint.counters.bytes_received.get();
  return event;
}

void EndpointSlot::transition(uint32_t from, uint32_t to, std::string_view cause) noexcept {
  Event& event = describe(EventKind::transition);
  event.from = static_cast<uint8_t>(from);
  event.to = static_cast<uint8_t>(to);
  event.step.assign(cause);
  {
    const Change change(cell());
    EndpointRecord& endpoint = cell().endpoint;
    endpoint.state = to;
    Transition& latest = endpoint.transitions[endpoint.transition_count++ % kTransitions];
    latest.time = event.time;
    latest.from = event.from;
    latest.to = event.to;
    latest.cause.assign(cause);
  }
  commit(event);
}

void EndpointSlot::closed(uint32_t event, std::string_view stage, int raw_status,
                          std::string_view reason) noexcept {
  Event& record = describe(EventKind::closed);
  record.failed = event != DAT_CONNECTION_EVENT_DISCONNECTED || raw_status != 0 ? 1 : 0;
  record.dat_event = event;
  record.peer = cell().endpoint.peer;
  record.step.assign(stage);
  record.raw_status = raw_status;
  record.reason.assign(reason);
  commit(record);
  cell().endpoint.starving_since.set(0);
  cell().endpoint.unanswered_since.set(0);
}

PathsSlot::PathsSlot(Publisher& publisher, uint64_t endpoint) noexcept : Slot(publisher) {
  const Change change(cell());
  claim(Kind::paths);
  cell().paths.endpoint = endpoint;
}

void PathsSlot::set(std::span<const PathRecord> paths, const DeliveryRecord& delivery) noexcept {
  const Change change(cell());
  cell().paths.delivery = delivery;
  cell().paths.count = paths.size();
  std::ranges::copy(paths, cell().paths.paths);
}

ServicePointSlot::ServicePointSlot(Publisher& publisher, ServiceKind kind, const Address& address,
                                   uint64_t backlog) noexcept
    : Slot(publisher) {
  const Change change(cell());
  claim(Kind::service_point);
  cell().service_point.kind = kind;
  cell().service_point.address = address;
  cell().service_point.backlog = backlog;
}

RequestSlot::RequestSlot(Publisher& publisher, uint64_t service_point, const Address& local,
                         const Address& remote, size_t private_data_size, std::string_view transport) noexcept
    : Slot(publisher) {
  RequestRecord& request = cell().request;
  {
    const Change change(cell());
    claim(Kind::request);
    request.local = local;
    request.remote = remote;
    request.service_point = service_point;
    request.private_data_size = private_data_size;
    request.transport.assign(transport.empty() ? adapter_transport().view() : transport);
  }
  Event& event = begin_event(EventKind::requested);
  event.local = local;
  event.remote = remote;
  event.transport.assign(request.transport.view());
  commit(event);
}

EvdSlot::EvdSlot(Publisher& publisher, uint64_t length) noexcept : Slot(publisher) {
  const Change change(cell());
  claim(Kind::evd);
  cell().evd.length.set(length);
  cell().evd.last_look.set(cell().created);
}

}  // namespace redat::state
