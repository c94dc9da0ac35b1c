/* Collective operations, for providers that offload them to the fabric. Programs include
 * <dat2/dat_ib_extensions.h>.
 *
 * redat's provider has none of them. Given a valid handle, each macro returns DAT_MODEL_NOT_SUPPORTED, or
 * DAT_NOT_IMPLEMENTED if the adapter's dat.conf line names one of uDAPL's libraries, and no event follows.
 * A program should look for the attributes below, and otherwise use sends and RDMA.
 *
 * The comments only outline what each operation is for, after its namesake in MPI; a provider that offers
 * it defines the details. `root` is a rank, and `context` comes back in a DAT_IB_COLLECTIVE_EVENT. */
#ifndef _DAT_IB_COLLECTIVES_H_
#define _DAT_IB_COLLECTIVES_H_

#include <dat2/dat_ib_types.h>

/* Provider-specific attributes, one for each operation offered. */
#define DAT_IB_COLL_ALLGATHER "DAT_COLL_ALLGATHER"
#define DAT_IB_COLL_ALLGATHERV "DAT_COLL_ALLGATHERV"
#define DAT_IB_COLL_ALLREDUCE "DAT_COLL_ALLREDUCE"
#define DAT_IB_COLL_ALLTOALL "DAT_COLL_ALLTOALL"
#define DAT_IB_COLL_ALLTOALLV "DAT_COLL_ALLTOALLV"
#define DAT_IB_COLL_BARRIER "DAT_COLL_BARRIER"
#define DAT_IB_COLL_BROADCAST "DAT_COLL_BROADCAST"
#define DAT_IB_COLL_GATHER "DAT_COLL_GATHER"
#define DAT_IB_COLL_GATHERV "DAT_COLL_GATHERV"
#define DAT_IB_COLL_READ_CLOCK "DAT_COLL_READ_CLOCK"
#define DAT_IB_COLL_REDUCE "DAT_COLL_REDUCE"
#define DAT_IB_COLL_REDUCE_SCATTER "DAT_COLL_REDUCE_SCATTER"
#define DAT_IB_COLL_SCAN "DAT_COLL_SCAN"
#define DAT_IB_COLL_SCATTER "DAT_COLL_SCATTER"
#define DAT_IB_COLL_SCATTERV "DAT_COLL_SCATTERV"
#define DAT_IB_COLL_SET_CLOCK "DAT_COLL_SET_CLOCK"

/* ---- Groups ---- */

typedef DAT_HANDLE DAT_IB_COLLECTIVE_HANDLE;
typedef void* DAT_IB_COLLECTIVE_MEMBER;
typedef unsigned int DAT_IB_COLLECTIVE_ID;
typedef unsigned int DAT_IB_COLLECTIVE_RANK;

/* How a group's ranks are spread over hosts. */
typedef struct dat_ib_collective_group {
  int local_size;
  int local_rank;
  int* local_ranks;
  int external_size;
  int external_rank;
  int* external_ranks;
  int* intranode_table;
  int* internode_table;
  int is_comm_world;
} DAT_IB_COLLECTIVE_GROUP;

/* Creates this process's identity for groups on the adapter. *member gets an opaque address of *size
 * bytes, for the program to pass to the other ranks. `progress` is a function for the provider to call
 * while it waits. */
#define dat_ib_collective_create_member(ia, progress, member, size)                             \
  dat_extension_op((DAT_HANDLE)(ia), DAT_IB_COLLECTIVE_CREATE_MEMBER_OP, (DAT_PVOID)(progress), \
                   (DAT_IB_COLLECTIVE_MEMBER*)(member), (DAT_UINT32*)(size))

/* Frees what dat_ib_collective_create_member() made. */
#define dat_ib_collective_free_member(ia, member) \
  dat_extension_op((DAT_HANDLE)(ia), DAT_IB_COLLECTIVE_FREE_MEMBER_OP, (DAT_IB_COLLECTIVE_MEMBER)(member))

/* Forms a group of `count` members, in which this process has the rank `self`. Every member calls it with
 * the same `id`. `layout` says which ranks share a host. The group's handle, and later its completions,
 * arrive on `evd`. */
#define dat_ib_collective_create_group(members, count, self, id, layout, evd, pz, context)                   \
  dat_extension_op((DAT_HANDLE)(evd), DAT_IB_COLLECTIVE_CREATE_GROUP_OP,                                     \
                   (DAT_IB_COLLECTIVE_MEMBER*)(members), (DAT_COUNT)(count), (DAT_IB_COLLECTIVE_RANK)(self), \
                   (DAT_IB_COLLECTIVE_ID)(id), (DAT_IB_COLLECTIVE_GROUP*)(layout), (DAT_PZ_HANDLE)(pz),      \
                   (DAT_CONTEXT)(context))

/* Frees this process's handle of the group. */
#define dat_ib_collective_free_group(group) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_FREE_GROUP_OP)

/* ---- Synchronising ---- */

/* Completes once every rank of the group has called it. */
#define dat_ib_collective_barrier(group, context, flags)                                      \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_BARRIER_OP, (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* Sets the clock that the group shares to `ticks`. */
#define dat_ib_collective_set_clock(group, ticks, context)                                   \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SET_CLOCK_OP, (DAT_UINT64)(ticks), \
                   (DAT_CONTEXT)(context))

/* Stores the time of the group's clock in *ticks. */
#define dat_ib_collective_read_clock(group, ticks) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_READ_CLOCK_OP, (DAT_UINT64*)(ticks))

/* ---- Moving data ---- */

