#pragma once

namespace redat::ia {

// A shared library that only some adapters need. It is never unloaded.
class Library {
 public:
  // `purpose` reads as "<purpose> needs <name>". Both throw, naming what is missing.
  Library(const char* name, const char* purpose, int more_flags = 0);
  template <typename Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  void* require(const char* symbol) const;

  const char* name_;
  const char* purpose_;
  void* handle_;
};

}  // namespace redat::ia
