// A DAT program that does what each line of its input says, and answers each with one line.
#include <iostream>
#include <sstream>
#include <vector>

#include "tools/common/dat_objects.h"

namespace {

using namespace redat::tools;

class Puppet {
 public:
  explicit Puppet(const std::string& adapter) : adapter_(adapter) {}

  void set_peer(const std::string& address) { peer_ = Address::parse(address).value_or(adapter_.address()); }

  // `second` is a connect's timeout in milliseconds, or a write's key.
  std::string perform(const std::string& command, uint64_t number, uint64_t second) {
    if (command == "grant") {
      const DAT_RMR_TRIPLET granted = region_.remote(0, memory_.size());
      return std::to_string(granted.virtual_address) + ' ' + std::to_string(granted.rmr_context);
    }
    if (command == "listen") return std::to_string(listener_.emplace(adapter_, requests_).qualifier());
    if (command == "event") return describe(next(connections_).event_number);
    if (command == "completion")
      return describe(next(transfers_).event_data.dto_completion_event_data.status);
    DAT_LMR_TRIPLET buffer = region_.local(0, std::min<size_t>(number, memory_.size()));
    if (command == "unlisten") {
      listener_.reset();
    } else if (command == "connect") {
      add_endpoint().connect(peer_, number, std::chrono::milliseconds(second), "secret words");
    } else if (command == "accept") {
      add_endpoint().accept(next_request());
    } else if (command == "reject") {
      check(dat_cr_reject(next_request(), 0, nullptr), "dat_cr_reject");
    } else if (command == "disconnect") {
      endpoints_.back().disconnect();
    } else if (command == "receive") {
      endpoints_.back().post_recv(buffer, 0);
    } else if (command == "send") {
      endpoints_.back().post_send(buffer, 0);
    } else if (command == "write") {
      buffer = region_.local(0, memory_.size());
      endpoints_.back().post_write(buffer,
                                   {number, buffer.segment_length, static_cast<DAT_RMR_CONTEXT>(second)}, 0);
    } else if (command == "endpoints") {
      for (uint64_t i = 0; i < number; ++i) add_endpoint();
    } else {
      throw std::runtime_error("unknown command " + command);
    }
    return "ok";
  }

 private:
  static DAT_EVENT next(const Evd& evd) {
    DAT_EVENT event{};
    // A wait ends early when the process is stopped and continued.
    for (int round = 0; round < 60; ++round) {
      if (evd.wait(event, std::chrono::seconds(1))) return event;
    }
    throw std::runtime_error("no event came");
  }
  DAT_CR_HANDLE next_request() const { return next(requests_).event_data.cr_arrival_event_data.cr_handle; }
  Endpoint& add_endpoint() {
    return endpoints_.emplace_back(adapter_, transfers_, transfers_, connections_, Endpoint::Shape{4, 4, 1});
  }

  std::vector<char> memory_ = std::vector<char>(4096);
  Adapter adapter_;
  Address peer_ = adapter_.address();
  Region region_{adapter_, memory_.data(), memory_.size()};
  Evd transfers_{adapter_, 64, DAT_EVD_DTO_FLAG};
  Evd connections_{adapter_, 64, DAT_EVD_CONNECTION_FLAG};
  Evd requests_{adapter_, 8, DAT_EVD_CR_FLAG};
  std::optional<Listener> listener_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    Puppet puppet(argc == 2 ? argv[1] : "");
    std::cout << "ready" << std::endl;
    for (std::string line; std::getline(std::cin, line);) {
      std::string command;
      uint64_t number = 0;
      uint64_t second = 60'000;
      std::istringstream(line) >> command >> number >> second;
      if (command == "peer") puppet.set_peer(line.substr(command.size() + 1));
      std::cout << (command == "peer" ? "ok" : puppet.perform(command, number, second)) << std::endl;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cout << error.what() << std::endl;
    return 1;
  }
}
