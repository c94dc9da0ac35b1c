#include "tests/tools/fabric/scripted_umad.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <utility>

namespace redat::fabric::scripted {

Subnet& subnet() {
  static Subnet instance;
  return instance;
}

}  // namespace redat::fabric::scripted

using redat::fabric::scripted::Delivery;
using redat::fabric::scripted::subnet;

namespace {

// Held while a port is open, so that threads take turns with the one script.
std::mutex turn;

ib_user_mad& header(void* umad) { return *static_cast<ib_user_mad*>(umad); }

int fail(int cause, int result) {
  errno = cause;
  return result;
}

}  // namespace

int umad_get_port(const char* device, int number, umad_port_t* out) {
  const auto found = subnet().ports.find(std::string(device) + ":" + std::to_string(number));
  if (found == subnet().ports.end()) return -EIO;
  auto& port = found->second;
  out->state = port.state;
  out->phys_state = port.physical_state;
  out->base_lid = port.lid;
  out->sm_lid = port.sm_lid;
  out->sm_sl = port.sm_sl;
  out->gid_prefix = htobe64(0xfe80ULL << 48);
  out->port_guid = htobe64(0x1000 + port.lid);
  out->pkeys = port.pkeys.data();
  out->pkeys_size = port.pkeys.size();
  return 0;
}

int umad_release_port(umad_port_t*) { return 0; }

int umad_open_port(const char* device, int number) {
  if (subnet().open_error) return fail(subnet().open_error, -EIO);
  turn.lock();
  subnet().opened.push_back(std::string(device) + ":" + std::to_string(number));
  return ++subnet().open_ports;
}

int umad_close_port(int) {
  --subnet().open_ports;
  turn.unlock();
  return 0;
}

// An agent's number is its RMPP version, which is all that a send needs to know of it.
int umad_register(int, int, int, uint8_t rmpp_version, long*) {
  ++subnet().agents;
  return rmpp_version;
}

int umad_unregister(int, int) {
  --subnet().agents;
  return 0;
}

// The library learns the header's size from the kernel, when it opens a port.
size_t umad_size() { return sizeof(ib_user_mad); }
void* umad_get_mad(void* umad) { return static_cast<uint8_t*>(umad) + umad_size(); }

int umad_set_pkey(void* umad, int index) {
  header(umad).addr.pkey_index = index;
  return 0;
}

int umad_send(int, int agent, void* umad, int length, int timeout_ms, int) {
  if (subnet().send_error) return fail(subnet().send_error, -EIO);
  const auto* mad = static_cast<uint8_t*>(umad_get_mad(umad));
  const ib_mad_addr_t& to = header(umad).addr;
  if (subnet().requires_grh && (to.grh_present == 0 || to.gid[8] != 2 || to.gid[15] != 2))
    return fail(EINVAL, -EIO);
  subnet().sent.push_back({{mad, mad + length},
                           be16toh(to.lid),
                           be32toh(to.qpn),
                           be32toh(to.qkey),
                           to.sl,
                           to.pkey_index,
                           timeout_ms,
                           agent});
  for (Delivery& delivery : subnet().respond(subnet().sent.back())) {
    subnet().waiting.push_back(std::move(delivery));
  }
  return 0;
}

int umad_recv(int, void* umad, int* length, int) {
  if (subnet().waiting.empty()) return fail(ETIMEDOUT, -ETIMEDOUT);
  const int size = static_cast<int>(subnet().waiting.front().mad.size());
  // As the kernel does, keep a reply that does not fit, and tell its length.
  if (std::exchange(*length, size) < size) return fail(ENOSPC, -ENOSPC);
  const Delivery delivery = std::move(subnet().waiting.front());
  subnet().waiting.pop_front();
  if (delivery.error) return fail(delivery.error, -EIO);
  header(umad).status = delivery.status;
  std::copy(delivery.mad.begin(), delivery.mad.end(), static_cast<uint8_t*>(umad_get_mad(umad)));
  return 0;
}
