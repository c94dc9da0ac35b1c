// One check's own adapter and endpoint. Whatever is not as expected throws, and the text is the verdict's.
#pragma once

#include "tools/selftest/protocol.h"

namespace redat::selftest {

// Where the responder listens.
struct Contact {
  tools::Address address;
  DAT_CONN_QUAL qualifier = 0;
};

using Completion = DAT_DTO_COMPLETION_EVENT_DATA;

void require(bool condition, const std::string& otherwise);

class Trial {
 public:
  Trial(const std::string& adapter_name, const Contact& responder);

  // Makes a new endpoint, and starts to connect it. `filler` follows the order.
  void dial(Order::Kind kind, const tools::Endpoint::Shape& shape = {}, std::string_view filler = {},
            std::chrono::microseconds timeout = kPatience);
  // And waits until it is established. Returns the accept's private data.
  std::string connect(Order::Kind kind, const tools::Endpoint::Shape& shape = {},
                      std::string_view filler = {});

  // The next event of each stream.
  DAT_EVENT connection_event() const;
  DAT_EVENT expect(int number) const;
  Completion completed(DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS) const;
  Completion received(DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS) const;

  // Into the start of the sink.
  void post_receive(size_t length = kLargest, DAT_UINT64 cookie = 0) const;
  // Sends the command, and waits for the answer.
  Completion ask(const Command& command);
  // The start of the responder's memory, as its CPU sees it. It arrives in the sink.
  std::span<uint8_t> show(size_t length);
  DAT_RMR_TRIPLET remote(size_t offset, size_t length) const;

  tools::Adapter adapter;
  Contact contact;
  tools::Evd receives;
  tools::Evd requests;
  tools::Evd connections;
  Memory source;
  Memory sink;
  Memory commands;
  tools::Handle<dat_srq_free> shared_queue;
  std::optional<tools::Endpoint> endpoint;
  Welcome welcome{};
};

}  // namespace redat::selftest
