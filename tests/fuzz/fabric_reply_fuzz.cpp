// Any bytes as the reply to each fabric query: it gives a result or an Error, and reads nothing beyond them.
#include <algorithm>
#include <cstdlib>

#include "tests/tools/fabric/scripted_umad.h"
#include "tools/fabric/counters.h"
#include "tools/fabric/error.h"
#include "tools/fabric/sa.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace redat::fabric;
  scripted::subnet() = {};
  scripted::subnet().respond = [&](const scripted::Sent& request) {
    scripted::Bytes mad(data, data + size);
    // With another transaction id, the reply would only be skipped.
    if (size >= 16) std::copy_n(&request.mad[8], 8, &mad[8]);
    return std::vector<scripted::Delivery>{{mad}};
  };
  Channel channel(LocalPort{}, Patience{std::chrono::seconds(10), 1});
  const auto attempt = [](const auto& query) {
    try {
      query();
    } catch (const Error& error) {
      if (error.fault() == Fault::timeout || error.fault() == Fault::no_access) std::abort();
    }
  };
  attempt([&] { node_table(channel); });
  attempt([&] { find_node(channel, Lid{9}); });
  attempt([&] { find_path(channel, Lid{9}, kDefaultPartition); });
  attempt([&] { query_counters(channel, 9, 1, 0, kDefaultPartition); });
  return 0;
}
