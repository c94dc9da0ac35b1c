// iWARP's connection rules, played over the InfiniBand connection manager.
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <set>
#include <string>
#include <utility>

#include "tests/devices/layer.h"

namespace redat::test {
namespace {

using Lock = std::unique_lock<std::recursive_mutex>;

constexpr int kRejectNoService = 8;
// siw's; cxgb4 waits for a minute.
constexpr auto kAnswerTimeout = std::chrono::seconds(10);
constexpr const char* kFolder = "/dev/shm/device-model-";

struct Connections {
  std::set<rdma_cm_id*> awaiting_answer;
  std::set<rdma_cm_id*> listening;
  std::condition_variable_any answered;
};

Connections& connections() {
  static auto* const state = new Connections;
  return *state;
}

Pair* pair_of(const rdma_cm_id* id) {
  for (auto& [number, pair] : layer().pairs) {
    if (pair.id == id) return &pair;
  }
  return nullptr;
}

std::string listener_file(uint16_t port) { return kFolder + ("port-" + std::to_string(port)); }

// iWARP carries more private data, and does not pad it. So it goes through a file, whose name is sent.
std::string store(const void* data, size_t size) {
  static std::atomic<unsigned> count;
  std::string name = kFolder + std::to_string(getpid()) + '-' + std::to_string(count++);
  std::ofstream(name).write(static_cast<const char*>(data), static_cast<std::streamsize>(size));
  return name;
}

void load(rdma_conn_param& parameters) {
  thread_local std::array<char, 256> data;
  const auto* const name = static_cast<const char*>(parameters.private_data);
  parameters.private_data_len = 0;
  if (name == nullptr || *name == '\0') return;
  std::ifstream file(name);
  parameters.private_data_len = static_cast<uint8_t>(file.read(data.data(), data.size()).gcount());
  parameters.private_data = data.data();
  unlink(name);
}

int call_with_stored_data(decltype(&rdma_connect) call, rdma_cm_id* id, rdma_conn_param parameters) {
  const std::string name = store(parameters.private_data, parameters.private_data_len);
  parameters.private_data = name.c_str();
  parameters.private_data_len = static_cast<uint8_t>(name.size() + 1);
  return call(id, &parameters);
}

// As the driver does. Nothing is repeated for want of a receive.
bool start(const Pair& pair, const rdma_conn_param* accepted) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (pair.in_error || rdma_init_qp_attr(pair.id, &attributes, &mask) != 0) return false;
    if (accepted != nullptr) {
      attributes.max_dest_rd_atomic = accepted->responder_resources;
      attributes.max_rd_atomic = accepted->initiator_depth;
    }
    attributes.retry_cnt = 6;
    attributes.rnr_retry = 0;
    attributes.min_rnr_timer = 1;
    if (REAL(ibv_modify_qp)(pair.handle, &attributes, mask) != 0) return false;
  }
  return true;
}

void translate(rdma_cm_event& event) {
  Pair* const pair = pair_of(event.id);
  switch (event.event) {
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      return load(event.param.conn);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      load(event.param.conn);
      event.event = pair != nullptr && start(*pair, nullptr) && rdma_establish(event.id) == 0
                        ? RDMA_CM_EVENT_ESTABLISHED
                        : RDMA_CM_EVENT_CONNECT_ERROR;
      break;
    case RDMA_CM_EVENT_REJECTED:
      load(event.param.conn);
      event.status = event.status == kRejectNoService ? -model().no_listener : -ECONNREFUSED;
      break;
    case RDMA_CM_EVENT_DISCONNECTED:
      REAL(rdma_disconnect)(event.id);
      if (pair == nullptr) break;
      event.status = pair->faulted ? -model().status_after_fault : 0;
      move_to_error(*pair);
      break;
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      break;
    default:
      return;
  }
  connections().awaiting_answer.erase(event.id);
  connections().answered.notify_all();
}

}  // namespace

void terminate_stream(Pair& pair) {
  if (!std::exchange(pair.faulted, true) && pair.id != nullptr) REAL(rdma_disconnect)(pair.id);
}

}  // namespace redat::test

using namespace redat::test;

int rdma_listen(rdma_cm_id* id, int backlog) {
  if (const int result = REAL(rdma_listen)(id, backlog); result != 0 || !model().iwarp) return result;
  const Lock lock(layer().mutex);
  connections().listening.insert(id);
  return std::ofstream(listener_file(rdma_get_src_port(id))) ? 0 : -1;
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* offer) {
  if (!model().iwarp) return REAL(rdma_connect)(id, offer);
  if (model().connect_fails_itself && access(listener_file(rdma_get_dst_port(id)).c_str(), F_OK) != 0) {
    errno = model().no_listener;
    return -1;
  }
  const Lock lock(layer().mutex);
  layer().pairs.at(offer->qp_num).id = id;
  const int result = call_with_stored_data(REAL(rdma_connect), id, *offer);
  if (result == 0) connections().awaiting_answer.insert(id);
  return result;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* answer) {
  if (!model().iwarp) return REAL(rdma_accept)(id, answer);
  const Lock lock(layer().mutex);
  Pair& pair = layer().pairs.at(answer->qp_num);
  pair.id = id;
  if (model().reply_must_travel_alone)
    pair.silent_until = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  errno = ECONNRESET;
  return start(pair, answer) ? call_with_stored_data(REAL(rdma_accept), id, *answer) : -1;
}

int rdma_reject(rdma_cm_id* id, const void* data, uint8_t size) {
  if (!model().iwarp) return REAL(rdma_reject)(id, data, size);
  const std::string name = store(data, size);
  return REAL(rdma_reject)(id, name.c_str(), static_cast<uint8_t>(name.size() + 1));
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (const int result = REAL(rdma_get_cm_event)(channel, event); result != 0 || !model().iwarp)
    return result;
  const Lock lock(layer().mutex);
  translate(**event);
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  if (model().iwarp) {
    Lock lock(layer().mutex);
    connections().answered.wait_for(lock, kAnswerTimeout,
                                    [id] { return !connections().awaiting_answer.contains(id); });
    connections().awaiting_answer.erase(id);
    if (connections().listening.erase(id) != 0) unlink(listener_file(rdma_get_src_port(id)).c_str());
    if (Pair* const pair = pair_of(id)) pair->id = nullptr;
  }
  return REAL(rdma_destroy_id)(id);
}
