// The providers that have registered a table, and how long each stays initialised.
#pragma once

#include <dat2/dat_registry.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "dat/catalog.h"
#include "dat/library.h"

namespace redat::dat {

// One use of an adapter. The first initialises its provider and the last finalises it, so destroy one with no
// registry lock held.
class Lease {
 public:
  // Keeps the lease, or throws Failure.
  using Step = std::function<void(std::unique_ptr<Lease>& lease)>;

  // Runs the step on each source of the request in turn, until it succeeds on one. Throws Failure.
  static void open(const Request& request, const Step& step);

  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  const DAT_PROVIDER& table() const { return *table_; }
  // What to call the adapter when opening it. Other vendors' providers may write to it.
  char* name() { return is_redat_ ? const_cast<char*>(table_->device_name) : name_.data(); }
  bool is_redat() const { return is_redat_; }

  // Why the call into the provider that has just returned this code failed.
  std::string explain(DAT_RETURN code) const;

 private:
  explicit Lease(Key key) : key_(std::move(key)), name_(key_.name) {}

  static std::unique_ptr<Lease> from(const Source& source);
  bool join(DAT_PROVIDER_FINI_FUNC fini);

  Key key_;
  std::string name_;
  Library library_;
  bool is_redat_ = false;
  const DAT_PROVIDER* table_ = nullptr;
};

// Adapters that the program registered itself, without the registry loading anything.
std::vector<Key> self_registered_adapters(std::uint32_t major);

DAT_PROVIDER_INFO to_info(const Key& key);

}  // namespace redat::dat
