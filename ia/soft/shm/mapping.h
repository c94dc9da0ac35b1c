#pragma once

#include "ia/os/fd.h"
#include "ia/soft/shm/layout.h"

namespace redat::ia::shm {

// A mapping of one connection's Layout. It is an anonymous file, so nothing is left when both sides have
// gone.
class Mapping {
 public:
  // Its size is sealed, so that the peer cannot make an access fault.
  static Fd create_file();

  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { unmap(); }

  // Replaces any earlier mapping. `foreign`: the file came from the peer, and is checked first.
  void map(const Fd& file, bool foreign);
  void unmap() noexcept;

  Layout* operator->() const { return layout_; }
  explicit operator bool() const { return layout_ != nullptr; }

 private:
  Layout* layout_ = nullptr;
};

}  // namespace redat::ia::shm
