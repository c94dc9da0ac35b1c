#pragma once

#include <map>
#include <string>

#include "tools/admin/folder_notices.h"
#include "tools/datd/history_writer.h"

namespace redat::datd {

// Copies each failure from its adapter's card to the history, once, also across restarts of datd. Each user
// has files of their own, so nobody's failures push out another's.
class Recorder {
 public:
  // Throws std::runtime_error if the scope's history folder cannot be used, or another datd writes to it.
  Recorder(admin::Scope scope, size_t most_bytes_of_a_user);

  // Readable when record_noticed() has work.
  int descriptor() const { return notices_.descriptor(); }
  // These throw std::runtime_error if the runtime folder cannot be read.
  void record_noticed();
  void record_all();

 private:
  struct Progress {
    uint64_t next = 0;      // the first journal number that has not been looked at
    bool finished = false;  // the adapter has closed, and all its failures are recorded
  };

  void record(const admin::Folder& folder, const admin::ObjectId& id);
  void append(const admin::AdapterReader& adapter, const state::Event& event);

  admin::Scope scope_;
  size_t most_bytes_;
  tools::UniqueFd lock_;
  admin::FolderNotices notices_;
  std::map<admin::ObjectId, Progress> progress_;
  std::map<uid_t, HistoryWriter> writers_;
  std::map<uid_t, std::string> complaints_;  // a full disk is logged once
};

}  // namespace redat::datd
