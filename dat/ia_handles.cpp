#include "dat/ia_handles.h"

#include <dat2/redat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <utility>

#include "dat/locks.h"
#include "dat/providers.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

constexpr std::uint32_t kFirstHandle = 3;  // 1 and 2 are DAT_EVD_ASYNC_EXISTS and DAT_EVD_OUT_OF_SCOPE
constexpr std::uint32_t kClosesBeforeReuse = 65536;
constexpr DAT_RETURN kInvalidIa = error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);

// Hands out handle values, the longest closed first. It never allocates, so a close cannot fail for memory.
class Numbers {
 public:
  // Throws Failure if there is none.
  std::uint32_t next() const {
    if (reusable()) return closed_[oldest_];
    if (kFirstHandle + issued_ < kHandleLimit) return kFirstHandle + issued_;
    throw Failure{error(DAT_INSUFFICIENT_RESOURCES), "this process has too many adapters open"};
  }

  void take_next() {
    if (!reusable()) {
      ++issued_;
      return;
    }
    oldest_ = (oldest_ + 1) % kHandleLimit;
    --waiting_;
  }

  void give_back(std::uint32_t number) { closed_[(oldest_ + waiting_++) % kHandleLimit] = number; }

 private:
  bool reusable() const { return waiting_ > kClosesBeforeReuse; }

  std::array<std::uint32_t, kHandleLimit> closed_{};
  std::uint32_t oldest_ = 0;
  std::uint32_t waiting_ = 0;
  std::uint32_t issued_ = 0;
};

struct OpenIa {
  std::unique_ptr<Lease> lease;
  bool has_extensions = true;
  bool closing = false;
};

// Written under table_lock(). The release store publishes the provider's object to lock-free readers.
constinit std::array<std::atomic<DAT_IA_HANDLE>, kHandleLimit> objects{};
constinit std::atomic<int> ias_without_extensions = 0;

// Finds an IA's number by the provider's object. Providers ask with their own locks held, so readers take
// none; writers hold table_lock(). A removed number keeps its link, for a reader that stands on it.
class NumberIndex {
 public:
  // The newest comes first: the provider may reuse an address before the closed IA's number is removed.
  void add(DAT_IA_HANDLE object, std::uint32_t number) {
    next_[number] = first(object).load();
    first(object) = number;
  }

  void remove(DAT_IA_HANDLE object, std::uint32_t number) {
    std::atomic<std::uint32_t>* link = &first(object);
    while (*link != number) link = &next_[*link];
    *link = next_[number].load();
  }

  // 0 if there is none.
  std::uint32_t find(DAT_IA_HANDLE object) {
    std::uint32_t number = first(object);
    while (number != 0 && objects[number] != object) number = next_[number];
    return number;
  }

 private:
  std::atomic<std::uint32_t>& first(DAT_IA_HANDLE object) {
    return chains_[DAT_IA_HANDLE_TO_UL(object) % chains_.size()];
  }

  std::array<std::atomic<std::uint32_t>, 1021> chains_{};  // a prime, since objects are aligned
  std::array<std::atomic<std::uint32_t>, kHandleLimit> next_{};
};
constinit NumberIndex number_by_object;

// Under table_lock().
constinit Numbers numbers;
auto& open_ias = immortal<std::map<std::uint32_t, OpenIa>>();

// Accepts the provider's object as well, which stock providers put in some events. 0 if it is neither.
std::uint32_t number_of(DAT_IA_HANDLE handle) {
  return is_small(handle) ? static_cast<std::uint32_t>(DAT_IA_HANDLE_TO_UL(handle))
                          : number_by_object.find(handle);
}

DAT_IA_HANDLE to_handle(std::uintptr_t number) { return reinterpret_cast<DAT_IA_HANDLE>(number); }

}  // namespace

DAT_IA_HANDLE provider_ia(DAT_IA_HANDLE handle) {
  return objects[number_of(handle)].load(std::memory_order_acquire);
}

DAT_IA_HANDLE add_ia(DAT_IA_HANDLE object, std::unique_ptr<Lease>& lease, bool has_extensions) {
  const std::lock_guard lock(table_lock());
  const std::uint32_t number = numbers.next();
  OpenIa& ia = open_ias[number];
  numbers.take_next();
  ia = {std::move(lease), has_extensions};
  if (!has_extensions) ++ias_without_extensions;
  objects[number].store(object, std::memory_order_release);
  number_by_object.add(object, number);
  return to_handle(number);
}

DAT_RETURN close_ia(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  const std::uint32_t number = number_of(handle);
  std::unique_ptr<Lease> lease;  // declared first, so that it ends after the lock
  std::unique_lock lock(table_lock());
  const auto found = open_ias.find(number);
  if (found == open_ias.end() || found->second.closing) return kInvalidIa;
  OpenIa& ia = found->second;
  const DAT_IA_CLOSE_FUNC close = ia.lease->table().ia_close_func;
  if (close == nullptr) return error(DAT_NOT_IMPLEMENTED);
  DAT_IA_HANDLE object = objects[number].load(std::memory_order_relaxed);

  ia.closing = true;
  lock.unlock();
  const DAT_RETURN result = close(object, flags);
  lock.lock();
  ia.closing = false;
  if (result != DAT_SUCCESS) return result;

  objects[number].store(nullptr, std::memory_order_relaxed);
  number_by_object.remove(object, number);
  if (!ia.has_extensions) --ias_without_extensions;
  lease = std::move(ia.lease);
  open_ias.erase(found);
  numbers.give_back(number);
  return DAT_SUCCESS;
}

DAT_RETURN check_extensions(const DAT_PROVIDER& table) {
  const auto check_slot = [&] {
    return table.handle_extendedop_func != nullptr ? DAT_RETURN{DAT_SUCCESS} : error(DAT_NOT_IMPLEMENTED);
  };
  if (ias_without_extensions.load(std::memory_order_relaxed) == 0) return check_slot();
  return guarded([&] {
    const std::lock_guard lock(table_lock());
    const bool lacking = std::any_of(open_ias.begin(), open_ias.end(), [&](const auto& entry) {
      return !entry.second.has_extensions && &entry.second.lease->table() == &table;
    });
    return lacking ? error(DAT_NOT_IMPLEMENTED) : check_slot();
  });
}

}  // namespace redat::dat

using namespace redat::dat;

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other) {
  if (other == nullptr) return error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  DAT_IA_HANDLE found = is_small(handle) ? provider_ia(handle) : to_handle(number_of(handle));
  if (found == nullptr) return kInvalidIa;
  *other = found;
  return DAT_SUCCESS;
}