/* Copies the `size` bytes at the root's `data` to `data` on every other rank. */
#define dat_ib_collective_broadcast(group, data, size, root, context, flags)                  \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_BROADCAST_OP, (DAT_PVOID)(data),    \
                   (DAT_COUNT)(size), (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* Splits the root's `from` into equal parts, and gives each rank its part in `to`. */
#define dat_ib_collective_scatter(group, from, from_size, to, to_size, root, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SCATTER_OP, (DAT_PVOID)(from),     \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size),            \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* As scatter, but the arrays from_sizes and `offsets` give each rank's part of `from`. */
#define dat_ib_collective_scatterv(group, from, from_sizes, offsets, to, to_size, root, context, flags)    \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SCATTERV_OP, (DAT_PVOID)(from),                  \
                   (DAT_COUNT*)(from_sizes), (DAT_COUNT*)(offsets), (DAT_PVOID)(to), (DAT_COUNT)(to_size), \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* Collects every rank's `from` in the root's `to`, in the order of the ranks. */
#define dat_ib_collective_gather(group, from, from_size, to, to_size, root, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_GATHER_OP, (DAT_PVOID)(from),     \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size),           \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* As gather, but the arrays to_sizes and `offsets` give each rank's place in `to`. */
#define dat_ib_collective_gatherv(group, from, from_size, to, to_sizes, offsets, root, context, flags)     \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_GATHERV_OP, (DAT_PVOID)(from),                   \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT*)(to_sizes), (DAT_COUNT*)(offsets), \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* As gather, but every rank gets the result. */
#define dat_ib_collective_allgather(group, from, from_size, to, to_size, context, flags)                  \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLGATHER_OP, (DAT_PVOID)(from),                \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* As gatherv, but every rank gets the result. */
#define dat_ib_collective_allgatherv(group, from, from_size, to, to_sizes, offsets, context, flags)        \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLGATHERV_OP, (DAT_PVOID)(from),                \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT*)(to_sizes), (DAT_COUNT*)(offsets), \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* Sends part j of rank i's `from` to part i of rank j's `to`. All parts are of one size. */
#define dat_ib_collective_alltoall(group, from, from_size, to, to_size, context, flags)                   \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLTOALL_OP, (DAT_PVOID)(from),                 \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* As alltoall, but arrays give the size and offset of each part, on both sides. */
#define dat_ib_collective_alltoallv(group, from, from_sizes, from_offsets, to, to_sizes, to_offsets, \
                                    context, flags)                                                  \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLTOALLV_OP, (DAT_PVOID)(from),           \
                   (DAT_COUNT*)(from_sizes), (DAT_COUNT*)(from_offsets), (DAT_PVOID)(to),            \
                   (DAT_COUNT*)(to_sizes), (DAT_COUNT*)(to_offsets), (DAT_CONTEXT)(context),         \
                   (DAT_COMPLETION_FLAGS)(flags))

/* ---- Reducing ---- */

typedef enum dat_ib_collective_data_type {
  DAT_IB_COLLECTIVE_TYPE_INT8,
  DAT_IB_COLLECTIVE_TYPE_UINT8,
  DAT_IB_COLLECTIVE_TYPE_INT16,
  DAT_IB_COLLECTIVE_TYPE_UINT16,
  DAT_IB_COLLECTIVE_TYPE_INT32,
  DAT_IB_COLLECTIVE_TYPE_UINT32,
  DAT_IB_COLLECTIVE_TYPE_INT64,
  DAT_IB_COLLECTIVE_TYPE_UINT64,
  DAT_IB_COLLECTIVE_TYPE_FLOAT,
  DAT_IB_COLLECTIVE_TYPE_DOUBLE,
  DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE,
  DAT_IB_COLLECTIVE_TYPE_SHORT_INT,
  DAT_IB_COLLECTIVE_TYPE_2INT,
  DAT_IB_COLLECTIVE_TYPE_FLOAT_INT,
  DAT_IB_COLLECTIVE_TYPE_LONG_INT,
  DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT
} DAT_IB_COLLECTIVE_DATA_TYPE;

typedef enum dat_ib_collective_reduce_data_op {
  DAT_IB_COLLECTIVE_REDUCE_OP_MAX,
  DAT_IB_COLLECTIVE_REDUCE_OP_MIN,
  DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
  DAT_IB_COLLECTIVE_REDUCE_OP_PROD,
  DAT_IB_COLLECTIVE_REDUCE_OP_LAND,
  DAT_IB_COLLECTIVE_REDUCE_OP_BAND,
  DAT_IB_COLLECTIVE_REDUCE_OP_LOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_BOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_LXOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_BXOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC,
  DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC
} DAT_IB_COLLECTIVE_REDUCE_DATA_OP;

/* Combines all ranks' `from` by `op`, element by element, in the root's `to`. `type` is that of an
 * element. */
#define dat_ib_collective_reduce(group, from, from_size, to, to_size, op, type, root, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_REDUCE_OP, (DAT_PVOID)(from),               \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size),                     \
                   (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),       \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* As reduce, but every rank gets the result. */
#define dat_ib_collective_allreduce(group, from, from_size, to, to_size, op, type, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLREDUCE_OP, (DAT_PVOID)(from),         \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size),                  \
                   (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),    \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* As reduce, but the result is split among the ranks, by the array to_sizes. */
#define dat_ib_collective_reduce_scatter(group, from, from_size, to, to_sizes, op, type, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP, (DAT_PVOID)(from),          \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT*)(to_sizes),                      \
                   (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),          \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

/* As reduce, but each rank gets the result over the ranks up to its own. */
#define dat_ib_collective_scan(group, from, from_size, to, to_size, op, type, context, flags)   \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SCAN_OP, (DAT_PVOID)(from),           \
                   (DAT_COUNT)(from_size), (DAT_PVOID)(to), (DAT_COUNT)(to_size),               \
                   (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type), \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

#endif
