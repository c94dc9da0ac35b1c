#include "tools/datperf/pattern.h"

#include <cstring>
#include <stdexcept>
#include <string>

namespace redat::datperf {
namespace {

// Odd, with bits set throughout, so that multiplying by it spreads small differences over a word.
constexpr uint64_t kSpread = 0x9e3779b97f4a7c15;
constexpr size_t kWord = sizeof(uint64_t);

uint64_t scramble(uint64_t value) {
  value *= kSpread;
  return value ^ value >> 29;
}

uint64_t seed(uint64_t stream, uint64_t sequence) { return scramble(scramble(stream + 1) + sequence); }
uint64_t word_at(uint64_t start, size_t offset) { return scramble(start + offset / kWord); }

uint8_t byte_at(uint64_t start, size_t offset) {
  const uint64_t word = word_at(start, offset);
  return reinterpret_cast<const uint8_t*>(&word)[offset % kWord];
}

}  // namespace

void fill_pattern(std::span<uint8_t> message, uint64_t stream, uint64_t sequence) {
  const uint64_t start = seed(stream, sequence);
  const size_t body = message.size() - 1;
  size_t offset = 0;
  for (; offset + kWord <= body; offset += kWord) {
    const uint64_t word = word_at(start, offset);
    std::memcpy(&message[offset], &word, kWord);
  }
  for (; offset < body; ++offset) message[offset] = byte_at(start, offset);
  message.back() = marker(sequence);
}

void verify_pattern(std::span<const uint8_t> message, uint64_t stream, uint64_t sequence, uint64_t number) {
  const uint64_t start = seed(stream, sequence);
  const size_t body = message.size() - 1;
  size_t offset = 0;
  for (; offset + kWord <= body; offset += kWord) {
    const uint64_t word = word_at(start, offset);
    if (std::memcmp(&message[offset], &word, kWord) != 0) break;
  }
  for (; offset < message.size(); ++offset) {
    const uint8_t expected = offset == body ? marker(sequence) : byte_at(start, offset);
    if (message[offset] == expected) continue;
    throw std::runtime_error("wrong data: byte " + std::to_string(offset) + " of " +
                             std::to_string(message.size()) + " in message " + std::to_string(number) +
                             " is " + std::to_string(message[offset]) + ", not " + std::to_string(expected));
  }
}

}  // namespace redat::datperf
