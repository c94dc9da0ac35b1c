#include "tools/datperf/buffers.h"

#include <dat2/dat_ib_extensions.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

namespace redat::datperf {
namespace {

using tools::check_errno;
using tools::UniqueFd;

constexpr int kFiller = 0x5a;

Memory map_object(const UniqueFd& object, size_t length) {
  void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, object.get(), 0);
  check_errno(mapped == MAP_FAILED ? -1 : 0, "cannot map the shared memory");
  return {static_cast<uint8_t*>(mapped), [length](uint8_t* bytes) { munmap(bytes, length); }};
}

// Each side removes the name on its way out, so it is gone even if the other is killed.
struct Unlinker {
  const std::string& name;
  ~Unlinker() { shm_unlink(name.c_str()); }
};

Memory map_with_peer(const Session& session, const std::string& name, size_t length) {
  const Unlinker unlinker{name};
  Memory memory;
  if (session.is_client()) {
    session.control().receive("created");
    const UniqueFd object(check_errno(shm_open(name.c_str(), O_RDWR, 0),
                                      "--shared-memory needs a server on this host, run by this user"));
    struct stat status {};
    check_errno(fstat(object.get(), &status), "fstat");
    in_range("the size of the shared memory", static_cast<uint64_t>(status.st_size), length, length);
    memory = map_object(object, length);
  } else {
    const UniqueFd object(
        check_errno(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600), "cannot create shared memory"));
    // Reserved now, because a full /dev/shm would otherwise show as SIGBUS.
    check_errno(fallocate(object.get(), 0, 0, static_cast<off_t>(length)), "cannot reserve shared memory");
    memory = map_object(object, length);
    std::memset(memory.get(), kFiller, length);
    session.control().send({"created"});
  }
  session.meet({"mapped"});
  return memory;
}

}  // namespace

Memory heap_memory(size_t length) {
  void* bytes = nullptr;
  if (posix_memalign(&bytes, static_cast<size_t>(sysconf(_SC_PAGESIZE)), length) != 0) {
    throw std::system_error(ENOMEM, std::generic_category(),
                            "cannot allocate " + std::to_string(length) + " bytes");
  }
  std::memset(bytes, kFiller, length);
  return {static_cast<uint8_t*>(bytes), std::free};
}

Buffers::Buffers(const Session& session, size_t length) {
  DAT_UINT32 privileges = DAT_MEM_PRIV_ALL_FLAG;
  if (session.plan().atomic()) privileges |= DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
  if (session.plan().shared_memory) {
    const std::string name = "/datperf-" + std::to_string(session.token());
    tools::SharedMemoryId id{};
    name.copy(id.data(), id.size());
    memory_ = map_with_peer(session, name, 2 * length);
    start_ = session.is_client() ? 0 : length;
    region_.emplace(session.adapter(), memory_.get(), 2 * length, privileges, &id);
  } else {
    memory_ = heap_memory(length);
    region_.emplace(session.adapter(), memory_.get(), length, privileges);
  }
  const DAT_RMR_TRIPLET own = region_->remote(start_, 0);
  const Message peer =
      session.meet({"buffers", {{"address", own.virtual_address}, {"context", own.rmr_context}}});
  peer_address_ = peer.at("address");
  peer_context_ = static_cast<DAT_RMR_CONTEXT>(peer.at("context"));
}

}  // namespace redat::datperf
