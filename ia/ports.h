#pragma once

#include "conf/options.h"

namespace redat::ia {

// The real ports behind an adapter's qualifiers.
struct Ports {
  std::optional<conf::PortRange> range;  // of those that the library chooses
  std::uint16_t offset = 0;
  bool low_bits = false;   // a large qualifier is cut to 16 bits
  bool scattered = false;  // each process starts its search for a free port elsewhere

  // A qualifier's port. Both ways of mapping a large qualifier are the stock library's.
  std::uint16_t port_of(std::uint64_t qualifier) const {
    return static_cast<std::uint16_t>(qualifier <= 65535 || low_bits ? qualifier : 33534 + qualifier % 32001);
  }

  // Adds `offset`, wrapping from 65535 to 1024. Port 0, which leaves the choice to the kernel, stays 0.
  std::uint16_t shifted(std::uint16_t port) const {
    const unsigned sum = port == 0 ? 0U : port + offset;
    return static_cast<std::uint16_t>(sum > kAll.high ? sum - kAll.size() : sum);
  }
  std::uint16_t unshifted(std::uint16_t port) const {
    return static_cast<std::uint16_t>(port < kAll.low + offset ? port + kAll.size() - offset : port - offset);
  }

  unsigned choices() const { return range.value_or(kAll).size(); }
  // A real port. Counting up visits every choice in turn.
  std::uint16_t choice(std::uint64_t count) const {
    return static_cast<std::uint16_t>(range.value_or(kAll).low + count % choices());
  }
  std::string none_free() const {
    return "every port from " + std::to_string(choice(0)) + " to " + std::to_string(choice(choices() - 1)) +
           " is in use" + (range ? " (see REDAT_PORTS)" : "");
  }

 private:
  static constexpr conf::PortRange kAll{};
};

}  // namespace redat::ia
