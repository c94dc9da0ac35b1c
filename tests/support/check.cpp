#include "tests/support/check.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <thread>

namespace redat::test {
namespace {

constexpr auto kFunctions = std::to_array<std::string_view>({// clang-format off
    "dat_cno_create", "dat_cno_fd_create", "dat_cno_free", "dat_cno_modify_agent", "dat_cno_query",
    "dat_cno_trigger", "dat_cno_wait", "dat_cr_accept", "dat_cr_handoff", "dat_cr_query", "dat_cr_reject",
    "dat_csp_create", "dat_csp_free", "dat_csp_query", "dat_ep_common_connect", "dat_ep_connect",
    "dat_ep_create", "dat_ep_create_with_srq", "dat_ep_disconnect", "dat_ep_dup_connect", "dat_ep_free",
    "dat_ep_get_status", "dat_ep_modify", "dat_ep_post_rdma_read", "dat_ep_post_rdma_read_to_rmr",
    "dat_ep_post_rdma_write", "dat_ep_post_recv", "dat_ep_post_send", "dat_ep_post_send_with_invalidate",
    "dat_ep_query", "dat_ep_recv_query", "dat_ep_reset", "dat_ep_set_watermark",
    "dat_evd_clear_unwaitable", "dat_evd_create", "dat_evd_dequeue", "dat_evd_disable", "dat_evd_enable",
    "dat_evd_free", "dat_evd_modify_cno", "dat_evd_post_se", "dat_evd_query", "dat_evd_resize",
    "dat_evd_set_unwaitable", "dat_evd_wait", "dat_extension_op", "dat_get_consumer_context",
    "dat_get_handle_type", "dat_ia_close", "dat_ia_openv", "dat_ia_query", "dat_lmr_create",
    "dat_lmr_free", "dat_lmr_query", "dat_lmr_sync_rdma_read", "dat_lmr_sync_rdma_write", "dat_psp_create",
    "dat_psp_create_any", "dat_psp_free", "dat_psp_query", "dat_pz_create", "dat_pz_free", "dat_pz_query",
    "dat_registry_add_provider", "dat_registry_list_providers", "dat_registry_providers_related",
    "dat_registry_remove_provider", "dat_rmr_bind", "dat_rmr_create", "dat_rmr_create_for_ep",
    "dat_rmr_free", "dat_rmr_query", "dat_rsp_create", "dat_rsp_free", "dat_rsp_query",
    "dat_set_consumer_context", "dat_srq_create", "dat_srq_free", "dat_srq_post_recv", "dat_srq_query",
    "dat_srq_resize", "dat_srq_set_lw", "dat_strerror"
});
// clang-format on
static_assert(std::is_sorted(kFunctions.begin(), kFunctions.end()));

// Relaxed, so that keeping the record orders nothing and hides no race from the thread sanitizer.
std::array<std::atomic<bool>, kFunctions.size()> exercised;

void record(std::string_view call) {
  const std::string_view name = call.substr(0, call.find('('));
  const auto* found = std::lower_bound(kFunctions.begin(), kFunctions.end(), name);
  if (found != kFunctions.end() && *found == name) {
    exercised[found - kFunctions.begin()].store(true, std::memory_order_relaxed);
  }
}

}  // namespace

void fail(const std::string& what, Where where) {
  throw std::runtime_error(std::string(where.file) + ":" + std::to_string(where.line) + ": " + what);
}

void require(bool condition, const char* what, Where where) {
  if (!condition) fail(std::string("not true: ") + what, where);
}

long require_system(long result, const char* what, Where where) {
  if (result == -1) fail(std::string(what) + ": " + strerrordesc_np(errno), where);
  return result;
}

void require_success(DAT_RETURN result, const char* call, Where where) {
  if (result != DAT_SUCCESS) fail(std::string(call) + " gave " + describe(result), where);
  record(call);
}

std::string describe(DAT_RETURN result) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  if (dat_strerror(result, &type, &subtype) != DAT_SUCCESS) return "code " + std::to_string(result);
  return *subtype == '\0' ? type : std::string(type) + " (" + subtype + ")";
}

void eventually(const char* what, const std::function<bool()>& condition, Where where) {
  const auto deadline = Clock::now() + kPatience;
  while (!condition()) {
    if (Clock::now() > deadline) fail(std::string("never true: ") + what, where);
    std::this_thread::sleep_for(200us);
  }
}

std::vector<std::string> declared_functions() { return {kFunctions.begin(), kFunctions.end()}; }

std::vector<std::string> take_exercised_functions() {
  std::vector<std::string> names;
  for (size_t i = 0; i < kFunctions.size(); ++i) {
    if (exercised[i].exchange(false, std::memory_order_relaxed)) names.emplace_back(kFunctions[i]);
  }
  return names;
}

}  // namespace redat::test
