#include "ia/verbs/rdma_core.h"

#include "ia/os/fd.h"
#include "ia/os/library.h"
#include "ia/progress/lock.h"

namespace redat::ia::verbs {
namespace {

#define REDAT_FIND(name, version) library.bind(#name, version, functions.name);

Ibverbs load_ibverbs() {
  const ForeignCall scope;
  const StandardStreamGuard guard;
  const Library library("libibverbs.so.1", "a verbs adapter");
  Ibverbs functions;
  REDAT_IBVERBS_FUNCTIONS(REDAT_FIND)
  if (library.has("ibv_is_fork_initialized", "IBVERBS_1.13")) {
    REDAT_FIND(ibv_is_fork_initialized, "IBVERBS_1.13")
  }
  return functions;
}

Rdmacm load_rdmacm() {
  const ForeignCall scope;
  const StandardStreamGuard guard;
  const Library library("librdmacm.so.1", "a verbs adapter");
  Rdmacm functions;
  REDAT_RDMACM_FUNCTIONS(REDAT_FIND)
  if (library.has("rdma_establish", "RDMACM_1.2")) {
    REDAT_FIND(rdma_establish, "RDMACM_1.2")
    REDAT_FIND(rdma_init_qp_attr, "RDMACM_1.2")
  }
  return functions;
}

#undef REDAT_FIND

}  // namespace

const Ibverbs& rdma() {
  static const Ibverbs loaded = load_ibverbs();
  return loaded;
}

const Rdmacm& rdmacm() {
  static const Rdmacm loaded = load_rdmacm();
  return loaded;
}

}  // namespace redat::ia::verbs
