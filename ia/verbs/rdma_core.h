// The host's libibverbs and librdmacm, each loaded when the first adapter needs it. Posting and polling are
// inline in their headers and go straight to the driver, so they are not here.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

// The macro would need the symbol at link time.
#undef ibv_query_port

namespace redat::ia::verbs {

// Each with the symbol version that the headers describe. None may be newer than IBVERBS_1.1 or RDMACM_1.0,
// where the libraries of Mellanox OFED 4 end.
#define REDAT_IBVERBS_FUNCTIONS(X)           \
  X(ibv_ack_async_event, "IBVERBS_1.1")      \
  X(ibv_ack_cq_events, "IBVERBS_1.1")        \
  X(ibv_alloc_pd, "IBVERBS_1.1")             \
  X(ibv_close_device, "IBVERBS_1.1")         \
  X(ibv_create_ah, "IBVERBS_1.1")            \
  X(ibv_create_comp_channel, "IBVERBS_1.0")  \
  X(ibv_create_cq, "IBVERBS_1.1")            \
  X(ibv_create_qp, "IBVERBS_1.1")            \
  X(ibv_create_srq, "IBVERBS_1.1")           \
  X(ibv_dealloc_pd, "IBVERBS_1.1")           \
  X(ibv_dereg_mr, "IBVERBS_1.1")             \
  X(ibv_destroy_ah, "IBVERBS_1.1")           \
  X(ibv_destroy_comp_channel, "IBVERBS_1.0") \
  X(ibv_destroy_cq, "IBVERBS_1.1")           \
  X(ibv_destroy_qp, "IBVERBS_1.1")           \
  X(ibv_destroy_srq, "IBVERBS_1.1")          \
  X(ibv_event_type_str, "IBVERBS_1.1")       \
  X(ibv_free_device_list, "IBVERBS_1.1")     \
  X(ibv_get_async_event, "IBVERBS_1.1")      \
  X(ibv_get_cq_event, "IBVERBS_1.1")         \
  X(ibv_get_device_list, "IBVERBS_1.1")      \
  X(ibv_get_device_name, "IBVERBS_1.1")      \
  X(ibv_modify_qp, "IBVERBS_1.1")            \
  X(ibv_open_device, "IBVERBS_1.1")          \
  X(ibv_query_device, "IBVERBS_1.1")         \
  X(ibv_query_gid, "IBVERBS_1.1")            \
  X(ibv_query_pkey, "IBVERBS_1.1")           \
  X(ibv_query_port, "IBVERBS_1.1")           \
  X(ibv_query_qp, "IBVERBS_1.1")             \
  X(ibv_reg_mr, "IBVERBS_1.1")               \
  X(ibv_wc_status_str, "IBVERBS_1.1")

#define REDAT_RDMACM_FUNCTIONS(X)             \
  X(rdma_accept, "RDMACM_1.0")                \
  X(rdma_ack_cm_event, "RDMACM_1.0")          \
  X(rdma_bind_addr, "RDMACM_1.0")             \
  X(rdma_connect, "RDMACM_1.0")               \
  X(rdma_create_event_channel, "RDMACM_1.0")  \
  X(rdma_create_id, "RDMACM_1.0")             \
  X(rdma_destroy_event_channel, "RDMACM_1.0") \
  X(rdma_destroy_id, "RDMACM_1.0")            \
  X(rdma_disconnect, "RDMACM_1.0")            \
  X(rdma_event_str, "RDMACM_1.0")             \
  X(rdma_get_cm_event, "RDMACM_1.0")          \
  X(rdma_listen, "RDMACM_1.0")                \
  X(rdma_notify, "RDMACM_1.0")                \
  X(rdma_reject, "RDMACM_1.0")                \
  X(rdma_resolve_addr, "RDMACM_1.0")          \
  X(rdma_resolve_route, "RDMACM_1.0")         \
  X(rdma_set_option, "RDMACM_1.0")

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define REDAT_DECLARE(name, version) decltype(&::name) name = nullptr;

struct Ibverbs {
  REDAT_IBVERBS_FUNCTIONS(REDAT_DECLARE)
  // Null before rdma-core 35.
  decltype(&::ibv_is_fork_initialized) ibv_is_fork_initialized = nullptr;
};

struct Rdmacm {
  REDAT_RDMACM_FUNCTIONS(REDAT_DECLARE)
  // Null before rdma-core 23, so on RHEL 7. There librdmacm has to start each queue pair itself.
  decltype(&::rdma_establish) rdma_establish = nullptr;
  decltype(&::rdma_init_qp_attr) rdma_init_qp_attr = nullptr;
};

#undef REDAT_DECLARE

// Each throws, naming what is missing, if its library cannot be loaded. The first call uses the process's
// allocator.
const Ibverbs& rdma();
const Rdmacm& rdmacm();

}  // namespace redat::ia::verbs
