// Preloaded into datperf, this spoils one operation in each process, so that --check has something to find.
#include <dat2/udat.h>
#include <dlfcn.h>

namespace {

constexpr int kSpoiled = 5;

template <typename Function>
Function* real(Function*, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool its_turn() {
  static int calls = 0;
  return calls++ == kSpoiled;
}

void flip_a_bit(const DAT_LMR_TRIPLET& segment) {
  reinterpret_cast<unsigned char*>(segment.virtual_address)[segment.segment_length / 2] ^= 1;
}

}  // namespace

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                            DAT_COMPLETION_FLAGS flags) {
  if (its_turn()) flip_a_bit(*local);
  return real(dat_ep_post_send, __func__)(ep, count, local, cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags) {
  if (its_turn()) flip_a_bit(*local);
  return real(dat_ep_post_rdma_write, __func__)(ep, count, local, cookie, remote, flags);
}

// Reads only the first half.
DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
  DAT_LMR_TRIPLET segment = *local;
  if (its_turn()) segment.segment_length /= 2;
  return real(dat_ep_post_rdma_read, __func__)(ep, count, &segment, cookie, remote, flags);
}
