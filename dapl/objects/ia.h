#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>

#include "cm/context.h"
#include "dapl/api/provider.h"
#include "dapl/objects/administration.h"
#include "dapl/objects/object.h"
#include "dapl/runtime/callbacks.h"
#include "ia/os/sandbox.h"

namespace redat::dapl {

class Endpoint;
class Evd;
class Exposure;

// An open adapter. It owns every object made on it.
class Ia final : public Object, private ia::AdapterOwner {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_IA;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_IA;

  // Call both with no lock held. `async_evd` is as in dat_ia_open.
  static DAT_IA_HANDLE open(const char* name, DAT_COUNT async_length, DAT_EVD_HANDLE& async_evd,
                            bool query_only = false);
  static void close(DAT_IA_HANDLE handle, bool graceful);
  ~Ia() override;

  // The main shard's engine.
  ia::Engine& engine() { return engines_.front(); }
  ia::Adapter& adapter() { return *adapter_; }
  const ia::Capabilities& capabilities() const { return capabilities_; }
  ia::RegionTable& regions() { return regions_; }
  const cm::Context& cm() const { return *cm_; }
  Shards& shards() const { return shards_; }
  const Provider& provider() const { return provider_; }
  const DAT_PROVIDER_INFO& info() const { return info_; }
  bool is_stock_line() const { return stock_line_; }
  ia::Address& address() { return address_; }
  // The handle as the application knows it.
  DAT_IA_HANDLE public_handle() const;

  template <typename T, typename... Arguments>
  T& create(Arguments&&... arguments) {
    if (query_only_)
      ia::fail(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA, "the adapter is open only for a query");
    std::list<std::unique_ptr<Object>> place(1);
    auto object = std::make_unique<T>(*this, std::forward<Arguments>(arguments)...);
    T& result = *object;
    place.front() = std::move(object);
    result.position_ = place.begin();
    objects_[result.type()].splice(objects_[result.type()].end(), place);
    count_creation(result.type());
    return result;
  }
  void destroy(Object& object) noexcept;
  const std::list<std::unique_ptr<Object>>& all(DAT_HANDLE_TYPE type) const { return objects_[type]; }
  // Throws DAT_INSUFFICIENT_RESOURCES if there are `most` objects of the type already.
  void check_room(DAT_HANDLE_TYPE type, DAT_COUNT most, DAT_RETURN_SUBTYPE resource) const;

  // Null unless the handle names a live T of this adapter.
  template <typename T>
  T* find(DAT_HANDLE handle) const {
    const HandleSlot* const slot = Arena::slot(handle);
    const Shard* const shard = slot != nullptr ? slot->shard.load(std::memory_order_relaxed) : nullptr;
    const bool found = shard != nullptr && shard->all == &shards_ && slot->type == T::kType;
    return found ? static_cast<T*>(slot->object) : nullptr;
  }

  DAT_EVD_HANDLE reported_async_evd() const { return out_of_scope_ ? DAT_EVD_OUT_OF_SCOPE : async_evd_; }
  void raise_async(DAT_EVENT_NUMBER event, DAT_HANDLE subject, DAT_COUNT reason) noexcept;

  // As Engine::wait and Engine::nap, but counted: close() waits until every such thread has left.
  ia::Engine::Outcome wait(ia::Engine& engine, ia::Waiter& waiter, ia::Clock::time_point deadline);
  void nap(ia::Engine& engine);
  // A shared_ptr, because a call may use it after unlocking, when another thread can close the adapter.
  const std::shared_ptr<Callbacks>& callbacks() const { return callbacks_; }

  // Under the main lock. Asks the background thread to lock every shard, and then report the outcome of the
  // endpoint's handshake.
  void return_soon(Endpoint& endpoint) noexcept;
  void forget_return(Endpoint& endpoint) noexcept;

  // These need every shard locked.
  void add_shard();
  void on_handshake();
  void destroy_retired() noexcept;
  void before_exit();
  // In a forked child.
  void abandon() noexcept { publisher_->abandon(); }

  std::unordered_map<DAT_RMR_CONTEXT, Exposure*> exposures;  // the LMR or RMR behind each remote key
  std::vector<DAT_NAMED_ATTR> named_attributes;
  std::vector<std::string> attribute_text;
  std::array<std::uint64_t, DCNT_IA_ALL_COUNTERS> counters{};
  const ia::OptionalCalls sharding{"REDAT_SHARDS", true};
  ia::Clock::time_point next_move{};  // written with every shard locked

 private:
  Ia(const Provider& provider, Shards& shards);

  void start();
  bool has_consumer_objects() const;
  bool quiesce() noexcept;
  void destroy_objects() noexcept;
  void close_transport() noexcept;
  void count_creation(DAT_HANDLE_TYPE type);

  void on_adapter_event(DAT_EVENT_NUMBER event, const std::string& reason) override;
  bool notifies_unasked() const override;

  Shards& shards_;
  const Provider& provider_;
  DAT_PROVIDER_INFO info_;
  std::shared_ptr<Callbacks> callbacks_ = std::make_shared<Callbacks>();
  ia::BackgroundThread background_;
  std::list<ia::Engine> engines_;  // by shard
  ia::BackgroundThread::Handler operator_requests_;
  struct Returns;
  std::unique_ptr<Returns> returns_;  // made with the second shard
  ia::RegionTable regions_;
  std::unique_ptr<ia::Adapter> adapter_;
  ia::Capabilities capabilities_;
  ia::Address address_;  // a copy, because the application gets a pointer to it and some write through that
  std::optional<state::Publisher> publisher_;
  std::optional<cm::Context> cm_;
  std::optional<Administration> administration_;
  std::array<std::list<std::unique_ptr<Object>>, DAT_HANDLE_TYPE_EXTENSION_BASE> objects_;
  DAT_EVD_HANDLE async_evd_ = DAT_HANDLE_NULL;  // may be another adapter's, and may have gone with it
  bool out_of_scope_ = false;
  bool query_only_ = false;  // it has no threads
  bool stock_line_ = false;
  std::atomic<int> waiting_ = 0;
};

}  // namespace redat::dapl
