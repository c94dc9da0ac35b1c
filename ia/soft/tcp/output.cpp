#include "ia/soft/tcp/output.h"

#include <cerrno>

namespace redat::ia::tcp {

void Output::send(const soft::Stream& stream, soft::Cursor& payload, std::size_t payload_size, int flags) {
  if (stream.records() != nullptr) return send_sealed(stream, payload, payload_size, flags);
  const std::size_t buffered = plain_.size();
  soft::Stream::Result result;
  if (payload_size == 0) {
    result = stream.send(plain_.bytes(), flags);
  } else {
    soft::IoVector vector;
    vector.add(plain_.bytes().data(), buffered);
    soft::Cursor(payload).describe(vector, payload_size);
    result = stream.send(vector.used());
  }
  if (result.error != 0 && !result.would_block()) give_up(stream, result.error);
  sent_ += result.bytes;
  const std::size_t sent = error_ != 0 ? buffered + payload_size : result.bytes;
  blocked_ = sent < buffered + payload_size;
  plain_.consume(std::min(sent, buffered));
  const std::size_t payload_sent = sent - std::min(sent, buffered);
  payload.skip(payload_sent);
  if (payload_sent == payload_size) return;
  try {
    payload.gather(append(payload_size - payload_sent), payload_size - payload_sent);
  } catch (const std::bad_alloc&) {
    give_up(stream, ENOMEM);  // whatever followed would pass for the rest of this frame
  }
}

// Seals and sends in slices, so that the peer decrypts one while this side encrypts the next. The slices just
// fit one and two TCP segments of 64 KiB; one more record would cost another segment.
void Output::send_sealed(const soft::Stream& stream, soft::Cursor& payload, std::size_t size, int flags) {
  constexpr std::size_t kFirstSlice = 3 * tls::Records::kMostPlain, kSlice = 7 * tls::Records::kMostPlain;
  std::size_t slice = std::min(size, kFirstSlice);
  blocked_ = false;
  do {
    soft::IoVector vector;
    vector.add(plain_.bytes().data(), plain_.size());
    payload.describe(vector, slice);
    size -= slice;
    try {
      if (error_ == 0) stream.records()->seal(vector.used(), sealed_);
    } catch (const std::bad_alloc&) {
      give_up(stream, ENOMEM);
    }
    plain_.consume(plain_.size());
    const auto result =
        error_ != 0 || blocked_ ? soft::Stream::Result{} : stream.send(sealed_.bytes(), flags);
    if (result.error != 0 && !result.would_block()) give_up(stream, result.error);
    sent_ += result.bytes;
    sealed_.consume(error_ != 0 ? sealed_.size() : result.bytes);
    blocked_ = !sealed_.empty();
    slice = std::min(size, kSlice);
  } while (size > 0);
  stream.records()->prepare();
}

// The reading side then ends the link, after the frames that have arrived.
void Output::give_up(const soft::Stream& stream, int error) {
  if (error_ != 0) return;
  error_ = error;
  if (error != EPIPE && error != ECONNRESET) stream.abort();
}

}  // namespace redat::ia::tcp
