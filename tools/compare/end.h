#pragma once

#include <array>

#include "tools/common/dat_objects.h"

namespace redat::compare {

constexpr size_t kMessage = sizeof(uint64_t);
constexpr std::chrono::seconds kPatience{60};

// One end of a connection that carries single words.
struct End {
  End(const std::string& name, size_t queue_depth) : depth(queue_depth), adapter(name) {}

  DAT_EVENT await(DAT_EVENT_NUMBER wanted) const {
    DAT_EVENT event{};
    if (!connections.wait(event, kPatience) || event.event_number != wanted) {
      throw std::runtime_error("there was no " + tools::describe(wanted));
    }
    return event;
  }
  void accept() const {
    endpoint.accept(await(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle);
  }

  alignas(64) std::array<uint64_t, 3> words{};
  size_t depth;
  tools::Adapter adapter;
  tools::Evd receives{adapter, depth, DAT_EVD_DTO_FLAG};
  tools::Evd requests{adapter, depth, DAT_EVD_DTO_FLAG};
  tools::Evd connections{adapter, depth,
                         static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG)};
  tools::Region region{adapter, words.data(), sizeof words};
  DAT_LMR_TRIPLET out = region.local(0, kMessage);
  DAT_LMR_TRIPLET in = region.local(kMessage, kMessage);
  tools::Endpoint endpoint{adapter, receives, requests, connections, {depth, depth}};
};

}  // namespace redat::compare
