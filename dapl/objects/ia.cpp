#include "dapl/objects/ia.h"

#include <dat2/redat.h>

#include <algorithm>

#include "dapl/objects/cno.h"
#include "dapl/objects/endpoint.h"
#include "dapl/objects/evd.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/process.h"
#include "dapl/runtime/retry.h"
#include "dapl/runtime/scope_exit.h"
#include "ia/os/log.h"
#include "ia/os/settings.h"
#include "ia/progress/yield.h"
#include "ia/transport.h"
#include "state/job.h"

namespace redat::dapl {
namespace {

// How long a close waits for the network to confirm that peers have heard of it.
constexpr auto kLongestLinger = std::chrono::seconds(2);

// An object that refers to another is destroyed before it.
constexpr std::array kTeardownOrder{DAT_HANDLE_TYPE_CR,  DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP,
                                    DAT_HANDLE_TYPE_CSP, DAT_HANDLE_TYPE_EP,  DAT_HANDLE_TYPE_RMR,
                                    DAT_HANDLE_TYPE_SRQ, DAT_HANDLE_TYPE_LMR, DAT_HANDLE_TYPE_PZ,
                                    DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_CNO};

struct Counted {
  DAT_HANDLE_TYPE type;
  DAT_IA_COUNTERS created, freed;
};
constexpr Counted kCounted[] = {
    {DAT_HANDLE_TYPE_PZ, DCNT_IA_PZ_CREATE, DCNT_IA_PZ_FREE},
    {DAT_HANDLE_TYPE_LMR, DCNT_IA_LMR_CREATE, DCNT_IA_LMR_FREE},
    {DAT_HANDLE_TYPE_RMR, DCNT_IA_RMR_CREATE, DCNT_IA_RMR_FREE},
    {DAT_HANDLE_TYPE_PSP, DCNT_IA_PSP_CREATE, DCNT_IA_PSP_FREE},
    {DAT_HANDLE_TYPE_RSP, DCNT_IA_RSP_CREATE, DCNT_IA_RSP_FREE},
    {DAT_HANDLE_TYPE_EVD, DCNT_IA_EVD_CREATE, DCNT_IA_EVD_FREE},
    {DAT_HANDLE_TYPE_EP, DCNT_IA_EP_CREATE, DCNT_IA_EP_FREE},
    {DAT_HANDLE_TYPE_SRQ, DCNT_IA_SRQ_CREATE, DCNT_IA_SRQ_FREE},
};

// Locks the object and runs the action on it, unless it has been freed. The caller holds no lock.
template <typename T>
void if_still_there(DAT_HANDLE handle, const auto& action) noexcept {
  try {
    action(*Locked<T>(handle));
  } catch (const std::exception& error) {
    ia::log(ia::Level::debug, "background work was dropped: ", error.what());
  }
}

}  // namespace

// Endpoints whose handshake has ended in the main shard, and whose EVDs are in another. The background thread
// locks every shard, reports the outcome, and so moves them back.
struct Ia::Returns {
  explicit Returns(Ia& ia)
      : entry(ia.background_,
              [this, handle = ia.handle()] { if_still_there<Ia>(handle, [this](Ia&) { serve(); }); }) {
    entry.watch(due.fd(), EPOLLIN | EPOLLET);
  }

  void serve() {
    due.clear();
    while (Endpoint* const endpoint = endpoints.front()) {
      endpoints.remove(*endpoint);
      endpoint->connection().resume();
    }
  }

