#include "tools/admin/folder_notices.h"

#include <sys/inotify.h>

#include <cstring>
#include <filesystem>

namespace redat::admin {

FolderNotices::FolderNotices(uint32_t changes)
    : changes_(changes), inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

Folder FolderNotices::watch(const Scope& scope) const {
  // Before looking, so that no folder appears unnoticed in between.
  inotify_add_watch(inotify_.get(),
                    std::filesystem::absolute(scope.folder + "/..").lexically_normal().c_str(), IN_CREATE);
  Folder folder(scope);
  for (const std::string& path : folder.paths())
    inotify_add_watch(inotify_.get(), path.c_str(), changes_ | IN_MASK_ADD);
  return folder;
}

FolderNotices::Batch FolderNotices::take() const {
  Batch batch;
  char buffer[16384];
  for (ssize_t size = 0; (size = read(inotify_.get(), buffer, sizeof buffer)) > 0;) {
    inotify_event notice{};
    for (const char* at = buffer; at < buffer + size; at += sizeof notice + notice.len) {
      std::memcpy(&notice, at, sizeof notice);
      batch.overflowed |= (notice.mask & IN_Q_OVERFLOW) != 0;
      batch.new_folder |= (notice.mask & IN_ISDIR) != 0;
      if (const auto id = card_id(notice.len == 0 ? "" : at + sizeof notice)) batch.cards.insert(*id);
    }
  }
  return batch;
}

}  // namespace redat::admin
