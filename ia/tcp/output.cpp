#include "ia/tcp/output.h"

#include <bit>
#include <cerrno>

namespace redat::ia::tcp {
namespace {

constexpr std::size_t kSmallBuffer = 512;

}  // namespace

void Output::grow(std::size_t extra) {
  const std::size_t kept = size();
  if (kept + extra <= capacity_) {
    std::memmove(bytes_.get(), &bytes_[begin_], kept);
  } else {
    const std::size_t capacity = std::max(kSmallBuffer, std::bit_ceil(kept + extra));
    std::unique_ptr<std::byte[]> bytes(new std::byte[capacity]);
    std::copy_n(bytes_.get() + begin_, kept, bytes.get());
    bytes_ = std::move(bytes);
    capacity_ = capacity;
  }
  begin_ = 0;
  end_ = kept;
}

void Output::shrink() {
  if (!empty() || capacity_ <= kSmallBuffer) return;
  bytes_.reset();
  capacity_ = 0;
}

void Output::send(const emulation::Stream& stream, emulation::Cursor& payload, std::size_t payload_size) {
  const std::size_t buffered = size();
  emulation::Stream::Result result;
  if (payload_size == 0) {
    result = stream.send(std::span<const std::byte>(bytes_.get() + begin_, buffered));
  } else {
    emulation::IoVector vector;
    vector.add(bytes_.get() + begin_, buffered);
    emulation::Cursor(payload).describe(vector, payload_size);
    result = stream.send(vector.used());
  }
  if (result.error != 0 && !result.would_block()) give_up(stream, result.error);
  const std::size_t sent = error_ != 0 ? buffered + payload_size : result.bytes;
  blocked_ = sent < buffered + payload_size;
  begin_ += std::min(sent, buffered);
  if (empty()) begin_ = end_ = 0;
  const std::size_t payload_sent = sent - std::min(sent, buffered);
  payload.skip(payload_sent);
  if (payload_sent == payload_size) return;
  try {
    payload.gather(append(payload_size - payload_sent), payload_size - payload_sent);
  } catch (const std::bad_alloc&) {
    give_up(stream, ENOMEM);  // whatever followed would pass for the rest of this frame
  }
}

// The reading side then ends the link, after the frames that have arrived.
void Output::give_up(const emulation::Stream& stream, int error) {
  if (error_ != 0) return;
  error_ = error;
  stream.abort();
}

}  // namespace redat::ia::tcp
