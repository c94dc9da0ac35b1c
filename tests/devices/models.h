// What each driver accepts and does, from its source in rdma-core and Linux 6.12. Limits that depend on the
// card are those of a common one, but for a sixteenth of its queue depth, which an emulator is slow to fill.
// REDAT_TEST_DEVICE names the model in force.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace redat::test {

enum class Windows { none, advertised_only, working };
// `old_kernel` shares the queues with a forked child, and its libibverbs says so. `ofed4` shares them too,
// and its libraries end at IBVERBS_1.1 and RDMACM_1.0.
enum class Host { current, old_kernel, ofed4 };
enum class Fault { none, short_writes, big_endian_atomics };

struct Model {
  std::string_view name;
  std::string_view driver;
  uint32_t vendor;
  uint32_t part;
  int max_qp_wr;
  int max_sge;
  int max_sge_rd;
  uint32_t max_inline;
  bool atomics = false;
  bool shared_queues = true;
  Windows windows = Windows::none;
  bool connections = true;
  bool datagrams = true;  // never on iWARP
  bool infiniband = false;
  Host host = Host::current;

  bool counts_blocks = false;  // max_qp_wr is in 64-byte blocks, of which a send entry takes four or more
  bool leaves_errno = false;   // when it refuses a queue pair
  bool takes_first_segment = false;  // of a list, whatever the count
  bool inlines_one_segment = false;
  bool needs_aligned_results = false;  // of atomics
  bool needs_a_segment = false;        // in a receive
  bool garbles_empty_reads = false;    // they move the bytes of an earlier request
  bool zero_is_huge = false;           // a segment of no bytes means 2 GiB
  bool negates_errors = false;         // of posts
  bool erases_completions = true;      // of a destroyed queue pair

  bool iwarp = false;
  int no_listener = ECONNREFUSED;
  bool connect_fails_itself = false;     // rdma_connect returns that error
  bool reply_must_travel_alone = false;  // or the connect fails
  int status_after_fault = 0;            // of DISCONNECTED, when an operation has failed
  bool fences_only_sends = false;
  bool fails_fenced_reads = false;
  bool refuses_posts_in_error = false;
  bool loses_posts_in_error = false;
  bool refuses_error_while_closing = false;

  Fault fault = Fault::none;
};

constexpr Model kMlx5{.name = "mlx5",
                      .driver = "mlx5",
                      .vendor = 0x2c9,
                      .part = 4119,
                      .max_qp_wr = 32768 / 16,
                      .max_sge = 30,
                      .max_sge_rd = 30,
                      .max_inline = 512,
                      .atomics = true,
                      .windows = Windows::working,
                      .counts_blocks = true,
                      .zero_is_huge = true};

constexpr Model kIrdma{.name = "irdma",
                       .driver = "irdma",
                       .vendor = 0x8086,
                       .part = 0x159b,
                       .max_qp_wr = 4063 / 16,
                       .max_sge = 13,
                       .max_sge_rd = 13,
                       .max_inline = 101,
                       .shared_queues = false,
                       .windows = Windows::working,
                       .takes_first_segment = true,
                       .inlines_one_segment = true};

constexpr Model irdma_on_iwarp() {
  Model model = kIrdma;
  model.name = "irdma-iwarp";
  model.iwarp = true;
  model.no_listener = model.status_after_fault = ECONNRESET;
  return model;
}

constexpr Model kHfi1{.name = "hfi1",
                      .driver = "hfi1",
                      .vendor = 0x1175,
                      .part = 0x24f0,
                      .max_qp_wr = 16383 / 16,
                      .max_sge = 32,
                      .max_sge_rd = 32,
                      .max_inline = 0,
                      .atomics = true,
                      .infiniband = true,
                      .needs_aligned_results = true};

constexpr Model qib() {
  Model model = kHfi1;
  model.name = model.driver = "qib";
  model.part = 0x7322;
  return model;
}