  ia::IntrusiveList<Endpoint, &Endpoint::returning> endpoints;
  ia::EventFd due;
  ia::BackgroundThread::Handler entry;
};

Object::Object(Ia& ia, DAT_HANDLE_TYPE type) : Object(ia, ia.provider().table, ia.shards().main(), type) {}

Ia::Ia(const Provider& provider, Shards& shards)
    : Object(*this, provider.table, shards.main(), kType),
      shards_(shards),
      provider_(provider),
      info_(provider.info),
      operator_requests_(background_, [handle = handle()] {
        if_still_there<Ia>(handle, [](Ia& ia) { ia.administration_->serve_requests(); });
      }) {}

Ia::~Ia() {
  background_.stop();
  callbacks_->stop();
}

DAT_IA_HANDLE Ia::open(const char* name, DAT_COUNT async_length, DAT_EVD_HANDLE& async_evd, bool query_only) {
  ia::read_log_setting();
  ia::Yield::configure();
  ia::Lock::allow_owners();
  const bool supplied = async_evd != DAT_HANDLE_NULL && async_evd != DAT_EVD_ASYNC_EXISTS;
  if (supplied) {
    const Locked<Evd> evd(async_evd, Evd::kType, DAT_INVALID_HANDLE_EVD_ASYNC);
    if (!evd->takes(DAT_EVD_ASYNC_FLAG)) invalid_handle(DAT_INVALID_HANDLE_EVD_ASYNC);
  } else if (async_evd == DAT_HANDLE_NULL) {
    Evd::check_length(async_length);
  }

  std::unique_lock process(process_lock());
  Provider& provider = provider_named(name);
  Shards& shards = unused_shards();
  std::unique_ptr<Ia> self;  // destroyed after the unlock, since that joins the background thread
  std::unique_lock lock(shards);
  shards.reset();
  self.reset(new Ia(provider, shards));
  try {
    self->query_only_ = query_only;
    self->start();
    if (async_evd == DAT_HANDLE_NULL) {
      Evd& evd = self->create<Evd>(async_length, DAT_EVD_ASYNC_FLAG, nullptr);
      ++evd.users;
      provider.async_evd = evd.handle();
    } else if (!query_only && (supplied || provider.async_evd != DAT_HANDLE_NULL)) {
      self->callbacks_->start();
    }
  } catch (...) {
    self->destroy_objects();
    self->close_transport();
    throw;
  }
  self->async_evd_ = supplied ? async_evd : provider.async_evd;
  self->out_of_scope_ = async_evd == DAT_EVD_ASYNC_EXISTS;
  async_evd = self->reported_async_evd();
  shards.taken = true;
  shards.add(*self, self->engine());
  const DAT_IA_HANDLE handle = self.release()->handle();
  lock.unlock();
  process.unlock();
  if (supplied) if_still_there<Evd>(async_evd, [](Evd& evd) { ++evd.users; });
  return handle;
}

void Ia::start() {
  const ia::StandardStreamGuard guard;  // rdma-core and the resolver make descriptors of their own
  engines_.emplace_back(shards_.main().lock, background_);
  if (!query_only_) {
    background_.start(
        [handle = handle()] { if_still_there<Ia>(handle, [](Ia& ia) { ia.adapter_->on_user_changed(); }); });
  }
  const auto [device, port, options, stock_line] = parameters_to_open(provider_);
  stock_line_ = stock_line;
  const ia::Transport& transport = ia::transport_named(options.transport);
  adapter_ = transport.open({engine(), shards_.main().lock, regions_, *this, device, port,
                             ia::with_environment(options), query_only_});
  if (!query_only_ && state::rank_plus_one_in_environment() <= 1)
    ia::report_idle_settings(transport.stock_settings, provider_.name);
  capabilities_ = adapter_->capabilities();
  address_ = adapter_->for_program(adapter_->address());
  publisher_.emplace(provider_.name, transport.name, adapter_->address().host_text(),
                     !query_only_ && ia::switch_setting("REDAT_ADMIN").value_or(true),
                     state::ApiVersion{static_cast<uint16_t>(info_.dapl_version_major),
                                       static_cast<uint16_t>(info_.dapl_version_minor)});
  cm_.emplace(cm::Context{engine(), shards_.main().lock, *adapter_, *publisher_});
  administration_.emplace(*this, *publisher_, operator_requests_);
  ia::log(ia::Level::info, "opened ", provider_.name, ": transport ", transport.name, ", address ",
          adapter_->address().host_text());
}

void Ia::close(DAT_IA_HANDLE handle, bool graceful) {
  if (Callbacks::is_own_thread() || ia::ForeignCall::active()) {
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE,
             "neither a proxy agent nor an allocator that redat has called can close an adapter");
  }
  std::unique_ptr<Ia> self;
  DAT_EVD_HANDLE borrowed = DAT_HANDLE_NULL;
  retry_until([&] {
    const Locked<Ia> locked(handle);
    if (graceful && locked->has_consumer_objects()) {
      ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE, "objects of the adapter have not been freed");
    }
    if (!locked->quiesce()) return false;
    self.reset(&*locked);
    if (!self->out_of_scope_ && self->find<Evd>(self->async_evd_) == nullptr) borrowed = self->async_evd_;
    self->shards_.close();
    return true;
  });
  Shards& shards = self->shards_;
  retry_until([&] {
    const std::lock_guard lock(shards);
    if (shards.main().lock.has_unfinished_registrations()) return false;
    self->destroy_objects();
    return true;
  });
  self->adapter_->stop_threads();
  retry_until([&, deadline = ia::Clock::now() + kLongestLinger] {
    const std::lock_guard lock(shards);
    if (self->waiting_ > 0 || (!self->adapter_->flushed() && ia::Clock::now() < deadline)) return false;
    self->close_transport();
    shards.reset();
    return true;
  });
  // An agent may need the process lock, so that is taken only after the joins.
  self->background_.stop();
  self->callbacks_->stop();
  {
    const std::lock_guard process(process_lock());
    self.reset();
    shards.taken = false;
  }
  if (borrowed != DAT_HANDLE_NULL) if_still_there<Evd>(borrowed, [](Evd& evd) { --evd.users; });
}

