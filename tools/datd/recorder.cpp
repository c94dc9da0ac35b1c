#include "tools/datd/recorder.h"

#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "tools/admin/history_folder.h"
#include "tools/admin/history_reader.h"
#include "tools/admin/messages.h"
#include "tools/datd/log.h"

namespace redat::datd {
namespace {

tools::UniqueFd claim_history(const std::string& path) {
  if (path.find('%') != path.npos)
    throw std::runtime_error("Boost.Log takes the % in " + path + " for a pattern");
  const std::filesystem::path whole = std::filesystem::absolute(path + '/').lexically_normal().parent_path();
  std::error_code ignored;  // mkdir() has the better words
  std::filesystem::create_directories(whole.parent_path(), ignored);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    tools::check_errno(-1, ("cannot make " + path).c_str());
  const ia::Fd folder = admin::find_history_folder(path, false);
  tools::UniqueFd lock(tools::check_errno(openat(folder.get(), "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600),
                                          ("cannot write to " + path).c_str()));
  // Some cluster file systems have no locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw std::runtime_error("another datd writes to " + path);
  return lock;
}

// In order, from number `first` on. The card holds few, and the journal loses its oldest to any event.
std::map<uint64_t, state::Event> failures_from(const admin::AdapterReader& adapter, uint64_t first) {
  std::map<uint64_t, state::Event> found;
  const auto add = [&](const std::vector<state::Event>& events) {
    for (const state::Event& event : events) {
      if (event.number >= first && event.failed != 0 && admin::ends_connection(event))
        found[event.number] = event;
    }
  };
  add(adapter.failures());
  if (found.size() + 1 >= state::kCardFailures) add(adapter.journal(first).events);
  return found;
}

}  // namespace

Recorder::Recorder(admin::Scope scope, size_t most_bytes_of_a_user)
    : scope_(std::move(scope)),
      most_bytes_(most_bytes_of_a_user),
      lock_(claim_history(scope_.history)),
      notices_(IN_MODIFY) {
  // An earlier datd may have recorded some of what the cards hold.
  admin::Warnings ignored;
  const admin::Folder folder(scope_);
  uint64_t oldest = UINT64_MAX;
  for (const admin::ObjectId& id : folder.list(ignored)) {
    const auto adapter = folder.open(id, ignored);
    const std::vector<state::Event> failures = adapter ? adapter->failures() : std::vector<state::Event>();
    if (failures.empty()) continue;
    progress_.try_emplace(id);
    oldest = std::min(oldest, failures.front().time);
  }
  admin::read_history(scope_, oldest, ignored, [&](const admin::RecordedFailure& failure) {
    if (const auto known = progress_.find(failure.adapter); known != progress_.end())
      known->second.next = std::max(known->second.next, failure.number + 1);
  });
  record_all();
}

void Recorder::record_noticed() {
  const admin::FolderNotices::Batch batch = notices_.take();
  if (!batch.cards.empty()) {
    const admin::Folder folder(scope_);
    for (const admin::ObjectId& id : batch.cards) record(folder, id);
  }
  if (batch.new_folder || batch.overflowed) record_all();
}

void Recorder::record_all() {
  admin::Warnings unread;
  const admin::Folder folder = notices_.watch(scope_);
  const std::vector<admin::ObjectId> present = folder.list(unread);
  for (const admin::ObjectId& id : present) record(folder, id);
  // An open adapter makes its card again if that is removed, with the same failures.
  std::erase_if(progress_, [&](const auto& entry) {
    return !std::binary_search(present.begin(), present.end(), entry.first) &&
           (entry.second.finished || access(("/proc/" + std::to_string(entry.first.pid)).c_str(), F_OK) != 0);
  });
}

void Recorder::record(const admin::Folder& folder, const admin::ObjectId& id) {
  const auto known = progress_.find(id);
  if (known != progress_.end() && known->second.finished) return;
  admin::Warnings ignored;
  const auto adapter = folder.open(id, ignored);
  if (!adapter) return;
  const bool closed = !adapter->live();  // asked first, so that a closed adapter's card is read in full
  const auto failures = failures_from(*adapter, known != progress_.end() ? known->second.next : 0);
  if (failures.empty() && known == progress_.end()) return;
  Progress& progress = progress_[id];
  try {
    for (const auto& [number, event] : failures) {
      append(*adapter, event);
      progress.next = number + 1;
    }
    progress.finished = closed;
  } catch (const std::runtime_error& error) {
    writers_.erase(adapter->user());
    if (std::exchange(complaints_[adapter->user()], error.what()) != error.what())
      say(error.what() + std::string("; failures wait on their cards until it works again"));
  }
}

void Recorder::append(const admin::AdapterReader& adapter, const state::Event& event) {
  const uid_t user = adapter.user();
  admin::RecordedFailure failure{{}, adapter.id(), event.number};
  admin::Describer(adapter).describe(event, failure.closed);
  writers_.try_emplace(user, scope_.history + '/' + std::to_string(user), most_bytes_)
      .first->second.append(admin::history_line(failure));
  complaints_.erase(user);
}

}  // namespace redat::datd
