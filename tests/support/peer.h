// A peer in another process: this program, run again to execute one function.
#pragma once

#include <sys/types.h>

#include <type_traits>

#include "tests/support/side.h"

namespace redat::test {

// A private line between a test and its peer, outside the library under test.
class Channel {
 public:
  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  template <typename T>
  void put(const T& value) const {
    static_assert(std::is_trivially_copyable_v<T>);
    put_bytes(&value, sizeof value);
  }
  template <typename T>
  T get(Where where = {}) const {
    T value;
    get_bytes(&value, sizeof value, where);
    return value;
  }
  void signal() const { put('.'); }
  void await(Where where = {}) const { get<char>(where); }
  bool has_input(std::chrono::milliseconds within = 0ms) const;

  // The two halves of connecting an endpoint in each process. Both return once both are established.
  void accept(const Side& side, const Endpoint& endpoint, Where where = {}) const;
  void connect(const Endpoint& endpoint, Where where = {}) const;

 protected:
  Descriptor socket_;

 private:
  void put_bytes(const void* data, size_t size) const;
  void get_bytes(void* data, size_t size, Where where) const;
};

// What the peer's function is given.
struct Parent : Channel {
  Place place;

  // By exec, the process starts its function anew, with the same channel.
  [[noreturn]] void start_again() const;
  char** arguments = nullptr;
};

class Peer : public Channel {
 public:
  // The peer dies with the thread that started it. Its function reports a failure by exception.
  Peer(const Place& place, void (*body)(Parent&));
  Peer(const Peer&) = delete;
  ~Peer();

  // Each returns once the process is in that state.
  void stop() const;
  void resume() const;
  void kill();
  // Waits for the exit, which must have status 0.
  void finish(Where where = {});
  pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = -1;
};

// main() calls this first. In a peer it runs the function and exits.
void run_if_peer(int argc, char** argv);

}  // namespace redat::test
