// An adapter's options: the words of a dat.conf line's last field, and the variables that override them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace redat::conf {

struct PortRange {
  std::uint16_t low = 1024;
  std::uint16_t high = 65535;

  unsigned size() const { return high - low + 1U; }
};

// How a verbs adapter sets its connections up.
enum class Manager : std::uint8_t { rdma, socket, socket_1_2, datagram };

struct Options {
  std::string transport;
  Manager manager = Manager::rdma;
  std::string rdma;  // the device of transport=auto, as NAME or NAME:PORT, or kNoDevice; empty for the best
  std::string key_file;
  // redat chose the adapter, and nothing has said which key: on a network it takes the user's. No word sets
  // it.
  bool key_by_default = false;
  std::optional<bool> multipath;
  std::optional<PortRange> ports;
  std::uint16_t port_offset = 0;

  // Both throw std::invalid_argument, which says what was expected.
  static Options parse(std::string_view field);
  void set(std::string_view key, std::string_view value);
};

// As the value of REDAT_KEY_FILE: the user wants no key, whatever dat.conf says.
inline constexpr std::string_view kNoKey = "none";
inline constexpr std::string_view kNoDevice = "off";

struct Override {
  const char* variable;
  std::string_view key;
};

inline constexpr std::array<Override, 5> kOverrides{{{"REDAT_KEY_FILE", "key_file"},
                                                     {"REDAT_RDMA", "rdma"},
                                                     {"REDAT_MULTIPATH", "multipath"},
                                                     {"REDAT_PORTS", "ports"},
                                                     {"REDAT_PORT_OFFSET", "port_offset"}}};

// The parts of a name such as redat-soft-10.1.0.0/16, redat-tcp-10.1.0.7 or redat-soft-eth0. Such an adapter
// opens though it is not listed: its interface may have no carrier, or go by another name there.
struct AddressedName {
  std::string transport;
  std::string device;

  static std::optional<AddressedName> parse(std::string_view name);
};

}  // namespace redat::conf
