#include "ia/verbs/memory.h"

#include <sys/mman.h>

namespace redat::ia::verbs {
namespace {

unsigned remote_access(std::uint32_t rights) {
  unsigned access = 0;
  if ((rights & DAT_MEM_PRIV_REMOTE_READ_FLAG) != 0) access |= IBV_ACCESS_REMOTE_READ;
  if ((rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG) != 0) access |= IBV_ACCESS_REMOTE_WRITE;
  if ((rights & kRemoteAtomic) != 0) access |= IBV_ACCESS_REMOTE_ATOMIC;
  return access;
}

bool writes(unsigned access) { return (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0; }

// Relaxed ordering stays off: programs spin on the last bytes of a buffer.
Owned<ibv_mr> register_memory(const Region& region, unsigned access) {
  const auto attempt = [&](unsigned flags) {
    return Owned<ibv_mr>(foreign(rdma().ibv_reg_mr, VerbsZone::of(region.zone).domain(),
                                 reinterpret_cast<void*>(region.address),
                                 static_cast<std::size_t>(region.length), static_cast<int>(flags)));
  };
  Owned<ibv_mr> result = attempt(access);
  // The kernel pins pages for writing if the region or a window on it may be written, which read-only pages
  // do not allow. Programs register constants with all rights only to send them, so a write fails instead.
  constexpr unsigned kWriting =
      IBV_ACCESS_MW_BIND | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  if (!result && errno == EFAULT && (access & kWriting) != 0) result = attempt(access & ~kWriting);
  if (!result) {
    const int error = errno;
    fail_verbs(error, "register " + std::to_string(region.length) + " bytes");
  }
  return result;
}

}  // namespace

VerbsZone::VerbsZone(Device& device, AddressBook& addresses)
    : addresses_(addresses),
      domain_(own(foreign(rdma().ibv_alloc_pd, &device.context()), "create a protection domain")) {}

DAT_IB_ADDR_HANDLE VerbsZone::add_peer(ibv_ah_attr path, std::uint32_t queue_pair,
                                       const Address& address) const {
  return addresses_.add(*this,
                        own(foreign(rdma().ibv_create_ah, domain(), &path), "create an address handle"),
                        queue_pair, address);
}

// Before Linux 5.12, a write after a fork would move a shared page away from under the device.
DevicePages::DevicePages(std::size_t size)
    : start_(static_cast<std::byte*>(
          mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      size_(size) {
  if (start_ == MAP_FAILED) fail_errno(errno, "map a device's buffers");
  madvise(start_, size, MADV_DONTFORK);
}

DevicePages::~DevicePages() { munmap(start_, size_); }

void WindowBindings::add(const std::shared_ptr<WindowBinding>& bound) {
  if (bindings_.size() == bindings_.capacity()) {
    std::erase_if(bindings_, [](const std::weak_ptr<WindowBinding>& old) { return old.expired(); });
    bindings_.reserve(2 * bindings_.size());
  }
  bindings_.push_back(bound);
}

void WindowBindings::revoke() noexcept {
  for (const std::weak_ptr<WindowBinding>& entry : bindings_) {
    if (const auto bound = entry.lock()) bound->revoke();
  }
  bindings_.clear();
}

VerbsRegistration::VerbsRegistration(const Device& device, Region& region) {
  const unsigned remote =
      remote_access(device.has_atomics() ? region.rights : region.rights & ~kRemoteAtomic);
  const bool writable = (region.rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0 || writes(remote);
  const unsigned local = (writable ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0) |
                         (device.has_windows() ? unsigned{IBV_ACCESS_MW_BIND} : 0);
  // On iWARP the answer to a read arrives as a remote write. The key that allows it is never handed out.
  const bool hidden_write = device.is_iwarp() && writable && (remote & IBV_ACCESS_REMOTE_WRITE) == 0;
  region_ = register_memory(region, local | (hidden_write ? unsigned{IBV_ACCESS_REMOTE_WRITE} : remote));
  if (hidden_write && remote != 0) exposed_ = register_memory(region, remote);
  region.local_key = region_->lkey;
  region.remote_key = exposed_ ? exposed_->rkey : hidden_write ? 0 : region_->rkey;
  region.context = region.remote_key;
}

VerbsWindow::VerbsWindow(const Device& device, const VerbsZone& zone, bool for_link)
    : domain_(zone.domain()),
      type_(!for_link && device.has_window_type(IBV_MW_TYPE_1) ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2),
      needs_bounds_(device.driver().ignores_window_bounds),
      first_(allocate()) {}

Owned<ibv_mw> VerbsWindow::allocate() const {
  return own(foreign(ibv_alloc_mw, domain_, type_), "create a memory window");
}

std::shared_ptr<WindowBinding> VerbsWindow::prepare(const Binding& binding) {
  if (binding.length == 0) return nullptr;
  auto& registration = *static_cast<VerbsRegistration*>(binding.region->registration);
  auto bound = std::make_shared<WindowBinding>();
  registration.bindings().add(bound);
  const unsigned access = remote_access(binding.rights);
  if (needs_bounds_) {
    Region range = *binding.region;
    range.address = binding.address;
    range.length = binding.length;
    bound->bounds =
        register_memory(range, IBV_ACCESS_MW_BIND | (writes(access) ? IBV_ACCESS_LOCAL_WRITE : 0));
  }
  bound->window = first_ ? std::move(first_) : allocate();
  bound->range = {needs_bounds_ ? bound->bounds.get() : registration.region(), binding.address,
                  binding.length, access};
  bound->key = ibv_inc_rkey(bound->window->rkey);
  return bound;
}

}  // namespace redat::ia::verbs
