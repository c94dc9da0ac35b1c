#pragma once

#include <set>

#include "tools/admin/folder.h"

namespace redat::admin {

// Tells which cards of a scope change, through inotify. Notices can be lost, so a user also scans now and
// then.
class FolderNotices {
 public:
  struct Batch {
    std::set<ObjectId> cards;
    bool new_folder = false;  // it may be a runtime folder
    bool overflowed = false;
  };

  // `changes` is a mask of inotify's events.
  explicit FolderNotices(uint32_t changes);

  // For poll(); -1 if the user's inotify instances have run out.
  int descriptor() const { return inotify_.get(); }
  // The scope's folders as they are now. Each change from this call on is noticed.
  Folder watch(const Scope& scope) const;
  // Does not wait.
  Batch take() const;

 private:
  uint32_t changes_;
  tools::UniqueFd inotify_;
};

}  // namespace redat::admin
