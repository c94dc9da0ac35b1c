#include "ia/verbs/rdma_cm/blocking.h"

#include "ia/os/survive.h"

namespace redat::ia::verbs {

Connector::Connector(rdma_cm_id& id, const rdma_conn_param& offer) {
  const auto* const data = static_cast<const std::byte*>(offer.private_data);
  private_data_.assign(data, data + offer.private_data_len);
  std::function<void()> call = [this, &id, parameters = offer]() mutable {
    parameters.private_data = private_data_.data();
    error_.store(foreign(rdmacm().rdma_connect, &id, &parameters) == 0 ? 0 : errno,
                 std::memory_order_release);
    done_.set();
  };
  const ForeignCall allocating;
  thread_.emplace("redat-connect", Thread::Stack::small, std::move(call));
}

Connector::~Connector() {
  const ForeignCall allocating;
  thread_.reset();
}

void Remains::destroy() noexcept {
  connector.reset();
  id.reset();
  pair.reset();
  for (auto& parent : parents) parent.reset();
}

void destroy_in_background(std::shared_ptr<Remains> remains) noexcept {
  survive([&] {
    std::function<void()> destroy = [remains] { remains->destroy(); };
    const ForeignCall allocating;
    Thread("redat-close", Thread::Stack::small, std::move(destroy)).detach();
  });
}

}  // namespace redat::ia::verbs