constexpr Model mlx5_on_ofed4() {
  Model model = kMlx5;
  model.name = "ofed4";
  model.infiniband = true;
  model.host = Host::ofed4;
  return model;
}

constexpr Model faulty(std::string_view name, Fault fault) {
  Model model = kMlx5;
  model.name = name;
  model.fault = fault;
  return model;
}

constexpr Model kModels[] = {
    kMlx5,
    {.name = "mlx4",
     .driver = "mlx4",
     .vendor = 0x2c9,
     .part = 4099,
     .max_qp_wr = 16351 / 16,
     .max_sge = 32,
     .max_sge_rd = 30,
     .max_inline = 512,
     .atomics = true,
     .windows = Windows::working,
     .zero_is_huge = true},
    {.name = "bnxt_re",
     .driver = "bnxt_re",
     .vendor = 0x14e4,
     .part = 0x16d7,
     .max_qp_wr = 65407 / 16,
     .max_sge = 6,
     .max_sge_rd = 6,
     .max_inline = 96,
     .atomics = true,
     .windows = Windows::advertised_only,
     .leaves_errno = true},
    kIrdma,
    irdma_on_iwarp(),
    {.name = "cxgb4",
     .driver = "cxgb4",
     .vendor = 0x1425,
     .part = 0x6401,
     .max_qp_wr = 8191 / 16,
     .max_sge = 4,
     .max_sge_rd = 1,
     .max_inline = 280,
     .negates_errors = true,
     .erases_completions = false,
     .iwarp = true,
     .status_after_fault = ECONNRESET,
     .fences_only_sends = true,
     .refuses_posts_in_error = true,
     .refuses_error_while_closing = true},
    {.name = "siw",
     .driver = "siw",
     .vendor = 0x626d74,
     .part = 1,
     .max_qp_wr = 32768 / 16,
     .max_sge = 6,
     .max_sge_rd = 1,
     .max_inline = 80,
     .needs_a_segment = true,
     .garbles_empty_reads = true,
     .negates_errors = true,
     .erases_completions = false,
     .iwarp = true,
     .connect_fails_itself = true,
     .reply_must_travel_alone = true,
     .fails_fenced_reads = true,
     .loses_posts_in_error = true},
    kHfi1,
    qib(),
    // Of the next two, only the types of queue pair are the driver's.
    {.name = "mana",
     .driver = "unknown",
     .vendor = 0x1414,
     .part = 0xba,
     .max_qp_wr = 1024,
     .max_sge = 4,
     .max_sge_rd = 4,
     .max_inline = 0,
     .datagrams = false},
    {.name = "efa",
     .driver = "unknown",
     .vendor = 0x1d0f,
     .part = 0xefa1,
     .max_qp_wr = 1024,
     .max_sge = 4,
     .max_sge_rd = 4,
     .max_inline = 32,
     .connections = false},
    mlx5_on_ofed4(),
    {.name = "old-kernel",
     .driver = "rxe",
     .vendor = 0xffffff,
     .part = 0,
     .max_qp_wr = 1024,
     .max_sge = 32,
     .max_sge_rd = 32,
     .max_inline = 512,
     .atomics = true,
     .windows = Windows::working,
     .host = Host::old_kernel},
    faulty("short-writes", Fault::short_writes),
    faulty("big-endian-atomics", Fault::big_endian_atomics),
};

// The layer's count of the calls that may store into a queue.
struct QueueStores {
  std::atomic<uint64_t> all;  // posts, polls and arms
  std::atomic<uint64_t> requests;
};
extern "C" QueueStores device_model_stores;

inline const Model& model() {
  static const Model& chosen = []() -> const Model& {
    const char* name = std::getenv("REDAT_TEST_DEVICE");
    for (const Model& candidate : kModels) {
      if (name != nullptr && candidate.name == name) return candidate;
    }
    std::abort();
  }();
  return chosen;
}

}  // namespace redat::test
