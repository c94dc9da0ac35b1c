// What a stranger sends to the socket manager, in both dialects and either turn.
#include <algorithm>

#include "ia/verbs/socket_cm/dialects.h"
#include "tests/fuzz/require.h"

using namespace redat::ia;
using namespace redat::ia::verbs::stock;
using redat::fuzz::require;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes bytes = std::as_bytes(std::span(data, std::min(size, Buffer::kCapacity)));
  for (const Dialect* dialect : {&kDat2, &kDat12}) {
    for (const bool as_request : {true, false}) {
      const auto [said, problem] = dialect->read(bytes, as_request);
      require(said || !problem.empty() || bytes.size() < Buffer::kCapacity, "a full buffer gets a verdict");
      if (!said || said->step == Step::refuse) continue;
      require((said->step == Step::request) == as_request, "the message is in turn");
      const Buffer written = dialect->write(*said, Address());
      const std::optional<Said> again = dialect->read(written.bytes(), as_request).said;
      require(again && again->step == said->step &&
                  std::ranges::equal(again->private_data, said->private_data) &&
                  again->offer.from.queue_pair == said->offer.from.queue_pair,
              "what was read can be written and read again");
    }
  }
  return 0;
}
