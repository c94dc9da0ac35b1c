// Stands in for a datrun, on loopback, with bytes that the test spells out in hex.
//
//   tree_peer PORT|listen PRIVATE_DATA [FRAME...]
//
// It sends the first frame once connected, and one more for each that it receives. It prints, one a line:
// its port if it listens, the other side's private data, and every frame received.
#include <cstdio>
#include <string>
#include <vector>

#include "tools/common/dat_objects.h"

namespace {

using namespace redat::tools;

constexpr std::chrono::seconds kDeadline{120};
constexpr size_t kSlot = size_t{16} << 10;
constexpr size_t kSlots = 16;  // to receive; as many follow to send

std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), {}, 16));
  return bytes;
}

void print_hex(std::string_view bytes) {
  for (const char byte : bytes) std::printf("%02x", static_cast<unsigned char>(byte));
  std::puts("");
}

DAT_EVENT next(const Evd& evd) {
  DAT_EVENT event;
  if (!evd.wait(event, kDeadline)) throw std::runtime_error("no event came");
  return event;
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Adapter adapter("redat-soft");
  const Evd requests(adapter, 4, DAT_EVD_CR_FLAG);
  const Evd connections(adapter, 4, DAT_EVD_CONNECTION_FLAG);
  const Evd receives(adapter, kSlots, DAT_EVD_DTO_FLAG);
  const Evd sends(adapter, kSlots, DAT_EVD_DTO_FLAG);
  std::vector<char> memory(2 * kSlots * kSlot);
  const Region region(adapter, memory.data(), memory.size());
  const Endpoint endpoint(adapter, receives, sends, connections, {kSlots, kSlots});
  for (size_t slot = 0; slot < kSlots; ++slot) {
    DAT_LMR_TRIPLET buffer = region.local(slot * kSlot, kSlot);
    endpoint.post_recv(buffer, slot);
  }

  const Listener listener(adapter, requests);
  if (arguments.at(0) == "listen") {
    std::puts(std::to_string(listener.qualifier()).c_str());
    DAT_CR_HANDLE request = next(requests).event_data.cr_arrival_event_data.cr_handle;
    print_hex(private_data(request));
    endpoint.accept(request, from_hex(arguments.at(1)));
    next(connections);
  } else {
    endpoint.connect(adapter.address(), std::stoul(arguments[0]), kDeadline, from_hex(arguments.at(1)));
    const DAT_CONNECTION_EVENT_DATA answer = next(connections).event_data.connect_event_data;
    print_hex({static_cast<const char*>(answer.private_data), static_cast<size_t>(answer.private_data_size)});
  }

  for (size_t turn = 0; turn < kSlots; ++turn) {
    if (turn + 2 < arguments.size()) {
      const size_t offset = (kSlots + turn) * kSlot;
      DAT_LMR_TRIPLET buffer =
          region.local(offset, from_hex(arguments[turn + 2]).copy(&memory[offset], kSlot));
      endpoint.post_send(buffer, 0);
    }
    const DAT_DTO_COMPLETION_EVENT_DATA received = next(receives).event_data.dto_completion_event_data;
    if (received.status != DAT_DTO_SUCCESS) break;
    print_hex({&memory[turn * kSlot], received.transfered_length});
  }
}
