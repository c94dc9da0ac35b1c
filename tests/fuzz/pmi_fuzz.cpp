// What a rank may write to its PMI socket. The first byte sets the size of the pieces in which it arrives.
#include <cstdint>
#include <string>
#include <string_view>

#include "tests/fuzz/require.h"
#include "tools/datrun/pmi_session.h"

namespace {

using namespace redat;
using fuzz::require;

// Every reply is one line, within the limit, that a client can parse.
void check_reply(std::string_view reply) {
  if (reply.empty()) return;
  require(reply.size() <= pmi::kMaxLine && reply.find('\n') == reply.size() - 1);
  const pmi::Fields fields(reply.substr(0, reply.size() - 1));
  require(fields.fault().empty() && !fields.command().empty() && fields.find("rc").has_value());
}

std::string converse(std::string_view input, size_t piece) {
  datrun::PmiWorld world{4, "job", {}};
  datrun::PmiSession session(world);
  pmi::LineSplitter splitter;
  std::string replies;
  for (size_t offset = 0; offset < input.size(); offset += piece) {
    splitter.append(input.substr(offset, piece));
    while (const std::optional<pmi::Line> line = splitter.next()) {
      require(line->text.size() <= pmi::kMaxLine);
      const std::string released = session.accepts(*line) ? "" : session.release();
      const std::string reply = session.answer(*line);
      check_reply(released);
      check_reply(reply);
      replies += released + reply;
    }
  }
  return replies;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view input(reinterpret_cast<const char*>(data) + 1, size - 1);
  require(converse(input, data[0] + 1U) == converse(input, size));
  return 0;
}
