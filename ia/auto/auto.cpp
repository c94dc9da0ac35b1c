// The adapter that gives each connection the best transport that both ends have: shm, verbs, or TCP.
#include "ia/auto/offload.h"
#include "ia/os/settings.h"
#include "ia/soft/adapter.h"
#include "ia/soft/shm/transport.h"
#include "ia/soft/tcp/transport.h"

namespace redat::ia::automatic {
namespace {

std::unique_ptr<Adapter> open_adapter(const AdapterContext& asked) {
  AdapterContext context = asked;
  if (context.device.empty()) context.device = default_interface();
  context.options.key_by_default = text_setting("REDAT_KEY_FILE") != conf::kNoKey;
  return soft::open_adapter(context, "auto", {shm::make_transport, tcp::make_transport},
                            find_device(context));
}

std::vector<BuiltIn> list_built_ins() {
  std::vector<BuiltIn> adapters = soft::on_every_interface("redat-auto");
  adapters.front().device = default_interface();
  return adapters;
}

const TransportEntry registered(
    {.name = "auto", .open = open_adapter, .built_ins = list_built_ins, .rank = -1});

}  // namespace
}  // namespace redat::ia::automatic
