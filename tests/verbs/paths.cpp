#include "tests/verbs/paths.h"

#include <dlfcn.h>

#include <mutex>
#include <utility>

namespace {
std::mutex path_mutex;
ibv_qp_attr last_path;
}  // namespace

ibv_qp_attr redat::test::take_last_path() {
  const std::lock_guard lock(path_mutex);
  return std::exchange(last_path, {});
}

// The provider finds this before libibverbs' own.
int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  if ((mask & IBV_QP_AV) != 0) {
    const std::lock_guard lock(path_mutex);
    if (redat::test::misdirect_paths) attributes->dest_qp_num = 0xfffff0;
    last_path = *attributes;
  }
  static void* const real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), __func__);
  return reinterpret_cast<decltype(&ibv_modify_qp)>(real)(pair, attributes, mask);
}
