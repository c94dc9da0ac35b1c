// What one datrun may send another: private data and frames. Whatever decodes must encode to the same bytes.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "tools/datrun/wire.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace redat::datrun;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::optional<Greeting> greeting = decode_greeting(input);
  if (greeting && greeting->version == kWireVersion && !input.starts_with(encode(*greeting))) std::abort();
  const std::optional<Message> message = decode_message(input);
  if (message && encode(*message) != std::vector{std::string(input)}) std::abort();
  return 0;
}
