#include "ia/soft/memory/memory_keys.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "ia/os/error.h"
#include "ia/os/kernel.h"

namespace redat::ia::soft {

class MemoryKeys::RegionKey final : public Registration {
 public:
  RegionKey(MemoryKeys& keys, const Region& registered, Pin pin)
      : region(registered), keys_(keys), pin_(std::move(pin)) {}
  ~RegionKey() override {
    for (Exporter* const exporter : exporters) exporter->exported_regions.erase(region.context);
    keys_.grants_.erase(region.remote_key);
    ++keys_.revocations_;
  }

  bool quiesce() noexcept override {
    closing = true;
    for (auto next = exporters.begin(); next != exporters.end();) {
      Exporter* const exporter = *next++;  // its link may end, and so leave the set
      if (!exporter->revoke_access(region.context)) continue;
      exporters.erase(exporter);
      exporter->exported_regions.erase(region.context);
    }
    return exporters.empty();
  }

  const Region& region;
  std::unordered_set<Exporter*> exporters;
  bool closing = false;

 private:
  MemoryKeys& keys_;
  Pin pin_;  // destroyed last, since the device may then give its key to another region
};

class MemoryKeys::WindowKey final : public Window {
 public:
  WindowKey(MemoryKeys& keys, bool for_link) : keys_(keys), for_link_(for_link) {}
  ~WindowKey() override { keys_.revoke(pin_.key); }

  std::uint32_t bind(const Binding& binding, std::uint64_t link) {
    Pin pin;
    if (binding.length != 0) {
      Region range = *binding.region;
      range.address = binding.address;
      range.length = binding.length;
      range.rights = binding.rights;
      pin = keys_.new_key(range);
      keys_.grants_[pin.key] = {pin.key,
                                binding.rights,
                                binding.zero_based ? 0 : binding.address,
                                binding.address,
                                binding.length,
                                binding.region,
                                for_link_ ? link : 0};
    }
    std::swap(pin_, pin);
    keys_.revoke(pin.key);
    return pin_.key;
  }

 private:
  MemoryKeys& keys_;
  bool for_link_;
  Pin pin_;
};

std::unique_ptr<Registration> MemoryKeys::register_region(Region& region) {
  Pin pin = new_key(region);
  region.context = region.local_key = pin.key;
  auto registration = std::make_unique<RegionKey>(*this, region, std::move(pin));
  if ((region.rights & kRemoteRights) != 0) {
    grants_[region.context] = {
        region.context, region.rights, region.origin, region.address, region.length, &region, 0};
    region.remote_key = region.context;
  }
  return registration;
}

std::unique_ptr<Window> MemoryKeys::create_window(bool for_link) {
  return std::make_unique<WindowKey>(*this, for_link);
}

std::uint32_t MemoryKeys::bind(Window& window, const Binding& binding, std::uint64_t link) {
  return static_cast<WindowKey&>(window).bind(binding, link);
}

std::uint32_t MemoryKeys::random_key() {
  if (random_keys_left_ == 0) {
    if (!fill_random(std::as_writable_bytes(std::span(random_keys_)))) fail_errno(errno, "get random bytes");
    random_keys_left_ = random_keys_.size();
  }
  return random_keys_[--random_keys_left_];
}

Pin MemoryKeys::new_key(const Region& range) {
  const auto is_free = [this](std::uint32_t key) {
    return key != kInlineKey && !grants_.contains(key) && regions_.find(key) == nullptr;
  };
  Pin pin = offload_ != nullptr ? offload_->pin(range, is_free) : Pin();
  while (!is_free(pin.key)) pin.key = random_key();
  return pin;
}

bool MemoryKeys::writable(const Work& work, std::uint32_t length) const {
  for (const Segment& segment : work.segments()) {
    const Region* const region = region_of(segment);
    const std::uint32_t part = std::min(length, segment.length);
    if (region == nullptr || !(region->writable || pages_take_writes(segment.address, part))) return false;
    length -= part;
  }
  return true;
}

const Grant* MemoryKeys::check(std::uint32_t key, std::uint64_t address, std::uint64_t length,
                               std::uint32_t right, const Zone* zone, std::uint64_t link,
                               const char*& why) const {
  const auto found = grants_.find(key);
  if (found == grants_.end()) {
    why = "the key is unknown or was revoked";
  } else if (const Grant& grant = found->second; grant.region->zone != zone) {
    why = "the key belongs to another protection zone";
  } else if (grant.link != 0 && grant.link != link) {
    why = "the key was bound for another endpoint";
  } else if (grant.invalidated) {
    why = "the key was revoked";
  } else if ((grant.rights & right) == 0) {
    why = "the key does not allow this kind of access";
  } else if (!within(address, length, grant.origin, grant.length)) {
    why = "the range lies outside what the key covers";
  } else if ((right & kWriteRights) != 0 && !grant.region->writable &&
             !pages_take_writes(grant.local_address(address), length)) {
    why = "the memory is read-only";
  } else {
    return &grant;
  }
  return nullptr;
}

bool MemoryKeys::may_invalidate(std::uint32_t key, std::uint64_t link) const {
  const auto found = grants_.find(key);
  return found != grants_.end() && found->second.link == link && !found->second.invalidated;
}

void MemoryKeys::invalidate(std::uint32_t key) noexcept {
  if (const auto found = grants_.find(key); found != grants_.end()) found->second.invalidated = true;
}

void MemoryKeys::revoke(std::uint32_t key) noexcept {
  if (grants_.erase(key) != 0) ++revocations_;
}

MemoryKeys::RegionKey* MemoryKeys::registration_of(DAT_LMR_CONTEXT region) const {
  const Region* const found = regions_.find(region);
  return found != nullptr ? static_cast<RegionKey*>(found->registration) : nullptr;
}

bool MemoryKeys::add_exporter(DAT_LMR_CONTEXT region, Exporter& exporter) {
  RegionKey* const registration = registration_of(region);
  if (registration == nullptr || registration->closing) return false;
  if (exporter.exported_regions.contains(region)) return true;
  const EnsureLocked held(main_lock_);
  exporter.exported_regions.insert(region);
  registration->exporters.insert(&exporter);
  return true;
}

void MemoryKeys::remove_exporter(Exporter& exporter) noexcept {
  const EnsureLocked held(main_lock_);
  for (const DAT_LMR_CONTEXT region : exporter.exported_regions) {
    if (RegionKey* const registration = registration_of(region)) registration->exporters.erase(&exporter);
  }
  exporter.exported_regions.clear();
}

}  // namespace redat::ia::soft
