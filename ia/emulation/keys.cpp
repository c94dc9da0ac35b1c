#include "ia/emulation/keys.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <utility>

#include "ia/error.h"

namespace redat::ia::emulation {
namespace {

void check_mapped(const Region& region) {
  const std::uint64_t start = region.address - region.address % static_cast<std::uint64_t>(getpagesize());
  // MS_ASYNC does nothing but fail on a hole.
  if (msync(reinterpret_cast<void*>(start), region.address + region.length - start, MS_ASYNC) != 0 &&
      errno == ENOMEM) {
    fail(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3, "part of the region is not mapped");
  }
}

// A System V segment's inode is its id, which is unique only within one of these.
std::uint64_t ipc_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/ipc", &status) == 0 ? status.st_ino : random_bits();
}

// Equal ids alone would not prove that two processes registered the same pages, so the kernel is asked.
Backing backing_of(const Region& region) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> maps(std::fopen("/proc/self/maps", "re"), close);
  std::uint64_t start = 0, end = 0, offset = 0, inode = 0;
  unsigned major = 0, minor = 0;
  char mode[5] = {};
  char rest[128] = {};
  while (maps &&
         std::fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 "%127[^\n]%*[^\n]",
                     &start, &end, mode, &offset, &major, &minor, &inode, rest) == 8) {
    if (!within(region.address, region.length, start, end - start)) continue;
    if (mode[0] != 'r' || mode[1] != 'w' || mode[3] != 's') break;
    const bool is_system_v = std::strstr(rest, " /SYSV") != nullptr;
    return {(std::uint64_t{major} << 32 | minor) ^ (is_system_v ? ipc_namespace() << 16 : 0), inode,
            offset + region.address - start};
  }
  return {};
}

}  // namespace

class Keys::RegionKey final : public Registration {
 public:
  RegionKey(Keys& keys, const Region& registered)
      : region(registered), backing(registered.shared_id ? backing_of(registered) : Backing{}), keys_(keys) {}
  ~RegionKey() override {
    if (backing.inode != 0) std::erase(keys_.shared_, this);
    keys_.revoke(region.remote_key, region.context);
  }

  const Region& region;
  const Backing backing;

 private:
  Keys& keys_;
};

class Keys::WindowKey final : public Window {
 public:
  WindowKey(Keys& keys, bool for_link) : keys_(keys), for_link_(for_link) {}
  ~WindowKey() override { keys_.revoke(key_); }

  std::uint32_t bind(const Binding& binding, std::uint64_t link) {
    std::uint32_t key = 0;
    if (binding.length != 0) {
      Backing backing = static_cast<const RegionKey*>(binding.region->registration)->backing;
      backing.offset += binding.address - binding.region->address;
      key = keys_.add({0, binding.rights, binding.zero_based ? 0 : binding.address, binding.address,
                       binding.length, backing, binding.region->zone, for_link_ ? link : 0});
    }
    keys_.revoke(std::exchange(key_, key));
    return key;
  }

 private:
  Keys& keys_;
  bool for_link_;
  std::uint32_t key_ = 0;
};

std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  while (getrandom(&bits, sizeof bits, 0) != sizeof bits) {
    if (errno != EINTR) fail_errno(errno, "get random bytes");
  }
  return bits;
}

std::unique_ptr<Registration> Keys::register_region(Region& region) {
  check_mapped(region);
  auto registration = std::make_unique<RegionKey>(*this, region);
  region.local_key = region.context;
  if (registration->backing.inode != 0) shared_.push_back(registration.get());
  if ((region.rights & kRemoteRights) != 0) {
    region.remote_key = add({0, region.rights, region.zero_based ? 0 : region.address, region.address,
                             region.length, registration->backing, region.zone, 0});
  }
  return registration;
}

std::unique_ptr<Window> Keys::create_window(bool for_link) {
  return std::make_unique<WindowKey>(*this, for_link);
}

std::uint32_t Keys::bind(Window& window, const Binding& binding, std::uint64_t link) {
  return static_cast<WindowKey&>(window).bind(binding, link);
}

std::uint32_t Keys::add(Grant grant) {
  do {
    grant.key = static_cast<std::uint32_t>(random_bits());
  } while (grant.key == 0 || !grants_.emplace(grant.key, grant).second);
  return grant.key;
}

const Grant* Keys::check(std::uint32_t key, std::uint64_t address, std::uint64_t length, std::uint32_t right,
                         const Zone* zone, std::uint64_t link, const char*& why) const {
  const auto found = grants_.find(key);
  if (found == grants_.end()) {
    why = "the key is unknown or was revoked";
  } else if (const Grant& grant = found->second; grant.zone != zone) {
    why = "the key belongs to another protection zone";
  } else if (grant.link != 0 && grant.link != link) {
    why = "the key was bound for another endpoint";
  } else if ((grant.rights & right) == 0) {
    why = "the key does not allow this kind of access";
  } else if (!within(address, length, grant.origin, grant.length)) {
    why = "the range lies outside what the key covers";
  } else {
    return &grant;
  }
  return nullptr;
}

bool Keys::may_invalidate(std::uint32_t key, std::uint64_t link) const {
  const auto found = grants_.find(key);
  return found != grants_.end() && found->second.link == link;
}

void Keys::revoke(std::uint32_t key, DAT_LMR_CONTEXT region) noexcept {
  if (grants_.erase(key) == 0 && region == 0) return;
  ++revocations_;
  for (auto next = lenders.begin(); next != lenders.end();)
    (*next++)->on_revoked(key, region);  // it may leave the set
}

std::uint64_t Keys::local_view(const Backing& backing, std::uint64_t length) const {
  for (const RegionKey* own : shared_) {
    if (own->backing.inode == backing.inode && own->backing.device == backing.device &&
        within(backing.offset, length, own->backing.offset, own->region.length)) {
      return own->region.address + (backing.offset - own->backing.offset);
    }
  }
  return 0;
}

}  // namespace redat::ia::emulation
