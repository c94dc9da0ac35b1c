#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string_view>

namespace redat::ia {

// The address of an abstract Unix socket. It belongs to the network namespace, and leaves no file.
class AbstractName {
 public:
  explicit AbstractName(std::string_view name) {
    name_.sun_family = AF_UNIX;
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                   name.copy(&name_.sun_path[1], sizeof name_.sun_path - 1));
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un name_{};
  socklen_t size_;
};

}  // namespace redat::ia
