// The contents of checked messages.
#pragma once

#include <cstdint>
#include <span>

namespace redat::datperf {

// A message's last byte, which a receiver that watches memory waits for. It differs from the one before,
// and the first differs from 0.
inline uint8_t marker(uint64_t sequence) { return static_cast<uint8_t>(sequence + 1); }

// Bytes that depend on the stream, the message's place in it and their own offset, then the marker.
void fill_pattern(std::span<uint8_t> message, uint64_t stream, uint64_t sequence);

// Throws, naming the message by `number`, and its first wrong byte. Reads fetch one pattern many times.
void verify_pattern(std::span<const uint8_t> message, uint64_t stream, uint64_t sequence, uint64_t number);

inline void verify_pattern(std::span<const uint8_t> message, uint64_t stream, uint64_t sequence) {
  verify_pattern(message, stream, sequence, sequence);
}

}  // namespace redat::datperf
