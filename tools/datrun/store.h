#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace redat::datrun {

struct Entry {
  std::string key;
  std::string value;

  bool operator==(const Entry&) const = default;
};
using Entries = std::vector<Entry>;

// This host's copy of the job's key-value store.
class Store {
 public:
  static constexpr size_t kMaxName = 64;
  static constexpr size_t kMaxKey = 64;
  // The longest put still fits on one PMI line, so a client that obeys get_maxes is never refused.
  static constexpr size_t kMaxValue = 864;
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  const std::string* find(const std::string& key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : &found->second;
  }

  // A local rank's put, which the next barrier shares. False if the store is full.
  bool put(Entry entry) {
    if (held_bytes_ + unshared_bytes_ + 2 * cost(entry) > kMaxBytes) return false;
    set(entry);
    unshared_bytes_ += cost(entry);
    unshared_.push_back(std::move(entry));
    return true;
  }

  Entries take_unshared() {
    unshared_bytes_ = 0;
    return std::exchange(unshared_, {});
  }

  // Every host sets a barrier's entries in the same order, so all agree on a key that was put twice.
  void set(const Entry& entry) {
    const auto [place, added] = values_.try_emplace(entry.key);
    held_bytes_ += added ? cost(entry) : entry.value.size() - place->second.size();
    place->second = entry.value;
  }

 private:
  static size_t cost(const Entry& entry) { return sizeof entry + entry.key.size() + entry.value.size(); }

  std::unordered_map<std::string, std::string> values_;
  Entries unshared_;
  size_t held_bytes_ = 0;
  size_t unshared_bytes_ = 0;
};

}  // namespace redat::datrun
