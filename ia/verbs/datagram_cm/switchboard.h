// The datagram manager's protocol: all the calls of one adapter, over datagrams that may be lost, doubled or
// reordered. It does no I/O and reads no clock of its own.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>

#include "ia/verbs/stock/call.h"

namespace redat::ia::verbs::stock {

class Switchboard {
 public:
  struct Timing {
    // The first waits. Each later one doubles the time since the first send.
    std::chrono::milliseconds for_reply{800};
    std::chrono::milliseconds for_ready{800};
    int sends = 10;
    std::chrono::milliseconds for_disconnect{200};
    int disconnect_repeats = 1;
    std::chrono::milliseconds memory{60'000};  // of a call that has ended
  };

  class Network {
   public:
    virtual Record own_manager() const = 0;
    // Returns 0, or the errno value for which there is no path.
    virtual int send(const Record& manager, Bytes datagram) noexcept = 0;
    virtual Clock::time_point now() const = 0;
    // on_time() is due then, or earlier than was last said.
    virtual void wake_at(Clock::time_point when) noexcept = 0;

   protected:
    ~Network() = default;
  };

  using Raise = std::function<void(std::unique_ptr<Call> call, const Offer& theirs, Bytes private_data)>;

  // Its ids start from `seed`, which should be random. It outlives its calls and its listeners.
  Switchboard(Network& network, const Timing& timing, std::uint32_t seed);
  ~Switchboard();

  // Throws if the port is 0 or taken.
  std::unique_ptr<Listener> listen(std::uint16_t port, const Raise& raise);
  std::unique_ptr<Call> dial(CallOwner& owner, const Address& remote, const Offer& own, Bytes private_data);

  void receive(Bytes datagram);
  void on_time();
  // False while a disconnect awaits its answer.
  bool flushed() const { return disconnecting_ == 0; }
  std::size_t calls_remembered() const { return exchanges_.size(); }

 private:
  struct Exchange;
  class Handle;
  enum class State : std::uint8_t;

  // The peer's LID or else its GID, its manager, its port and our port; and the id of a request that it made.
  using Key = std::tuple<std::uint16_t, Gid, std::uint32_t, std::uint16_t, std::uint16_t, std::uint32_t>;
  static Key key_of(const Record& manager, std::uint16_t its_port, std::uint16_t own_port,
                    std::uint32_t request_id);

  std::uint32_t next_id();
  Exchange& add(std::uint32_t id, const Key& key, const Record& peer, State state);
  void forget(Exchange& exchange) noexcept;
  Exchange* find(const Header& header);
  void on_request(const Header& header, Bytes private_data);
  void on_answer(Exchange& exchange, const Header& header, Bytes private_data);
  void on_disconnect(Exchange& exchange, const Header& header);
  void on_due(Exchange& exchange);
  void hang_up(Exchange& exchange) noexcept;

  Header answer_to(const Header& header) const;
  void refuse(const Header& header) noexcept;
  int say(Exchange& exchange, Step step) noexcept;
  void start_repeating(Exchange& exchange, State state) noexcept;
  void repeat(Exchange& exchange) noexcept;
  void enter(Exchange& exchange, State state) noexcept;
  void end(Exchange& exchange, const Ending& ending);
  void set_due(Exchange& exchange, Clock::time_point when) noexcept;

  Network& network_;
  Timing timing_;
  std::uint32_t last_id_;
  std::size_t disconnecting_ = 0;
  std::map<std::uint16_t, Raise> listeners_;
  std::unordered_map<std::uint32_t, std::unique_ptr<Exchange>> exchanges_;  // by our id
  std::map<Key, Exchange*> by_key_;                                         // for messages that lack our id
  std::multimap<Clock::time_point, Exchange*> due_;  // has every exchange, so that a change allocates nothing
};

}  // namespace redat::ia::verbs::stock
