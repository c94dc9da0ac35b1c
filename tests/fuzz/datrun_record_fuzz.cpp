// The lines between a datrun and the hosts that it has started, among which a login script may print
// anything.
#include "tests/fuzz/require.h"
#include "tools/datrun/record.h"

using redat::datrun::Record;
using redat::datrun::RecordReader;
using redat::fuzz::require;

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  RecordReader reader;
  reader.append(text + '\n');
  while (reader.next()) continue;
  reader.append(Record{Record::Kind::out, size, text}.encode());
  const std::optional<Record> record = reader.next();
  require(record && record->host == size && record->text == text && !reader.next(),
          "any text arrives whole, after any other lines");
  return 0;
}
