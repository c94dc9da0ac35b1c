/* Each object's attributes (given at creation), parameters (reported by its query call) and the mask that
 * selects among them: the part that DAT 2.0 and 1.2 share. dat_structures.h and dat_masks.h have the rest. */
#ifndef _DAT_OBJECTS_H_
#define _DAT_OBJECTS_H_

#include <dat2/dat_types.h>

/* A count that the provider cannot report. */
#define DAT_VALUE_UNKNOWN ((DAT_COUNT)(-2))

/* ---- Memory ---- */

typedef struct dat_pz_param {
  DAT_IA_HANDLE ia_handle;
} DAT_PZ_PARAM;

typedef enum dat_pz_param_mask { DAT_PZ_FIELD_IA_HANDLE = 0x01, DAT_PZ_FIELD_ALL = 0x01 } DAT_PZ_PARAM_MASK;

/* ---- Event dispatchers and notification objects ---- */

typedef enum dat_evd_state {
  DAT_EVD_STATE_ENABLED = 0x01,
  DAT_EVD_STATE_DISABLED = 0x02,
  DAT_EVD_STATE_WAITABLE = 0x04,
  DAT_EVD_STATE_UNWAITABLE = 0x08,
  DAT_EVD_STATE_CONFIG_NOTIFY = 0x10,
  DAT_EVD_STATE_CONFIG_SOLICITED = 0x20,
  DAT_EVD_STATE_CONFIG_THRESHOLD = 0x30
} DAT_EVD_STATE;

typedef struct dat_evd_param {
  DAT_IA_HANDLE ia_handle;
  DAT_COUNT evd_qlen;
  DAT_EVD_STATE evd_state;
  DAT_CNO_HANDLE cno_handle;
  DAT_EVD_FLAGS evd_flags;
} DAT_EVD_PARAM;

typedef enum dat_evd_param_mask {
  DAT_EVD_FIELD_IA_HANDLE = 0x01,
  DAT_EVD_FIELD_EVD_QLEN = 0x02,
  DAT_EVD_FIELD_EVD_STATE = 0x04,
  DAT_EVD_FIELD_CNO = 0x08,
  DAT_EVD_FIELD_EVD_FLAGS = 0x10,
  DAT_EVD_FIELD_ALL = 0x1F
} DAT_EVD_PARAM_MASK;

/* ---- Endpoints ---- */

typedef enum dat_service_type {
  DAT_SERVICE_TYPE_RC
#if DAT_VERSION_MAJOR >= 2
  ,
  DAT_SERVICE_TYPE_EXTENSION_BASE
#endif
} DAT_SERVICE_TYPE;

typedef enum dat_ep_state {
  DAT_EP_STATE_UNCONNECTED,
  DAT_EP_STATE_UNCONFIGURED_UNCONNECTED,
  DAT_EP_STATE_RESERVED,
  DAT_EP_STATE_UNCONFIGURED_RESERVED,
  DAT_EP_STATE_PASSIVE_CONNECTION_PENDING,
  DAT_EP_STATE_UNCONFIGURED_PASSIVE,
  DAT_EP_STATE_ACTIVE_CONNECTION_PENDING,
  DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING,
  DAT_EP_STATE_UNCONFIGURED_TENTATIVE,
  DAT_EP_STATE_CONNECTED,
  DAT_EP_STATE_DISCONNECT_PENDING,
  DAT_EP_STATE_DISCONNECTED,
  DAT_EP_STATE_COMPLETION_PENDING
#if DAT_VERSION_MAJOR >= 2
  ,
  DAT_EP_STATE_CONNECTED_SINGLE_PATH,
  DAT_EP_STATE_CONNECTED_MULTI_PATH
#endif
} DAT_EP_STATE;

#define DAT_EP_STATE_ERROR DAT_EP_STATE_DISCONNECTED