// Whether a graceful close must fail. What the provider made does not count: the asynchronous EVD, connection
// requests, and their TENTATIVE endpoints.
bool Ia::has_consumer_objects() const {
  for (const DAT_HANDLE_TYPE type : kTeardownOrder) {
    for (const auto& object : objects_[type]) {
      const bool tentative = type == Endpoint::kType &&
                             static_cast<Endpoint&>(*object).connection().state() == cm::State::tentative;
      if (type != DAT_HANDLE_TYPE_CR && !tentative && object->handle() != async_evd_) return true;
    }
  }
  return false;
}

bool Ia::quiesce() noexcept {
  bool quiet = true;
  for (const auto& object : objects_[Endpoint::kType]) quiet &= static_cast<Endpoint&>(*object).quiesce();
  return quiet;
}

// At process exit. Sends the acknowledgements that were waiting for a reply to carry them. Also revokes shm
// peers' direct access, or a copy that is about to start could hit the next process with this pid.
void Ia::before_exit() {
  for (const auto& object : objects_[Endpoint::kType]) {
    if (ia::Link* const link = static_cast<Endpoint&>(*object).connection().link()) link->stop_exporting();
  }
  for (ia::Engine& engine : engines_) engine.flush();
}

void Ia::destroy_objects() noexcept {
  revoke_handle();
  for (const DAT_HANDLE_TYPE type : kTeardownOrder) {
    while (!objects_[type].empty()) destroy(*objects_[type].back());
    destroy_retired();
  }
}

void Ia::close_transport() noexcept {
  administration_.reset();
  adapter_.reset();
  destroy_retired();
  publisher_.reset();
}

void Ia::destroy_retired() noexcept {
  auto engine = engines_.begin();
  for (std::size_t left = std::min(shards_.locked().size(), engines_.size()); left > 0; --left)
    engine++->destroy_retired();
}

