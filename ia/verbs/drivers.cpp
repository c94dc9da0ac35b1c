// Paths that start with providers/ are in rdma-core, and the others in Linux 6.12's drivers/infiniband/.
#include "ia/verbs/drivers.h"

#include <sys/utsname.h>

#include <cstdint>
#include <cstring>

namespace redat::ia::verbs {
namespace {

// providers/mlx4/qp.c
constexpr Driver kMlx4{.name = "mlx4", .posts_in_user_space = true};

// providers/mlx5/verbs.c, mlx5_calc_sq_size: the unit is 64 bytes, and every entry has room for a bind.
constexpr Driver kMlx5{.name = "mlx5", .units_per_send = 4, .posts_in_user_space = true};

// providers/bnxt_re/verbs.c: a post of a datagram now and then modifies the queue pair.
constexpr Driver kBnxtRe{.name = "bnxt_re"};

// providers/irdma/uverbs.c: a post to a failed queue pair asks the kernel for a flush.
// hw/irdma/cm.c: the connecting side sends an empty first message by itself.
// Before rdma-core 44, irdma_upost_send inlines sg_list[0] alone, as i40iw did for the same cards.
constexpr Driver kIrdma{.name = "irdma", .inlines_one_segment = true, .passive_may_send_first = true};

// sw/rdmavt/qp.c, rvt_qp_valid_operation
constexpr Driver kHfi1{.name = "hfi1", .needs_aligned_results = true};
constexpr Driver kQib{.name = "qib", .needs_aligned_results = true};

// providers/cxgb4/qp.c, c4iw_post_send: only a send takes a fence.
// hw/cxgb4/cm.c: peer2peer is on by default.
constexpr Driver kCxgb4{.name = "cxgb4", .unreliable_fence = true, .passive_may_send_first = true};

// providers/siw/siw.c, push_recv_wqe. sw/siw/siw_qp.c: siw_activate_tx_from_sq fails a fenced read, and with
// siw_activate_tx it garbles an empty one. sw/siw/siw_cm.c: siw_connect blocks. The passive side must wait,
// though the driver lets it send: siw_recv_mpa_rr fails a connect if data has arrived behind the reply.
constexpr Driver kSiw{.name = "siw",
                      .needs_a_segment = true,
                      .garbles_empty_reads = true,
                      .unreliable_fence = true,
                      .omits_last_receive = true,
                      .connects_synchronously = true};

// sw/rxe/rxe_req.c: after a retry, a fence waits for ever for the reads behind it, and binds run again.
// sw/rxe/rxe_resp.c, check_rkey and do_complete; sw/rxe/rxe_comp.c, COMPST_ERROR_RETRY.
constexpr Driver kRxe{.name = "rxe",
                      .unreliable_fence = true,
                      .repeats_binds = true,
                      .ignores_window_bounds = true,
                      .retries_for_ever = true,
                      .answers_failure_late = true};

constexpr Driver kUnknown;

constexpr std::uint32_t kAnyVendor = UINT32_MAX;

struct Match {
  std::uint32_t vendor;
  const Driver& driver;
  std::uint32_t first_part = 0;
  std::uint32_t last_part = UINT32_MAX;
};

// The first that fits counts. A device's name would not do, since udev changes it.
constexpr Match kMatches[] = {
    {0x0002c9, kMlx4, 0x1002, 0x1010},
    {0x0002c9, kMlx4, 0x6340, 0x676e},
    {0x0002c9, kMlx5},
    {0x0015b3, kMlx5},
    {0x0014e4, kBnxtRe},
    {kAnyVendor, kHfi1, 0x24f0, 0x24f1},  // it gives the start of the card's GUID as its vendor
    {0x001175, kQib},
    {0x008086, kIrdma},
    {0x001425, kCxgb4},
    {0x626d74, kSiw},
    {0xffffff, kRxe},
};

}  // namespace

const Driver& driver_of(const ibv_device_attr& device) {
  for (const Match& match : kMatches) {
    if ((device.vendor_id == match.vendor || match.vendor == kAnyVendor) &&
        device.vendor_part_id >= match.first_part && device.vendor_part_id <= match.last_part)
      return match.driver;
  }
  return kUnknown;
}

bool kernel_is_at_least(const char* release) {
  utsname system{};
  return uname(&system) == 0 && strverscmp(system.release, release) >= 0;
}

}  // namespace redat::ia::verbs
