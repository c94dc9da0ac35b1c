#include "ia/verbs/stock/message.h"

#include <algorithm>
#include <cstring>

namespace redat::ia::verbs::stock {

bool Offer::names_queue_pair() const {
  return (from.type == IBV_QPT_RC || from.is_datagram()) && from.queue_pair > 1 && from.queue_pair < 1U << 24;
}

std::optional<Header> Header::at_front_of(Bytes bytes) {
  Header header;
  if (bytes.size() < sizeof header) return {};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

void Header::set(Step step, std::size_t size) {
  step_number = static_cast<std::uint16_t>(step);
  data_size = static_cast<std::uint16_t>(size);
}

Offer Header::offer() const { return {from, reads_in, mtu <= IBV_MTU_4096 ? mtu : std::uint8_t{0}}; }

void Header::set(const Offer& offer) {
  from = offer.from;
  reads_in = offer.reads_in;
  mtu = offer.mtu;
}

void Buffer::append(Bytes more) {
  more = more.first(std::min(more.size(), room().size()));
  std::ranges::copy(more, room().begin());
  grow(more.size());
}

}  // namespace redat::ia::verbs::stock
