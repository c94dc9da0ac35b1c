#include "ia/verbs/rdma_core.h"

#include "ia/os/fd.h"
#include "ia/os/library.h"
#include "ia/progress/lock.h"

namespace redat::ia::verbs {
namespace {

RdmaCore load() {
  const ForeignCall scope;
  const StandardStreamGuard guard;
  constexpr const char* kPurpose = "a verbs adapter";
  const Library verbs("libibverbs.so.1", kPurpose);
  const Library cm("librdmacm.so.1", kPurpose);
  RdmaCore core;
#define REDAT_FIND(name, version) verbs.bind(#name, version, core.name);
  REDAT_IBVERBS_FUNCTIONS(REDAT_FIND)
#undef REDAT_FIND
#define REDAT_FIND(name, version) cm.bind(#name, version, core.name);
  REDAT_RDMACM_FUNCTIONS(REDAT_FIND)
#undef REDAT_FIND
  if (cm.has("rdma_establish", "RDMACM_1.2")) {
    cm.bind("rdma_establish", "RDMACM_1.2", core.rdma_establish);
    cm.bind("rdma_init_qp_attr", "RDMACM_1.2", core.rdma_init_qp_attr);
  }
  if (verbs.has("ibv_is_fork_initialized", "IBVERBS_1.13"))
    verbs.bind("ibv_is_fork_initialized", "IBVERBS_1.13", core.ibv_is_fork_initialized);
  return core;
}

}  // namespace

const RdmaCore& rdma() {
  static const RdmaCore loaded = load();
  return loaded;
}

}  // namespace redat::ia::verbs
