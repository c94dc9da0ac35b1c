#include "dapl/ia.h"

#include <dat2/redat.h>

#include <thread>

#include "dapl/call.h"
#include "dapl/endpoint.h"
#include "dapl/evd.h"
#include "dapl/process.h"
#include "dapl/retry.h"
#include "dapl/scope_exit.h"
#include "ia/log.h"
#include "ia/settings.h"
#include "ia/transport.h"
#include "ia/yield.h"

namespace redat::dapl {
namespace {

// Not a yield, by which a real-time thread would never let an ordinary one run.
constexpr auto kPause = std::chrono::microseconds(50);

// Users come before what they use.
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

// Runs `action` on another adapter's EVD, if that is still there. The caller holds no gate.
template <typename Action>
void with_foreign_evd(DAT_EVD_HANDLE handle, const Action& action) noexcept {
  try {
    action(*Locked<Evd>(handle));
  } catch (const std::exception&) {
    // It went with its adapter.
  }
}

}  // namespace

Object::Object(Ia& ia, DAT_HANDLE_TYPE type) : Object(ia, ia.provider().table, ia.gate(), type) {}

Ia::Ia(const Provider& provider, Gate& gate)
    : Object(*this, provider.table, gate, kType),
      gate_(gate),
      provider_(provider),
      info_(provider.info),
      engine_(gate.lock) {}

Ia::~Ia() { callbacks_->stop(); }

DAT_IA_HANDLE Ia::open(const char* name, DAT_COUNT async_length, DAT_EVD_HANDLE& async_evd) {
  ia::read_log_setting();
  ia::Yield::enabled = ia::switch_setting("REDAT_YIELD").value_or(true);
  const bool supplied = async_evd != DAT_HANDLE_NULL && async_evd != DAT_EVD_ASYNC_EXISTS;
  if (supplied) {
    const Locked<Evd> evd(async_evd, Evd::kType, DAT_INVALID_HANDLE_EVD_ASYNC);
    if (!evd->takes(DAT_EVD_ASYNC_FLAG)) invalid_handle(DAT_INVALID_HANDLE_EVD_ASYNC);
  } else if (async_evd == DAT_HANDLE_NULL) {
    Evd::check_length(async_length);
  }

  std::unique_lock process(process_lock());
  Provider& provider = provider_named(name);
  Gate& gate = unused_gate();
  std::unique_ptr<Ia> self;  // destroyed after the gate is unlocked, since that joins the standby thread
  std::unique_lock lock(gate.lock);
  self.reset(new Ia(provider, gate));
  try {
    self->start();
    if (async_evd == DAT_HANDLE_NULL) {
      Evd& evd = self->create<Evd>(async_length, DAT_EVD_ASYNC_FLAG, nullptr);
      ++evd.users;
      provider.async_evd = evd.handle();
    } else if (supplied || provider.async_evd != DAT_HANDLE_NULL) {
      self->callbacks_->start();
    }
  } catch (...) {
    self->tear_down();
    throw;
  }
  self->async_evd_ = supplied ? async_evd : provider.async_evd;
  self->out_of_scope_ = async_evd == DAT_EVD_ASYNC_EXISTS;
  async_evd = self->reported_async_evd();
  gate.taken = true;
  gate.ia = self.get();
  const DAT_IA_HANDLE handle = self.release()->handle();
  lock.unlock();
  process.unlock();
  if (supplied) with_foreign_evd(async_evd, [](Evd& evd) { ++evd.users; });
  return handle;
}

void Ia::start() {
  const ia::StandardStreamGuard guard;  // rdma-core and the resolver make descriptors of their own
  engine_.start();
  const ia::Transport& transport = ia::transport_named(provider_.transport);
  adapter_ = transport.open({engine_, regions_, *this, provider_.device, provider_.port});
  capabilities_ = adapter_->capabilities();
  address_ = adapter_->address();
  publisher_.emplace(provider_.name, transport.name, address_.host_text(),
                     ia::switch_setting("REDAT_ADMIN").value_or(true),
                     state::ApiVersion{static_cast<uint16_t>(info_.dapl_version_major),
                                       static_cast<uint16_t>(info_.dapl_version_minor)});
  cm_.emplace(cm::Context{engine_, *adapter_, *publisher_});
  administration_.emplace(*this, *publisher_);
  engine_.watch_user([this] { adapter_->on_user_changed(); });
  ia::log(ia::Level::info, "opened ", provider_.name, ": transport ", transport.name, ", address ",
          address_.host_text());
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
    self->gate_.ia = nullptr;
    for (ia::Lock& lock = self->gate_.lock; lock.has_unfinished_registrations(); lock.lock()) {
      lock.unlock();
      std::this_thread::sleep_for(kPause);
    }
    self->tear_down();
    return true;
  });
  Gate& gate = self->gate_;
  for (;;) {
    if (const std::lock_guard lock(gate.lock); self->waiting_ == 0) break;
    std::this_thread::sleep_for(kPause);
  }
  // An agent may need the process lock, so that is taken only after the joins.
  self->engine_.stop();
  self->callbacks_->stop();
  {
    const std::lock_guard process(process_lock());
    self.reset();
    gate.taken = false;
  }
  if (borrowed != DAT_HANDLE_NULL) with_foreign_evd(borrowed, [](Evd& evd) { --evd.users; });
}

