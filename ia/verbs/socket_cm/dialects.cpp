#include "ia/verbs/socket_cm/dialects.h"

#include <cstring>

namespace redat::ia::verbs::stock {
namespace {

constexpr std::size_t kLongHeaderExtra = 2;

// It comes first in both dialects, so a stranger is known by two bytes.
std::optional<std::uint16_t> version_in(Bytes bytes) {
  if (bytes.size() < 2) return {};
  return static_cast<std::uint16_t>(std::to_integer<unsigned>(bytes[0]) << 8 |
                                    std::to_integer<unsigned>(bytes[1]));
}

Heard other_version(std::uint16_t version, const char* expected) {
  return {{},
          "the peer speaks version " + std::to_string(version) + " of the socket manager's protocol, not " +
              expected};
}

Heard too_much_data() { return {{}, "the private data's length is above the limit"}; }

Heard read_dat2(Bytes bytes, bool as_request) {
  const auto version = version_in(bytes);
  if (version && (*version < kOldestVersion || *version > kVersion)) return other_version(*version, "7 to 9");
  const auto header = Header::at_front_of(bytes);
  if (!header) return {};
  const Step step = header->step();
  if (as_request ? step != Step::request : step < Step::reply || step > Step::refuse)
    return {{}, "the peer's message is out of turn"};
  const std::size_t size = step == Step::refuse ? 0 : std::size_t{header->data_size};
  if (size > kOldestRoom) return too_much_data();
  // A stock requester's second try has the long header, whatever version it names.
  const bool is_long = header->version == kOldestVersion ||
                       (as_request && bytes.size() == sizeof *header + kLongHeaderExtra + size);
  const std::size_t start = sizeof *header + (is_long && step != Step::refuse ? kLongHeaderExtra : 0);
  if (bytes.size() < start + size) return {};
  Said said{step, header->version, header->offer(), bytes.subspan(start, size), is_long};
  if (header->version < kVersion) said.offer.mtu = 0;  // rubbish, or not meant for the peer
  return {said};
}

Buffer write_dat2(const Said& said, const Address& own) {
  Header header;
  header.version = said.version;
  header.set(said.step, said.private_data.size());
  header.set(said.offer);
  std::memcpy(static_cast<void*>(&header.to), own.get(), own.size());
  Buffer buffer;
  buffer.append_struct(header);
  if (said.long_header) buffer.grow(kLongHeaderExtra);
  buffer.append(said.private_data);
  return buffer;
}

constexpr std::array kReady{std::byte{0}, std::byte{kVersion}, std::byte{0},
                            static_cast<std::byte>(Step::ready)};

struct Header12 {
  static constexpr std::uint16_t kVersion = 2;
  static constexpr std::uint16_t kRejected = 0x1c;
  static constexpr std::size_t kRequestRoom = 92, kReplyRoom = 196;

  BigEndian<std::uint16_t> version = kVersion;
  BigEndian<std::uint16_t> reason;
  BigEndian<std::uint16_t> lid;
  BigEndian<std::uint16_t> port = 1;  // nobody reads it
  BigEndian<std::uint32_t> queue_pair;
  BigEndian<std::uint32_t> data_size;
  std::array<std::byte, 32> socket_address{};
  Gid gid{};
};
static_assert(sizeof(Header12) == 64 && sizeof(Header12) + Header12::kReplyRoom <= Buffer::kCapacity);

Heard read_dat12(Bytes bytes, bool as_request) {
  if (const auto version = version_in(bytes); version && version != Header12::kVersion)
    return other_version(*version, "2, which DAT 1.2's lines have");
  Header12 header;
  if (bytes.size() < sizeof header) return {};
  std::memcpy(&header, bytes.data(), sizeof header);
  if (!as_request && header.reason != 0)
    return {Said{header.reason == Header12::kRejected ? Step::reject : Step::refuse}};
  if (header.data_size > (as_request ? Header12::kRequestRoom : Header12::kReplyRoom)) return too_much_data();
  if (bytes.size() < sizeof header + header.data_size) return {};
  // Neither the depth of reads nor the MTU is agreed.
  const Offer offer{
      {.lid = header.lid, .queue_pair = header.queue_pair, .gid = header.gid, .type = IBV_QPT_RC},
      UINT8_MAX,
      IBV_MTU_1024};
  return {Said{as_request ? Step::request : Step::reply, header.version, offer,
               bytes.subspan(sizeof header, header.data_size)}};
}

Buffer write_dat12(const Said& said, const Address& own) {
  Buffer buffer;
  if (said.step == Step::refuse) return buffer;
  const Bytes data = said.step == Step::reject ? Bytes() : said.private_data;
  Header12 header{.reason = said.step == Step::reject ? Header12::kRejected : std::uint16_t{0},
                  .lid = said.offer.from.lid,
                  .queue_pair = said.offer.from.queue_pair,
                  .data_size = static_cast<std::uint32_t>(data.size()),
                  .gid = said.offer.from.gid};
  std::memcpy(header.socket_address.data(), own.get(), own.size());
  buffer.append_struct(header);
  buffer.append(data);
  return buffer;
}

constexpr std::array kReady12{std::byte{0x0e}, std::byte{0x0f}};

}  // namespace

const Dialect kDat2{.port_offset = 1000,
                    .listens_on_every_address = false,
                    .has_datagrams = true,
                    .has_long_headers = true,
                    .request_room = kRoom,
                    .reply_room = kRoom,
                    .ready = kReady,
                    .read = read_dat2,
                    .write = write_dat2};

const Dialect kDat12{.port_offset = 0,
                     .listens_on_every_address = true,
                     .has_datagrams = false,
                     .has_long_headers = false,
                     .request_room = Header12::kRequestRoom,
                     .reply_room = Header12::kReplyRoom,
                     .ready = kReady12,
                     .read = read_dat12,
                     .write = write_dat12};

}  // namespace redat::ia::verbs::stock
