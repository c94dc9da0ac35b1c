// A key file, the last field of a dat.conf line, and an adapter's name.
#include <stdexcept>

#include "conf/key_file.h"
#include "conf/options.h"
#include "tests/fuzz/require.h"

namespace {

using namespace redat;
using fuzz::require;

void read_keys(std::string_view text) {
  const std::vector<conf::SharedKey> keys = conf::parse_keys(text);
  std::string again;
  for (const conf::SharedKey& key : keys) again += conf::key_line(key);
  require(conf::parse_keys(again) == keys, "keys survive a round trip");
}

void read_options(std::string_view text) {
  const conf::PortRange ports = conf::Options::parse(text).ports.value_or(conf::PortRange());
  require(ports.low >= 1024 && ports.low <= ports.high, "a range holds ports that any user may take");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  for (const auto read : {read_keys, read_options}) {
    try {
      read(text);
    } catch (const std::invalid_argument& error) {
      require(*error.what() != '\0', "a refusal has a reason");
    }
  }
  if (const auto name = conf::AddressedName::parse(text))
    require("redat-" + name->transport + '-' + name->device == text, "a name is its parts");
  return 0;
}
