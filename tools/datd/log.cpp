#include "tools/datd/log.h"

#include <boost/core/null_deleter.hpp>
#include <boost/log/core.hpp>
#include <boost/log/sinks/sync_frontend.hpp>
#include <boost/log/sinks/text_ostream_backend.hpp>
#include <boost/log/sources/logger.hpp>
#include <boost/log/sources/record_ostream.hpp>
#include <iostream>

#include "tools/common/escape.h"

namespace redat::datd {
namespace {

namespace logging = boost::log;

// No time stamp, since the journal adds its own.
logging::sources::logger_mt make_logger() {
  const auto sink =
      boost::make_shared<logging::sinks::synchronous_sink<logging::sinks::text_ostream_backend>>();
  sink->locked_backend()->add_stream({&std::clog, boost::null_deleter()});
  sink->locked_backend()->auto_flush();
  logging::core::get()->add_sink(sink);
  return {};
}

}  // namespace

void say(const std::string& text) {
  static logging::sources::logger_mt logger = make_logger();
  BOOST_LOG(logger) << "datd: " << tools::escape(text);
}

}  // namespace redat::datd