typedef DAT_UINT64 DAT_EP_PARAM_MASK;
#define DAT_EP_FIELD_IA_HANDLE (UINT64_C(1) << 0)
#define DAT_EP_FIELD_EP_STATE (UINT64_C(1) << 1)
#define DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE (UINT64_C(1) << 12)
#define DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE (UINT64_C(1) << 13)
#define DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE (UINT64_C(1) << 14)
#define DAT_EP_FIELD_EP_ATTR_QOS (UINT64_C(1) << 15)
#define DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS (UINT64_C(1) << 16)
#define DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS (UINT64_C(1) << 17)
#define DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS (UINT64_C(1) << 18)
#define DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS (UINT64_C(1) << 19)
#define DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV (UINT64_C(1) << 20)
#define DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV (UINT64_C(1) << 21)
#define DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN (UINT64_C(1) << 22)
#define DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT (UINT64_C(1) << 23)
#define DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW (UINT64_C(1) << 24)
#define DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV (UINT64_C(1) << 25)
#define DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV (UINT64_C(1) << 26)
#define DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR (UINT64_C(1) << 27)
#define DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR (UINT64_C(1) << 28)
#define DAT_EP_FIELD_EP_ATTR_NUM_PROVIDER_ATTR (UINT64_C(1) << 29)
#define DAT_EP_FIELD_EP_ATTR_PROVIDER_SPECIFIC_ATTR (UINT64_C(1) << 30)
#define DAT_EP_FIELD_EP_ATTR_ALL UINT64_C(0x7ffff000)

/* ---- Shared receive queues ---- */

#define DAT_WATERMARK_INFINITE ((DAT_COUNT)(-1))
#define DAT_HW_DEFAULT DAT_WATERMARK_INFINITE
#define DAT_SRQ_LW_DEFAULT 0

typedef struct dat_srq_attr {
  DAT_COUNT max_recv_dtos;
  DAT_COUNT max_recv_iov;
  DAT_COUNT low_watermark;
} DAT_SRQ_ATTR;

typedef enum dat_srq_param_mask {
  DAT_SRQ_FIELD_IA_HANDLE = 0x001,
  DAT_SRQ_FIELD_SRQ_STATE = 0x002,
  DAT_SRQ_FIELD_PZ_HANDLE = 0x004,
  DAT_SRQ_FIELD_MAX_RECV_DTO = 0x008,
  DAT_SRQ_FIELD_MAX_RECV_IOV = 0x010,
  DAT_SRQ_FIELD_LOW_WATERMARK = 0x020,
  DAT_SRQ_FIELD_AVAILABLE_DTO_COUNT = 0x040,
  DAT_SRQ_FIELD_OUTSTANDING_DTO_COUNT = 0x080,
  DAT_SRQ_FIELD_ALL = 0x0FF
} DAT_SRQ_PARAM_MASK;

/* ---- Service points and their requests ---- */

typedef struct dat_psp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_CONN_QUAL conn_qual;
  DAT_EVD_HANDLE evd_handle;
  DAT_PSP_FLAGS psp_flags;
} DAT_PSP_PARAM;

typedef enum dat_psp_param_mask {
  DAT_PSP_FIELD_IA_HANDLE = 0x01,
  DAT_PSP_FIELD_CONN_QUAL = 0x02,
  DAT_PSP_FIELD_EVD_HANDLE = 0x04,
  DAT_PSP_FIELD_PSP_FLAGS = 0x08,
  DAT_PSP_FIELD_ALL = 0x0F
} DAT_PSP_PARAM_MASK;

typedef struct dat_rsp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_CONN_QUAL conn_qual;
  DAT_EVD_HANDLE evd_handle;
  DAT_EP_HANDLE ep_handle;
} DAT_RSP_PARAM;

typedef enum dat_rsp_param_mask {
  DAT_RSP_FIELD_IA_HANDLE = 0x01,
  DAT_RSP_FIELD_CONN_QUAL = 0x02,
  DAT_RSP_FIELD_EVD_HANDLE = 0x04,
  DAT_RSP_FIELD_EP_HANDLE = 0x08,
  DAT_RSP_FIELD_ALL = 0x0F
} DAT_RSP_PARAM_MASK;

/* The pointers are valid until the request is accepted, rejected or handed off. */
typedef struct dat_cr_param {
  DAT_IA_ADDRESS_PTR remote_ia_address_ptr;
  DAT_PORT_QUAL remote_port_qual;
  DAT_COUNT private_data_size;
  DAT_PVOID private_data;
  DAT_EP_HANDLE local_ep_handle;
} DAT_CR_PARAM;

typedef enum dat_cr_param_mask {
  DAT_CR_FIELD_REMOTE_IA_ADDRESS_PTR = 0x01,
  DAT_CR_FIELD_REMOTE_PORT_QUAL = 0x02,
  DAT_CR_FIELD_PRIVATE_DATA_SIZE = 0x04,
  DAT_CR_FIELD_PRIVATE_DATA = 0x08,
  DAT_CR_FIELD_LOCAL_EP_HANDLE = 0x10,
  DAT_CR_FIELD_ALL = 0x1F
} DAT_CR_PARAM_MASK;

#endif
