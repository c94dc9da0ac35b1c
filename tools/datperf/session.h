#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "tools/common/dat_objects.h"
#include "tools/common/stopwatch.h"
#include "tools/datperf/control.h"
#include "tools/datperf/plan.h"
#include "tools/datperf/timing.h"

namespace redat::datperf {

enum class Side : uint8_t { client, server };

// A DAT connection or transfer failed. That is often only the effect of what happened to the peer.
class LinkError : public std::runtime_error {
 public:
  // If the peer died or gave up, that is the cause, and word of it comes within this time.
  static constexpr std::chrono::seconds kPeerLag{1};

  using std::runtime_error::runtime_error;
};

// For a completion whose status is not success.
[[noreturn]] void throw_transfer_error(const DAT_EVENT& event);

// One side of one client's run. Both sides call the same methods in the same order.
class Session {
 public:
  Session(Side side, Control& control, const tools::Adapter& adapter, const Plan& plan,
          std::span<const unsigned> cpus);

  bool is_client() const { return side_ == Side::client; }
  Control& control() const { return control_; }
  const tools::Adapter& adapter() const { return adapter_; }
  const Plan& plan() const { return plan_; }
  std::span<const unsigned> cpus() const { return cpus_; }
  // A random number that both sides know.
  uint64_t token() const { return token_; }

  // Swaps messages of one kind. The server leaves first, so it is ready when the client starts its clock.
  Message meet(const Message& own) const;

  // An endpoint whose transfers all complete on `evd`.
  tools::Endpoint make_endpoint(const tools::Evd& evd, tools::Endpoint::Shape shape) const;
  // Connects each side's endpoint(i) to the other's, for every i below `count`, asking for each once.
  // The client adds to `times` how long each took, the call to `endpoint` included.
  void establish(size_t count, const std::function<const tools::Endpoint&(size_t)>& endpoint,
                 Histogram* times = nullptr) const;
  void establish(std::span<const tools::Endpoint> endpoints) const;
  void disconnect(std::span<const tools::Endpoint> endpoints) const;

  // Waits for an event. Throws if the run fails or nothing comes within the timeout.
  void next(const tools::Evd& evd, DAT_EVENT& event, bool block) const;
  // For the client.
  const std::string& server_host() const { return server_host_; }

 private:
  void connect_all(size_t count, const std::function<const tools::Endpoint&(size_t)>& endpoint,
                   Histogram* times) const;
  void accept_all(size_t count, const std::function<const tools::Endpoint&(size_t)>& endpoint) const;
  DAT_EVENT next_connection_event() const;

  const Side side_;
  Control& control_;
  const tools::Adapter& adapter_;
  const Plan plan_;
  const std::span<const unsigned> cpus_;
  tools::Evd connections_;
  std::optional<tools::Listener> listener_;
  tools::Address server_address_;
  std::string server_host_;
  std::string server_adapter_;  // quoted
  DAT_CONN_QUAL qualifier_ = 0;
  uint64_t token_ = 0;
};

// Bounds one wait. A wait that ends soon costs a counter and never reads the clock.
class Patience {
 public:
  explicit Patience(const Session& session) : session_(session) {}

  // After a call that found nothing.
  void polled() { spend(64); }
  // After a look at memory that found nothing.
  void looked() { spend(1); }
  // Throws if the run has failed or the wait has outlasted the timeout.
  void check();

 private:
  static constexpr int kBudget = 16384;

  void spend(int cost) {
    budget_ -= cost;
    if (budget_ <= 0) [[unlikely]]
      check();
  }

  const Session& session_;
  int budget_ = kBudget;
  std::optional<tools::Stopwatch> waited_;
};

inline void Session::next(const tools::Evd& evd, DAT_EVENT& event, bool block) const {
  Patience patience(*this);
  if (block) {
    while (!evd.wait(event, std::chrono::milliseconds(200))) patience.check();
  } else {
    while (!evd.dequeue(event)) patience.polled();
  }
}

}  // namespace redat::datperf
