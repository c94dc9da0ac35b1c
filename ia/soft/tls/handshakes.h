// Runs an adapter's TLS handshakes on a thread of their own, which holds none of the adapter's locks. Their
// sockets and deadlines stay with the engine.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "ia/os/thread.h"
#include "ia/progress/reactor.h"
#include "ia/soft/tls/key_ring.h"
#include "ia/soft/tls/session.h"

namespace redat::ia::tls {

// What goes to the thread and back.
struct HandshakeStep {
  std::vector<std::byte> input;
  std::vector<std::byte> output;
  Session::State state = Session::State::needs_input;
  const char* problem = "";
  Secrets secrets{};
};

// Everything here is called under the main shard's lock, unless it says otherwise.
class Handshakes {
  struct Job;
  using Jobs = std::list<Job>;

 public:
  // One handshake, which may be given up at any time.
  class Ticket {
   public:
    // The handler is called after each step, and may destroy the Ticket.
    Ticket(Handshakes& handshakes, Role role, std::function<void()> on_stepped);
    Ticket(const Ticket&) = delete;
    ~Ticket();

    // Null while the thread has it.
    HandshakeStep* step();
    void submit();

   private:
    Handshakes& handshakes_;
    Jobs::iterator job_;
  };

  // Throws if the key file or OpenSSL cannot be used.
  Handshakes(Reactor& reactor, const std::string& key_file);
  ~Handshakes() { stop(); }

  // With no lock held, once no Ticket is left.
  void stop() noexcept;

 private:
  struct Job {
    Role role;
    std::function<void()> on_stepped;
    Jobs* list = nullptr;    // under the mutex
    bool abandoned = false;  // under the mutex too
    bool away = false;       // it is with the thread; under the main shard's lock
    bool begun = false;
    Clock::time_point made = Clock::now();
    HandshakeStep step{};
    std::unique_ptr<Session> session{};  // used only by the thread
  };

  static void move(Jobs::iterator job, Jobs& to, Jobs::iterator before);
  // Returns whether there was any job. A failed open joins the thread under locks that a fork may wait for.
  bool run();
  void work_on(Job& job) noexcept;
  static void end_session(Job& job) noexcept;
  bool report();

  KeyRing keys_;      // used only by the thread
  std::mutex mutex_;  // guards the lists, the flag and stopping_
  std::condition_variable wanted_;
  Jobs resting_, queued_, running_, stepped_;
  EventFd has_stepped_;
  bool stopping_ = false;
  Watch watch_;
  std::optional<Thread> thread_;
};

}  // namespace redat::ia::tls
