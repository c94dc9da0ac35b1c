#pragma once

#include <optional>
#include <string>

namespace redat::ia {

// A shared library that only some adapters need. It is never unloaded.
class Library {
 public:
  // `purpose` reads as "<purpose> needs <name>". Whatever is missing throws, and is named.
  Library(const char* name, const char* purpose);
  // For a library that has stand-ins: nothing, and the loader's words in `problem`, if it does not load.
  static std::optional<Library> try_load(const char* name, const char* purpose, int more_flags,
                                         std::string& problem);

  template <typename Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }
  // As the loader would bind it: that version, unless the program or a preloaded library has its own.
  template <typename Function>
  void bind(const char* symbol, const char* version, Function*& function) const {
    function = reinterpret_cast<Function*>(require(symbol, version));
  }
  bool has(const char* symbol, const char* version = nullptr) const;

 private:
  Library(const char* name, const char* purpose, int more_flags);

  void* require(const char* symbol) const;
  void* require(const char* symbol, const char* version) const;
  [[noreturn]] void fail_lacking(const std::string& symbol) const;

  const char* name_;
  const char* purpose_;
  void* handle_;
};

}  // namespace redat::ia
