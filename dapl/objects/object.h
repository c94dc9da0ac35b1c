#pragma once

#include <list>
#include <memory>
#include <utility>

#include "dapl/runtime/handle.h"

namespace redat::dapl {

// What a handle names. Its IA owns it, and its shard's lock guards it.
class Object {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() { revoke_handle(); }

  DAT_HANDLE handle() const { return &slot_; }
  DAT_HANDLE_TYPE type() const { return type_; }
  Ia& ia() const { return ia_; }
  // Changes only with every shard locked, so any one shard's lock is enough to read it.
  Shard& shard() const { return *shard_; }

  DAT_CONTEXT context{};
  int users = 0;  // the objects that refer to this one, and so forbid freeing it

 protected:
  Object(Ia& ia, DAT_HANDLE_TYPE type);
  Object(Ia& ia, const DAT_PROVIDER& provider, Shard& shard, DAT_HANDLE_TYPE type)
      : ia_(ia), slot_(Arena::allocate(provider, shard, type, *this)), shard_(&shard), type_(type) {}

  void set_shard(Shard& shard) { slot_.shard.store(shard_ = &shard, std::memory_order_release); }
  void revoke_handle() noexcept {
    if (std::exchange(live_, false)) Arena::release(slot_);
  }

 private:
  friend class Ia;
  Ia& ia_;
  HandleSlot& slot_;
  Shard* shard_;
  DAT_HANDLE_TYPE type_;
  bool live_ = true;
  std::list<std::unique_ptr<Object>>::iterator position_;
};

// A reference that counts among an object's users. It may be null.
template <typename T>
class Use {
 public:
  explicit Use(T* object = nullptr) { reset(object); }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { reset(); }

  void reset(T* object = nullptr) {
    if (object != nullptr) ++object->users;
    if (object_ != nullptr) --object_->users;
    object_ = object;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  DAT_HANDLE handle() const { return object_ != nullptr ? object_->handle() : DAT_HANDLE_NULL; }

 private:
  T* object_ = nullptr;
};

}  // namespace redat::dapl
