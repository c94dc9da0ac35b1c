// Where a test's two sides live: an adapter each, perhaps in network namespaces of their own.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace redat::test {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();
  int get() const { return fd_; }

 private:
  int fd_;
};

struct Place {
  std::string adapter;
  int network = -1;  // A namespace's descriptor, or -1 for the caller's own.

  bool is_verbs() const;
};

// Moves the calling thread into a network namespace for a while. Opening, listening, connecting and making a
// datagram endpoint need one, as they create sockets on the calling thread.
class Visit {
 public:
  explicit Visit(int network);
  explicit Visit(const Place& place) : Visit(place.network) {}
  ~Visit();

 private:
  Descriptor home_;
};

// Named by an adapter, which both sides open, or by "redat-tcp+veth" or "redat-soft+veth": that adapter on
// the two ends of a veth pair between new namespaces. These have no names, so they vanish with the process.
// "verbs" is the adapter on the interface that scripts/rxe-guest has chosen.
class Target {
 public:
  explicit Target(const std::string& name);

  static bool needs_namespaces(const std::string& name);
  bool is_verbs() const { return near.is_verbs(); }
  // Drops every packet between the namespaces, telling neither side.
  void cut_link() const;
  void mend_link() const;

  Place near;
  Place far;

 private:
  Descriptor near_network_;
  Descriptor far_network_;
};

bool can_make_namespaces();
// Where the targets allow it and the kernel permits, gives the process a loopback of its own, so that no
// other program takes its qualifiers. Call it before any thread starts.
void prepare_for(const std::vector<std::string>& target_names);

// Sets an environment variable for a while. The provider reads its settings when an adapter is opened.
class Setting {
 public:
  Setting(const char* name, const std::string& value);
  Setting(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace redat::test
