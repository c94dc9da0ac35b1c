// Stands in for the host's libibumad and libibmad, and loads each on first use. So the tools start without
// them, and only a query to the subnet fails.
#include <dlfcn.h>
#include <infiniband/mad.h>
#include <infiniband/umad.h>

#include <string>

#include "tools/fabric/error.h"

namespace {

constexpr const char* kUmad = "libibumad.so.3";
constexpr const char* kMad = "libibmad.so.5";

void* find(const char* library, const char* symbol) {
  void* const handle = dlopen(library, RTLD_NOW);
  if (void* const address = handle != nullptr ? dlsym(handle, symbol) : nullptr) return address;
  throw redat::fabric::Error(
      redat::fabric::Fault::no_access,
      std::string("asking the subnet needs ") + library + ", which is not usable: " + dlerror());
}

}  // namespace

#define REDAT_FORWARD(library, name, ...)                                             \
  static const auto real = reinterpret_cast<decltype(&(name))>(find(library, #name)); \
  return real(__VA_ARGS__)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int umad_get_port(const char* device, int number, umad_port_t* port) {
  REDAT_FORWARD(kUmad, umad_get_port, device, number, port);
}
int umad_release_port(umad_port_t* port) { REDAT_FORWARD(kUmad, umad_release_port, port); }
int umad_open_port(const char* device, int number) { REDAT_FORWARD(kUmad, umad_open_port, device, number); }
int umad_close_port(int port) { REDAT_FORWARD(kUmad, umad_close_port, port); }
int umad_register(int port, int kind, int version, uint8_t rmpp_version, long methods[16 / sizeof(long)]) {
  REDAT_FORWARD(kUmad, umad_register, port, kind, version, rmpp_version, methods);
}
int umad_unregister(int port, int agent) { REDAT_FORWARD(kUmad, umad_unregister, port, agent); }
size_t umad_size() { REDAT_FORWARD(kUmad, umad_size); }
int umad_status(void* packet) { REDAT_FORWARD(kUmad, umad_status, packet); }
void* umad_get_mad(void* packet) { REDAT_FORWARD(kUmad, umad_get_mad, packet); }
ib_mad_addr_t* umad_get_mad_addr(void* packet) { REDAT_FORWARD(kUmad, umad_get_mad_addr, packet); }
int umad_set_addr(void* packet, int lid, int queue_pair, int level, int key) {
  REDAT_FORWARD(kUmad, umad_set_addr, packet, lid, queue_pair, level, key);
}
int umad_set_pkey(void* packet, int index) { REDAT_FORWARD(kUmad, umad_set_pkey, packet, index); }
int umad_send(int port, int agent, void* packet, int length, int timeout_ms, int retries) {
  REDAT_FORWARD(kUmad, umad_send, port, agent, packet, length, timeout_ms, retries);
}
int umad_recv(int port, void* packet, int* length, int timeout_ms) {
  REDAT_FORWARD(kUmad, umad_recv, port, packet, length, timeout_ms);
}

uint32_t mad_get_field(void* mad, int offset, MAD_FIELDS field) {
  REDAT_FORWARD(kMad, mad_get_field, mad, offset, field);
}
uint64_t mad_get_field64(void* mad, int offset, MAD_FIELDS field) {
  REDAT_FORWARD(kMad, mad_get_field64, mad, offset, field);
}
void mad_get_array(void* mad, int offset, MAD_FIELDS field, void* value) {
  REDAT_FORWARD(kMad, mad_get_array, mad, offset, field, value);
}
void mad_set_field(void* mad, int offset, MAD_FIELDS field, uint32_t value) {
  REDAT_FORWARD(kMad, mad_set_field, mad, offset, field, value);
}
void mad_set_field64(void* mad, int offset, MAD_FIELDS field, uint64_t value) {
  REDAT_FORWARD(kMad, mad_set_field64, mad, offset, field, value);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
