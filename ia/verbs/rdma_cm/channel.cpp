#include "ia/verbs/rdma_cm/channel.h"

#include <cstring>
#include <utility>

#include "ia/os/log.h"

namespace redat::ia::verbs {
namespace {

constexpr int kEventsPerTurn = 64;

CmEvent copy_of(const rdma_cm_event& event) {
  CmEvent copy;
  copy.type = event.event;
  copy.status = event.status;
  if (event.id->qp_type == IBV_QPT_UD) {
    copy.datagram = event.param.ud;
  } else {
    copy.connection = event.param.conn;
  }
  // Both kinds of parameters begin with these two.
  if (event.param.conn.private_data != nullptr) {
    copy.data_size = event.param.conn.private_data_len;
    std::memcpy(copy.data.data(), event.param.conn.private_data, copy.data_size);
  }
  return copy;
}

}  // namespace

CmChannel::CmChannel(Engine& engine, std::function<void()> on_removal)
    : on_removal_(std::move(on_removal)),
      channel_(own(foreign(rdmacm().rdma_create_event_channel),
                   "open /dev/infiniband/rdma_cm (the rdma_ucm module)")),
      watch_(engine) {
  adopt_descriptor(channel_->fd);
  watch_.start(channel_->fd, EPOLLIN, [this](std::uint32_t) {
    int count = 0;
    while (count < kEventsPerTurn && dispatch_one()) ++count;
    return count > 0;
  });
}

CmId CmChannel::create_id(CmHandler* handler, rdma_port_space space) {
  rdma_cm_id* id = nullptr;
  if (foreign(rdmacm().rdma_create_id, channel_.get(), &id, handler, space) != 0)
    fail_errno(errno, "create an rdma_cm id");
  return CmId(id);
}

void CmChannel::disconnect(CmId id) noexcept {
  id->context = nullptr;
  if (rdmacm().rdma_disconnect(id.get()) != 0) return;
  try {
    rdma_cm_id* const key = id.get();
    disconnecting_.emplace(key, std::move(id));
  } catch (const std::bad_alloc&) {
    // The request has been sent once, which is nearly always enough.
  }
}

bool CmChannel::dispatch_one() {
  rdma_cm_event* raw = nullptr;
  if (foreign(rdmacm().rdma_get_cm_event, channel_.get(), &raw) != 0) return false;
  CmEvent event = copy_of(*raw);
  rdma_cm_id* const id = raw->id;
  // A request's id starts with its listener's context. An id with none may go once the event is acknowledged.
  auto* const handler = static_cast<CmHandler*>(id->context);
  foreign(rdmacm().rdma_ack_cm_event, raw);

  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
    id->context = nullptr;
    event.request.reset(id);
  }
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    on_removal_();
  } else if (handler != nullptr) {
    log(Level::debug, "verbs: ", rdmacm().rdma_event_str(event.type), ", status ", event.status);
    handler->on_cm_event(event);
  } else if (event.type != RDMA_CM_EVENT_ESTABLISHED && event.type != RDMA_CM_EVENT_ADDR_CHANGE) {
    disconnecting_.erase(id);
  }
  return true;
}

Address local_address(rdma_cm_id& id) { return Address::from(rdma_get_local_addr(&id)).value_or(Address()); }

Address remote_address(rdma_cm_id& id) { return Address::from(rdma_get_peer_addr(&id)).value_or(Address()); }

void check_fits(Bytes data, std::size_t limit) {
  if (data.size() > limit) {
    fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE,
         std::to_string(data.size()) + " bytes of private data exceed the limit of " + std::to_string(limit));
  }
}

rdma_conn_param carrying(Bytes data, std::size_t limit) {
  check_fits(data, limit);
  rdma_conn_param parameters{};
  parameters.private_data = data.data();
  parameters.private_data_len = static_cast<std::uint8_t>(data.size());
  return parameters;
}

}  // namespace redat::ia::verbs
