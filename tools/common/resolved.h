#pragma once

#include <netdb.h>

#include <memory>
#include <string>
#include <vector>

namespace redat::tools {

// A host's addresses for stream sockets, the preferred one first.
class Resolved {
 public:
  explicit Resolved(const std::string& host, const std::string& port = "0", int family = AF_UNSPEC,
                    int flags = 0) {
    addrinfo hints{};
    hints.ai_flags = flags;
    hints.ai_family = family;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    code_ = getaddrinfo(host.c_str(), port.c_str(), &hints, &first);
    list_.reset(first);
    for (const addrinfo* one = first; one != nullptr; one = one->ai_next) addresses_.push_back(*one);
  }

  // If true, there is at least one address.
  explicit operator bool() const { return code_ == 0; }
  std::string problem() const { return gai_strerror(code_); }
  auto begin() const { return addresses_.begin(); }
  auto end() const { return addresses_.end(); }
  const addrinfo& front() const { return addresses_.front(); }

 private:
  int code_;
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> list_{nullptr, freeaddrinfo};
  std::vector<addrinfo> addresses_;  // they point into the list
};

}  // namespace redat::tools
