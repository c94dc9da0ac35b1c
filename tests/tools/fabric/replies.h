// Builds replies byte by byte, at the offsets of the InfiniBand specification, so that they share no layout
// with the code under test.
#pragma once

#include <algorithm>
#include <string>

#include "tests/tools/fabric/scripted_umad.h"

namespace redat::fabric::scripted {

constexpr size_t kClassAt = 1, kMethodAt = 3, kStatusAt = 4, kIdAt = 8, kAttributeAt = 16;
constexpr size_t kRmppTypeAt = 25, kRmppFlagsAt = 26, kRmppStatusAt = 27, kSegmentAt = 28, kPayloadAt = 32;
constexpr size_t kStrideAt = 44, kMaskAt = 48, kSaDataAt = 56, kAgentDataAt = 64;

constexpr uint16_t kNoRecords = 0x0300;

inline void put(Bytes& bytes, size_t at, size_t width, uint64_t value) {
  for (size_t i = width; i-- > 0; value >>= 8) bytes.at(at + i) = static_cast<uint8_t>(value);
}

inline uint64_t get(const Bytes& bytes, size_t at, size_t width) {
  uint64_t value = 0;
  for (size_t i = 0; i < width; ++i) value = value << 8 | bytes.at(at + i);
  return value;
}

// One packet, with no data yet.
inline Bytes response(const Sent& request, uint16_t status = 0) {
  Bytes mad(request.mad.begin(), request.mad.begin() + 24);
  mad.resize(256);
  mad[kMethodAt] |= 0x80;
  put(mad, kStatusAt, 2, status);
  put(mad, kIdAt, 4, 0x5151);  // The kernel's half of the id.
  return mad;
}

inline Bytes response(const Sent& request, size_t at, const Bytes& data) {
  Bytes mad = response(request);
  std::copy(data.begin(), data.end(), &mad[at]);
  return mad;
}

// As the kernel hands it over: the first segment's header, then every segment's data.
inline Bytes table(const Sent& request, const std::vector<Bytes>& records, size_t stride = 112) {
  Bytes mad = response(request);
  mad.resize(kSaDataAt);
  for (Bytes record : records) {
    record.resize(stride, 0xee);
    mad.insert(mad.end(), record.begin(), record.end());
  }
  const size_t data = records.size() * stride;
  const size_t segments = std::max<size_t>(1, (data + 199) / 200);
  put(mad, 24, 2, 0x0101);  // RMPP version 1, data.
  mad[kRmppFlagsAt] = segments == 1 ? 0x7 : 0x3;
  put(mad, kSegmentAt, 4, 1);
  put(mad, kPayloadAt, 4, data + 20 * segments);
  put(mad, kStrideAt, 2, stride / 8);
  return mad;
}

inline Bytes node_record(uint16_t lid, const std::string& description) {
  Bytes record(108);
  put(record, 0, 2, lid);
  put(record, 4, 4, 0x01010102);  // Versions; an adapter with two ports.
  put(record, 8, 8, 0x3000000 + lid);
  put(record, 16, 8, 0x2000000 + lid);
  put(record, 24, 8, 0x1000 + lid);
  put(record, 34, 2, 0x1017);
  put(record, 40, 4, 0x020002c9);  // Port 2; the vendor.
  std::copy(description.begin(), description.end(), &record[44]);
  return record;
}

// From LID 7: SL 5, 4096 bytes, 100 Gb/s, a lifetime of 2^18 units.
inline Bytes path_record(uint16_t lid, uint16_t pkey = 0xffff) {
  Bytes record(64);
  put(record, 8, 2, 0xfe80);
  put(record, 16, 8, 0x1000 + lid);
  put(record, 24, 2, 0xfe80);
  put(record, 32, 8, 0x1007);
  put(record, 40, 2, lid);
  put(record, 42, 2, 7);
  put(record, 44, 5, 0x0abcde0203);  // Flow label, hop limit 2, traffic class 3.
  put(record, 50, 2, pkey);
  put(record, 52, 5, 0xabc5859092);
  return record;
}

}  // namespace redat::fabric::scripted
