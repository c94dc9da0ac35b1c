// InfiniBand addresses, to and from text.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

namespace redat::fabric {

using Lid = uint16_t;
using Gid = std::array<uint8_t, 16>;
using Destination = std::variant<Lid, Gid>;

// A partition key is a 15-bit partition number and a bit for full membership.
constexpr uint16_t kFullMember = 0x8000;
constexpr uint16_t kDefaultPartition = 0x7fff;
constexpr uint16_t partition_of(uint16_t pkey) { return pkey & 0x7fff; }

// Both throw std::invalid_argument. Its message does not quote the input, so it is safe to print.
Destination parse_destination(std::string_view text);
uint16_t parse_pkey(std::string_view text);

std::string hex(uint64_t value, int digits);
std::string gid_text(const Gid& gid);
std::string destination_text(const Destination& destination);

}  // namespace redat::fabric
