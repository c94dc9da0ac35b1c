#include "tools/datd/history_writer.h"

#include <sys/stat.h>

#include <boost/log/core/record_view.hpp>
#include <boost/log/sinks/text_file_backend.hpp>

#include "tools/admin/history_folder.h"
#include "tools/common/read_file.h"
#include "tools/datd/log.h"

namespace redat::datd {
namespace {

constexpr size_t kFilesOfAUser = 8;

// A crash or a full disk leaves half a line, which would spoil the next one too. Its failure is recorded
// again if it is still on its card.
void drop_torn_line(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const std::string text = tools::read_file(path, admin::kLargestHistoryMib);
  if (text.empty() || text.ends_with('\n')) return;
  tools::check_errno(truncate(path.c_str(), static_cast<off_t>(text.rfind('\n') + 1)),
                     ("cannot write " + path).c_str());
  say("removed the last line of " + path + ", which was cut short");
}

}  // namespace

// The backend is used without Boost.Log's core, which would offer each line to every user's files.
struct HistoryWriter::Files {
  boost::log::sinks::text_file_backend backend;
  std::string growing;
  const std::ostream* stream = nullptr;  // the backend does not report a failed write
};

HistoryWriter::HistoryWriter(const std::string& folder, size_t most_bytes)
    : files_(std::make_unique<Files>()) {
  namespace keywords = boost::log::keywords;
  // This mode is what keeps the failures from other users.
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
    tools::check_errno(-1, ("cannot make " + folder).c_str());
  files_->growing = admin::growing_history_file(folder);
  drop_torn_line(files_->growing);

  const size_t file_size = most_bytes / kFilesOfAUser;
  auto& backend = files_->backend;
  backend.set_file_name_pattern(files_->growing);
  backend.set_target_file_name_pattern(
      std::string(admin::kHistoryStem).append("-%N").append(admin::kHistorySuffix));
  backend.set_open_mode(std::ios::out | std::ios::app | std::ios::ate);
  backend.set_rotation_size(file_size);
  backend.enable_final_rotation(false);  // the next datd goes on in the same file
  backend.auto_flush();
  backend.set_open_handler([files = files_.get()](const std::ostream& stream) { files->stream = &stream; });
  backend.set_file_collector(boost::log::sinks::file::make_collector(
      keywords::target = folder, keywords::max_size = most_bytes - file_size));
  backend.scan_for_files();
}

HistoryWriter::~HistoryWriter() = default;

void HistoryWriter::append(const std::string& line) {
  files_->backend.consume({}, line);
  if (files_->stream == nullptr || !files_->stream->good())
    tools::check_errno(-1, ("cannot write " + files_->growing).c_str());
}

}  // namespace redat::datd
