// One query and its reply, over libibumad. Everything that redat sends to a subnet goes through here.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/fabric/local_port.h"

namespace redat::fabric {

struct Patience {
  std::chrono::milliseconds timeout{1000};  // For the first attempt; it doubles with each further one.
  int attempts = 3;

  // Patience with which two queries can go unanswered and a diagnosis still be ready in the given time.
  static Patience within(std::chrono::duration<double> time);
};

enum class Service { administration, performance, node_agent };

// There is no Set, so no caller can change the subnet.
enum class Method : uint8_t { get = 0x01, get_table = 0x12 };

struct Request {
  Service service = Service::administration;
  Method method = Method::get;
  uint16_t attribute = 0;
  uint64_t component_mask = 0;  // Administration only: the fields of `data` that a record must match.
  std::array<uint8_t, 128> data{};
  Lid lid = 0;
  uint8_t sl = 0;
  uint16_t pkey = kDefaultPartition;
};

// A response whose header matches its request.
struct Reply {
  std::string source;  // "the SA at LID 1"
  Service service{};
  uint16_t status = 0;
  std::vector<uint8_t> mad;  // After the kernel's reassembly: one header, then all the data.

  // What follows the class's header. Throws if the status is an error, or if there are too few bytes.
  std::span<uint8_t> data(size_t at_least);
};

// Not thread-safe. Each channel has its own descriptor and agents, so several may work at once.
class Channel {
 public:
  Channel(const LocalPort& port, Patience patience);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  const LocalPort& port() const { return port_; }

  // Asks again while the other side is silent or busy, and follows redirection. Throws Error.
  Reply ask(const Request& request);

 private:
  struct Route;
  using Clock = std::chrono::steady_clock;

  int agent(Service service);
  void send(const Request& request, const Route& route, uint32_t id, std::chrono::milliseconds timeout);
  std::optional<std::vector<uint8_t>> receive(uint32_t id, Clock::time_point deadline);

  LocalPort port_;
  Patience patience_;
  int descriptor_;
  std::array<int, 3> agents_{-1, -1, -1};  // By Service, registered at first use.
};

}  // namespace redat::fabric
