#pragma once

namespace redat::ia {

template <typename T>
struct ListHook {
  T* next = nullptr;
  T** place = nullptr;  // what points at the member; null while it is in no list

  bool linked() const { return place != nullptr; }
};

// A queue of objects that carry their own hook, so that joining it needs no memory and leaving it no search.
template <typename T, ListHook<T> T::*Hook>
class IntrusiveList {
 public:
  IntrusiveList() = default;
  IntrusiveList(const IntrusiveList&) = delete;

  T* front() const { return first_; }
  bool empty() const { return first_ == nullptr; }

  // Both return whether they changed anything.
  bool add(T& member) {
    if ((member.*Hook).linked()) return false;
    member.*Hook = {nullptr, end_};
    *end_ = &member;
    end_ = &(member.*Hook).next;
    return true;
  }
  bool remove(T& member) {
    const auto [next, place] = member.*Hook;
    if (place == nullptr) return false;
    if (upcoming_ == &member) upcoming_ = next;
    *place = next;
    (next != nullptr ? (next->*Hook).place : end_) = place;
    member.*Hook = {};
    return true;
  }

  // The visitor may add and remove any member, but not start another walk.
  [[gnu::always_inline]] void for_each(const auto& visit) {
    for_each_if([](const T&) { return true; }, visit);
  }
  [[gnu::always_inline]] void for_each_if(const auto& wanted, const auto& visit) {
    for (T* member = first_; member != nullptr;) {
      if (!wanted(*member)) {
        member = (member->*Hook).next;
        continue;
      }
      upcoming_ = (member->*Hook).next;
      visit(*member);
      member = upcoming_;
    }
  }

 private:
  T* first_ = nullptr;
  T** end_ = &first_;
  T* upcoming_ = nullptr;
};

}  // namespace redat::ia
