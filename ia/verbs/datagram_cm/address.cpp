#include "ia/verbs/datagram_cm/address.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "ia/os/error.h"

namespace redat::ia::verbs::stock {
namespace {

// Programs pass on either the first 16 bytes of a record or all but its GID, and refuse LID 0. That suits
// InfiniBand. A RoCE port has no LID, and its first GID is made from its Ethernet address: fe80::, three
// bytes, ff:fe, three bytes. So there the record is folded. The first three bytes take the place of the LID
// and of the queue pair's unused top. The other three stand both at the front of the GID and after it.
using Bytes28 = std::array<std::uint8_t, sizeof(Record)>;
constexpr std::size_t kUpperAt = 2, kLowerAt = 8, kMarkAt = 11, kLowerAgainAt = 24, kHalf = 3;
constexpr std::size_t kUpperInGid = 8, kLowerInGid = 13;
constexpr std::uint8_t kGroupBit = 1;  // no port's address has it, so it keeps the LID from being 0
constexpr std::uint8_t kMark = 0xff;

Gid gid_from(const std::uint8_t* upper, const std::uint8_t* lower) {
  Gid gid{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xfe};
  std::copy_n(upper, kHalf, &gid[kUpperInGid]);
  std::copy_n(lower, kHalf, &gid[kLowerInGid]);
  gid[kUpperInGid] &= static_cast<std::uint8_t>(~kGroupBit);
  return gid;
}

Record folded(Record record) {
  const Gid gid = record.gid;
  if (record.lid != 0 || gid != gid_from(&gid[kUpperInGid], &gid[kLowerInGid])) return record;
  record.gid = {};
  auto bytes = std::bit_cast<Bytes28>(record);
  std::copy_n(&gid[kUpperInGid], kHalf, &bytes[kUpperAt]);
  std::copy_n(&gid[kLowerInGid], kHalf, &bytes[kLowerAt]);
  std::copy_n(&gid[kLowerInGid], kHalf, &bytes[kLowerAgainAt]);
  bytes[kUpperAt] |= kGroupBit;
  bytes[kMarkAt] = kMark;
  return std::bit_cast<Record>(bytes);
}

[[noreturn]] void fail_address(const char* why) {
  fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED,
       std::string(why) +
           ": on a datagram manager's line, a peer is reached only by what its dat_ia_query gave");
}

}  // namespace

Address address_of(const Record& manager, std::uint16_t port) {
  return Address(sockaddr_in6{AF_INET6, htons(port), manager.lid, std::bit_cast<in6_addr>(manager.gid),
                              manager.queue_pair});
}

Record manager_at(const Address& address) {
  const sockaddr_in6& parts = address.as_ipv6();
  return {.lid = static_cast<std::uint16_t>(parts.sin6_flowinfo),
          .queue_pair = parts.sin6_scope_id,
          .gid = std::bit_cast<Gid>(parts.sin6_addr),
          .type = IBV_QPT_UD};
}

std::string describe(const Record& manager) {
  return "the process with queue pair " + std::to_string(manager.queue_pair) + " at " +
         (manager.lid != 0 ? "LID " + std::to_string(manager.lid) : address_of(manager, 0).host_text());
}

Address for_program(const Record& manager) {
  auto address = std::bit_cast<sockaddr_in6>(folded(manager));
  address.sin6_family = AF_INET6;
  return Address(address);
}

Record from_program(const sockaddr* given, bool has_lids, bool needs_gids) {
  if (given == nullptr) fail_address("the address is null");
  if (given->sa_family == AF_INET) fail_address("the address is an IP host's");
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(given);
  Record record{.type = IBV_QPT_UD};
  std::memcpy(static_cast<void*>(&record.lid), bytes + offsetof(Record, lid), sizeof record.lid);
  std::memcpy(static_cast<void*>(&record.queue_pair), bytes + offsetof(Record, queue_pair),
              sizeof record.queue_pair);
  if (!has_lids && record.lid != 0) {
    record.gid = gid_from(bytes + kUpperAt, bytes + (bytes[kMarkAt] == kMark ? kLowerAt : kLowerAgainAt));
    record.lid = 0;
    record.queue_pair = record.queue_pair & 0xffffffU;
  } else if (needs_gids) {
    std::memcpy(record.gid.data(), bytes + offsetof(Record, gid), record.gid.size());
    if (std::bit_cast<ibv_gid>(record.gid).global.interface_id == 0) record.gid = {};
  }
  if (!Offer{record}.names_queue_pair() || (record.lid == 0 && record.gid == Gid{}))
    fail_address("the address names no process");
  return record;
}

}  // namespace redat::ia::verbs::stock