// The provider made the asynchronous EVD, the requests, and the endpoints that wait with them.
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
  for (const auto& object : objects_[Endpoint::kType])
    quiet &= static_cast<Endpoint&>(*object).connection().quiesce();
  return quiet;
}

// Acknowledgements may still be waiting for traffic to ride on. And a peer's copy that has yet to enter the
// kernel must not strike the next process to get this pid.
void Ia::before_exit() {
  for (const auto& object : objects_[Endpoint::kType]) {
    if (ia::Link* const link = static_cast<Endpoint&>(*object).connection().link()) link->stop_lending();
  }
  engine_.flush_all();
}

void Ia::tear_down() noexcept {
  revoke_handle();
  for (const DAT_HANDLE_TYPE type : kTeardownOrder) {
    while (!objects_[type].empty()) destroy(*objects_[type].back());
    engine_.destroy_retired();
  }
  engine_.watch_user(nullptr);
  administration_.reset();
  adapter_.reset();
  engine_.destroy_retired();
  publisher_.reset();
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
  ++counters[DCNT_IA_ASYNC_ERROR];
  const auto post = [=](Evd& evd) {
    DAT_EVENT_DATA data{};
    data.asynch_error_event_data = {subject, reason};
    evd.post(event, data);
  };
  if (Evd* const own = find<Evd>(async_evd_)) return post(*own);
  if (async_evd_ == DAT_HANDLE_NULL) return;
  try {
    // Two gates are never held together.
    callbacks_->post(this, [post, evd = async_evd_] { with_foreign_evd(evd, post); });
  } catch (const std::bad_alloc&) {
    ia::log(ia::Level::error, "an asynchronous event is lost: out of memory");
  }
}

ia::Engine::Outcome Ia::wait(ia::Waiter& waiter, ia::Clock::time_point deadline) {
  ++waiting_;
  const ScopeExit leave([this] { --waiting_; });
  return engine_.wait(waiter, deadline);
}

void Ia::on_adapter_event(DAT_EVENT_NUMBER event, const std::string& reason) {
  ia::log(ia::Level::error, provider_.name, ": ", reason);
  const bool catastrophic = event == DAT_ASYNC_ERROR_IA_CATASTROPHIC;
  raise_async(event, public_handle(), catastrophic ? DAT_IA_CATASTROPHIC_ERROR : DAT_IA_OTHER_ERROR);
}

}  // namespace redat::dapl
