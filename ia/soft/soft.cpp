// Shared memory where it reaches, and TCP elsewhere. A shm listener can be found only from its own host,
// network namespace and user, so trying it first makes the choice.
#include "ia/soft/adapter.h"
#include "ia/soft/shm/transport.h"
#include "ia/soft/tcp/transport.h"

namespace redat::ia::soft {
namespace {

const TransportEntry registered({
    .name = "soft",
    .open =
        [](const AdapterContext& context) {
          return soft::open_adapter(context, "soft", {shm::make_transport, tcp::make_transport});
        },
    .built_ins = [] { return soft::on_every_interface("redat-soft"); },
    .rank = 3,
});

}  // namespace
}  // namespace redat::ia::soft
