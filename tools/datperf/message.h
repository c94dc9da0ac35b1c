#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace redat::datperf {

// What the two sides tell each other outside the timed loops. On the wire it is one line of JSON.
struct Message {
  std::string kind;
  std::map<std::string, uint64_t> numbers{};
  std::string text{};

  // Throws if the peer left the number out.
  uint64_t at(const std::string& name) const;

  std::string encode() const;
  // Throws on anything but a message of this protocol version.
  static Message decode(std::string_view line);
};

}  // namespace redat::datperf
