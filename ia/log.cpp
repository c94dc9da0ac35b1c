#include "ia/log.h"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <boost/log/attributes/constant.hpp>
#include <boost/log/attributes/value_extraction.hpp>
#include <boost/log/core.hpp>
#include <boost/log/sinks/basic_sink_backend.hpp>
#include <boost/log/sinks/unlocked_frontend.hpp>
#include <boost/log/sources/record_ostream.hpp>
#include <boost/smart_ptr/make_shared_object.hpp>
#include <cstdio>
#include <ctime>

#include "ia/cancellation.h"

namespace redat::ia {
namespace {

namespace logging = boost::log;

constexpr std::array<const char*, 5> kLevelNames{"off", "error", "warning", "info", "debug"};

// The application may use Boost.Log too. Our sink takes only the records with this attribute.
constexpr const char* kLevelAttribute = "RedatLevel";

std::string escaped(const std::string& text) {
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    std::array<char, 5> code{character};
    if (byte < 0x20 || byte >= 0x7f) std::snprintf(code.data(), code.size(), "\\x%02x", byte);
    result += code.data();
  }
  return result;
}

std::string timestamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm utc{};
  gmtime_r(&now.tv_sec, &utc);
  std::array<char, 48> text{};
  const std::size_t used = std::strftime(text.data(), text.size(), "%FT%T", &utc);
  std::snprintf(&text[used], text.size() - used, ".%06ldZ", now.tv_nsec / 1000);
  return text.data();
}

// One write() a line keeps the lines of several threads and processes whole, with no lock.
class StderrBackend : public logging::sinks::basic_sink_backend<logging::sinks::concurrent_feeding> {
 public:
  static void consume(const logging::record_view& record) {
    const Uncancellable held;
    const Level level = logging::extract_or_default<Level>(kLevelAttribute, record, Level::error);
    const std::string line = timestamp() + " redat[" + std::to_string(getpid()) + "] " + name_of(level) +
                             ": " + escaped(logging::extract_or_throw<std::string>("Message", record)) + "\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  }
};

logging::core_ptr core_with_sink() {
  auto sink = boost::make_shared<logging::sinks::unlocked_sink<StderrBackend>>();
  sink->set_filter(
      [](const logging::attribute_value_set& values) { return values.count(kLevelAttribute) != 0; });
  logging::core::get()->add_sink(sink);
  return logging::core::get();
}

}  // namespace

std::optional<Level> level_named(std::string_view name) {
  for (std::size_t index = 0; index < kLevelNames.size(); ++index) {
    if (strcasecmp(std::string(name).c_str(), kLevelNames[index]) == 0) return static_cast<Level>(index);
  }
  return {};
}

const char* name_of(Level level) { return kLevelNames[static_cast<std::size_t>(level)]; }

void write_log(Level level, const std::string& message) noexcept {
  try {
    // Never destroyed: a background thread may log while the process exits.
    static const auto* const core = new logging::core_ptr(core_with_sink());
    logging::attribute_set attributes;
    attributes.insert(kLevelAttribute, logging::attributes::constant<Level>(level));
    logging::record record = (*core)->open_record(attributes);
    if (!record) return;
    logging::record_ostream(record) << message << std::flush;
    (*core)->push_record(std::move(record));
  } catch (const std::exception&) {
    // Out of memory: the line is lost, and the caller goes on.
  }
}

}  // namespace redat::ia
