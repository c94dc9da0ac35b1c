// The loops of loops.h on UCX's tagged messages, single-threaded.
#include <ucp/api/ucp.h>

#include <cstring>
#include <memory>
#include <thread>

#include "tools/compare/loops.h"

namespace redat::compare {
namespace {

void check(ucs_status_t status, const char* what) {
  if (status != UCS_OK) throw std::runtime_error(std::string(what) + ": " + ucs_status_string(status));
}

// Its objects last for the process.
class Tags {
 public:
  struct Shared {
    std::array<std::array<std::byte, 4096>, 2> addresses;
    std::array<std::atomic<bool>, 2> ready{};  // stored after the address
  };

  Tags(Shared& shared, bool client, const std::string&) {
    ucp_params_t wanted{};
    wanted.field_mask = UCP_PARAM_FIELD_FEATURES;
    wanted.features = UCP_FEATURE_TAG;
    ucp_context_h context = nullptr;
    check(ucp_init(&wanted, nullptr, &context), "ucp_init");
    ucp_worker_params_t mode{};
    mode.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    mode.thread_mode = UCS_THREAD_MODE_SINGLE;
    check(ucp_worker_create(context, &mode, &worker_), "ucp_worker_create");
    ucp_address_t* address = nullptr;
    size_t size = 0;
    check(ucp_worker_get_address(worker_, &address, &size), "ucp_worker_get_address");
    if (size > shared.addresses[client].size()) throw std::runtime_error("the worker's address is too long");
    std::memcpy(shared.addresses[client].data(), address, size);
    shared.ready[client] = true;
    while (!shared.ready[!client]) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ucp_ep_params_t peer{};
    peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    peer.address = reinterpret_cast<const ucp_address_t*>(shared.addresses[!client].data());
    check(ucp_ep_create(worker_, &peer, &endpoint_), "ucp_ep_create");

    sending_.op_attr_mask = receiving_.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    sending_.user_data = &sent_;
    receiving_.user_data = &received_;
    sending_.cb.send = count;
    receiving_.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t*, void* counter) {
      count(request, status, counter);
    };
  }

  std::byte* memory() { return memory_->data(); }
  void send(size_t offset, size_t size) {
    started(ucp_tag_send_nbx(endpoint_, memory() + offset, size, 1, &sending_), sent_);
  }
  void expect(size_t offset, size_t size) {
    started(ucp_tag_recv_nbx(worker_, memory() + offset, size, 1, ~ucp_tag_t{}, &receiving_), received_);
  }
  void await_sent() { await(sent_); }
  void await_received() { await(received_); }
  void idle() { ucp_worker_progress(worker_); }

 private:
  // An operation that fails is never counted, so the round's deadline ends the program.
  static void count(void* request, ucs_status_t status, void* counter) {
    if (status == UCS_OK) ++*static_cast<uint64_t*>(counter);
    ucp_request_free(request);
  }
  static void started(ucs_status_ptr_t request, uint64_t& counter) {
    if (request == nullptr) ++counter;
  }
  void await(uint64_t& counter) {
    while (counter == 0) idle();
    --counter;
  }

  std::unique_ptr<LoopBuffer> memory_ = std::make_unique<LoopBuffer>();
  ucp_worker_h worker_ = nullptr;
  ucp_ep_h endpoint_ = nullptr;
  ucp_request_param_t sending_{}, receiving_{};
  uint64_t sent_ = 0, received_ = 0;
};

}  // namespace
}  // namespace redat::compare

int main(int argc, char** argv) {
  using namespace redat::compare;
  return run_program(argc, argv, 0, "",
                     [](std::array<unsigned, 2> cpus) { return serve_rounds<Tags>({}, cpus); });
}
