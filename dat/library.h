// One reference to a provider's shared library.
#pragma once

#include <memory>
#include <string>
#include <utility>

namespace redat::dat {

inline constexpr const char* kOwnProvider = "libredat.so.2";

// Load and destroy these with no registry lock held: a library's constructor, which runs under the loader's
// lock, may call the registry.
class Library {
 public:
  Library() = default;

  // Both throw Failure. A bare name for redat's provider is looked for beside the registry first.
  static Library load_redat(const std::string& name);
  static Library load_foreign(const std::string& name);

  // Null if the library has no such function.
  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(symbol(name));
  }

  // Why this thread's last call into it failed. Empty unless it is redat's provider.
  std::string provider_reason() const;

 private:
  explicit Library(std::shared_ptr<void> handle) : handle_(std::move(handle)) {}
  void* symbol(const char* name) const;

  std::shared_ptr<void> handle_;
};

// Whether `ulimit -v` is set, which is then the likely cause of a lack of memory.
bool has_address_limit();

}  // namespace redat::dat
