#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/admin/folder_notices.h"
#include "tools/admin/selector.h"

namespace redat::admin {

// Follows the journals of every adapter in a scope, from the moment it is made. Applications tell no
// one when they write, so it polls. It holds each table open, and so still gets the last events of a process
// that has ended.
class Watcher {
 public:
  // Throws Failure.
  Watcher(Scope scope, const v1::Filter& filter);

  // Waits a moment, then gives what has happened since the last call, which may be nothing.
  v1::WatchEventsResponse next();

 private:
  struct Followed {
    AdapterReader adapter;
    uint64_t next_event = 0;
  };

  // The cards that have appeared.
  std::set<ObjectId> wait();
  void scan(const std::set<ObjectId>& appeared, bool from_now);
  void follow(const Folder& folder, const ObjectId& id, bool from_now);
  // Whether the adapter is still open, perhaps under a card that it has made again.
  bool still_open(AdapterReader& adapter);
  // Returns whether the adapter is still open.
  bool drain(Followed& followed);
  void report_unseen(const ObjectId& id);

  Scope scope_;
  Selector selector_;
  FolderNotices notices_;
  std::chrono::steady_clock::time_point next_scan_;
  std::map<ObjectId, Followed> followed_;
  std::set<ObjectId> known_;  // each card is considered once
  std::set<std::string> listing_warnings_;
  std::chrono::steady_clock::time_point last_busy_;
  std::vector<v1::Event> events_;
  Warnings warnings_;
};

}  // namespace redat::admin