void Ia::add_shard() {
  if (!returns_) returns_ = std::make_unique<Returns>(*this);
  shards_.add(*this, engines_.emplace_back(shards_.next_lock(), background_));
}

void Ia::return_soon(Endpoint& endpoint) noexcept {
  returns_->endpoints.add(endpoint);
  returns_->due.set();
}

void Ia::forget_return(Endpoint& endpoint) noexcept {
  if (returns_) returns_->endpoints.remove(endpoint);
}

void Ia::on_handshake() {
  background_.outrank_caller();  // the caller's scheduling policy may have changed since the open
  // Without a turn here, the background thread would take over from a caller that makes many connections.
  engine().take_turn();
}

void Ia::count_creation(DAT_HANDLE_TYPE type) {
  for (const Counted& counted : kCounted) {
    if (counted.type == type) ++counters[counted.created];
  }
}

void Ia::destroy(Object& object) noexcept {
  for (const Counted& counted : kCounted) {
    if (counted.type == object.type()) ++counters[counted.freed];
  }
  object.revoke_handle();
  std::unique_ptr<Object> owner = std::move(*object.position_);
  objects_[object.type()].erase(object.position_);
}

void Ia::check_room(DAT_HANDLE_TYPE type, DAT_COUNT most, DAT_RETURN_SUBTYPE resource) const {
  if (std::cmp_less(objects_[type].size(), most)) return;
  ia::fail(DAT_INSUFFICIENT_RESOURCES, resource,
           "the adapter allows " + std::to_string(most) + " objects of this kind");
}

DAT_IA_HANDLE Ia::public_handle() const {
  DAT_IA_HANDLE known = DAT_HANDLE_NULL;
  return dats_get_ia_handle(handle(), &known) == DAT_SUCCESS ? known : handle();
}

void Ia::raise_async(DAT_EVENT_NUMBER event, DAT_HANDLE subject, DAT_COUNT reason) noexcept {
  const ia::EnsureLocked shared_state(shards_.main().lock);
  ++counters[DCNT_IA_ASYNC_ERROR];
  const auto post = [=](Evd& evd) {
    DAT_EVENT_DATA data{};
    data.asynch_error_event_data = {subject, reason};
    evd.post(event, data);
  };
  if (Evd* const own = find<Evd>(async_evd_)) return post(*own);
  if (async_evd_ == DAT_HANDLE_NULL) return;
  try {
    // The EVD is another adapter's. Two adapters are never locked together, so an agent thread posts the
    // event.
    callbacks_->post(this, [post, evd = async_evd_] { if_still_there<Evd>(evd, post); });
  } catch (const std::bad_alloc&) {
    ia::log(ia::Level::error, "an asynchronous event is lost: out of memory");
  }
}

ia::Engine::Outcome Ia::wait(ia::Engine& engine, ia::Waiter& waiter, ia::Clock::time_point deadline) {
  ++waiting_;
  const ScopeExit leave([this] { --waiting_; });
  return engine.wait(waiter, deadline);
}

void Ia::nap(ia::Engine& engine) {
  ++waiting_;
  const ScopeExit leave([this] { --waiting_; });
  ia::Waiter nobody;
  engine.nap(nobody);
}

bool Ia::notifies_unasked() const {
  return std::ranges::any_of(objects_[Cno::kType], [](const auto& object) {
    const auto& cno = static_cast<const Cno&>(*object);
    return cno.users > 0 && (cno.fd() >= 0 || cno.agent().proxy_agent_func != nullptr);
  });
}

void Ia::on_adapter_event(DAT_EVENT_NUMBER event, const std::string& reason) {
  ia::log(ia::Level::error, provider_.name, ": ", reason);
  const bool catastrophic = event == DAT_ASYNC_ERROR_IA_CATASTROPHIC;
  raise_async(event, public_handle(), catastrophic ? DAT_IA_CATASTROPHIC_ERROR : DAT_IA_OTHER_ERROR);
}

}  // namespace redat::dapl
