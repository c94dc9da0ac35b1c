#include "ia/verbs/named_port.h"

namespace redat::ia::verbs {

NamedPort::NamedPort(DevicePort port)
    : port_(std::move(port)), devices_(foreign(rdma().ibv_get_device_list, nullptr)) {
  if (!devices_) fail_verbs(errno, "list the RDMA devices");
}

Site NamedPort::site(std::uint32_t queue_key, std::uint32_t default_inline) const {
  for (ibv_device** entry = devices_.get(); *entry != nullptr; ++entry) {
    if (port_.device != rdma().ibv_get_device_name(*entry)) continue;
    if ((*entry)->transport_type != IBV_TRANSPORT_IWARP)
      return {*entry, port_.number, queue_key, default_inline};
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
         port_.device +
             " is an iWARP device, which only rdma_cm can connect: use a line that names libdaplofa");
  }
  fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
       "libibverbs cannot use " + port_.device +
           ": its driver is not installed, or /dev/infiniband is out of reach");
}

}  // namespace redat::ia::verbs
