// A call over a TCP socket of its own. The socket stays open for as long as the connection, so its end also
// tells of the peer's death.
#pragma once

#include "ia/os/fd.h"
#include "ia/verbs/socket_cm/dialects.h"
#include "ia/verbs/stock/call.h"

namespace redat::ia::verbs::stock {

// The TCP address behind one whose port is a qualifier. Throws if that would be port 0.
Address socket_address(const Dialect& dialect, const Address& address);
Fd open_socket(int family);

// Adds what has come to `buffer`. Returns 0 or an errno value, and EPIPE at the end of the stream.
int receive_into(Buffer& buffer, const Fd& socket, std::size_t most = Buffer::kCapacity);

class SocketCall final : public Call {
 public:
  // Makes a request.
  SocketCall(Reactor& reactor, const Dialect& dialect, CallOwner& owner, const Address& own,
             const Address& peer, const Offer& offer, Bytes private_data);
  // For a request that has arrived.
  SocketCall(Reactor& reactor, const Dialect& dialect, Fd socket, const Address& own, const Address& peer,
             const Said& request);
  ~SocketCall() override;

  const char* unreached() const override;
  void confirm() noexcept override;
  void accept(CallOwner& owner, const Offer& own, Bytes private_data) override;
  void reject(Bytes private_data) override;
  void on_early_data() noexcept override;

 private:
  enum class State : std::uint8_t { connecting, requesting, offered, accepting, connected, ended };

  void dial();
  std::optional<Ending> send_request();
  void watch(std::uint32_t events);
  void on_socket();
  void hear_reply();
  void on_cut_off(int error);
  void hear_ready();
  int send(Bytes bytes) const noexcept;
  void answer(Step step, const Offer& offer, Bytes private_data) const noexcept;
  void end(const Ending& ending);

  const Dialect& dialect_;
  CallOwner* owner_ = nullptr;
  State state_;
  bool heard_data_ = false;
  Said request_;
  std::vector<std::byte> request_data_;
  Buffer heard_;
  Fd socket_;
  Watch watch_;
  Timer timer_;
};

}  // namespace redat::ia::verbs::stock
