#pragma once

#include <string>

namespace redat::ia {

// A shared library that only some adapters need. It is never unloaded.
class Library {
 public:
  // `purpose` reads as "<purpose> needs <name>". All but has() throw, naming what is missing.
  Library(const char* name, const char* purpose, int more_flags = 0);
  template <typename Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }
  // As the loader would bind it: that version, unless the program or a preloaded library has its own.
  template <typename Function>
  void bind(const char* symbol, const char* version, Function*& function) const {
    function = reinterpret_cast<Function*>(require(symbol, version));
  }
  bool has(const char* symbol, const char* version) const;

 private:
  void* require(const char* symbol) const;
  void* require(const char* symbol, const char* version) const;
  [[noreturn]] void fail_lacking(const std::string& symbol) const;

  const char* name_;
  const char* purpose_;
  void* handle_;
};

}  // namespace redat::ia
