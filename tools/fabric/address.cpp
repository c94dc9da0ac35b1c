#include "tools/fabric/address.h"

#include <arpa/inet.h>

#include <cinttypes>
#include <cstdio>
#include <optional>
#include <stdexcept>

#include "tools/common/number.h"

namespace redat::fabric {
namespace {

using tools::to_number;

constexpr uint64_t kLastUnicastLid = 0xbfff;

std::optional<uint64_t> parse_number(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) return to_number<uint64_t>(text.substr(2), 16);
  return to_number<uint64_t>(text);
}

// An IPoIB link address, as `ip neighbour` prints it: four bytes of flags and queue pair, then the GID.
std::optional<Gid> parse_link_address(std::string_view text) {
  constexpr size_t kBytes = 20;
  constexpr size_t kGidStart = 4;
  if (text.size() != kBytes * 3 - 1) return std::nullopt;
  Gid gid{};
  for (size_t i = 0; i < kBytes; ++i) {
    const auto byte = to_number<uint8_t>(text.substr(i * 3, 2), 16);
    if (!byte || (i > 0 && text[i * 3 - 1] != ':')) return std::nullopt;
    if (i >= kGidStart) gid[i - kGidStart] = *byte;
  }
  return gid;
}

bool parse_inet(int family, std::string_view text, Gid& out) {
  return text.find('\0') == std::string_view::npos &&
         inet_pton(family, std::string(text).c_str(), out.data()) == 1;
}

}  // namespace

Destination parse_destination(std::string_view text) {
  if (const auto lid = parse_number(text)) {
    if (*lid == 0 || *lid > kLastUnicastLid) {
      throw std::invalid_argument("a destination LID is from 1 to 49151 (0xbfff)");
    }
    return static_cast<Lid>(*lid);
  }
  Gid gid{};
  if (const auto from_link = parse_link_address(text)) {
    gid = *from_link;
  } else if (parse_inet(AF_INET, text, gid)) {
    throw std::invalid_argument(
        "the subnet does not know IP addresses: give the peer's LID or GID, from `datctl fabric ports` "
        "there, or its link address, from `ip neighbour` here");
  } else if (!parse_inet(AF_INET6, text, gid)) {
    throw std::invalid_argument("the destination is a LID (12 or 0xc) or a GID (fe80::2:c903:0:1491)");
  }
  if (gid[0] == 0xff || gid == Gid{}) throw std::invalid_argument("a destination GID must be unicast");
  return gid;
}

uint16_t parse_pkey(std::string_view text) {
  const auto pkey = parse_number(text);
  if (!pkey || *pkey > UINT16_MAX || partition_of(static_cast<uint16_t>(*pkey)) == 0) {
    throw std::invalid_argument("a partition key is from 0x0001 to 0x7fff, or from 0x8001 to 0xffff");
  }
  return static_cast<uint16_t>(*pkey);
}

std::string hex(uint64_t value, int digits) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "0x%0*" PRIx64, digits, value);
  return text.data();
}

std::string gid_text(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
  return text.data();
}

std::string destination_text(const Destination& destination) {
  if (const Lid* lid = std::get_if<Lid>(&destination)) return "LID " + std::to_string(*lid);
  return "GID " + gid_text(std::get<Gid>(destination));
}

}  // namespace redat::fabric
