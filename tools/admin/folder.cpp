#include "tools/admin/folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "ia/os/proc.h"
#include "tools/admin/failure.h"
#include "tools/admin/history_folder.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

constexpr size_t kMostStraysNamed = 10;
constexpr size_t kMostRanks = 65536;  // of one user on this host

std::vector<std::string> default_folders() {
  const std::string parent(state::kDefaultFolderPrefix.substr(0, state::kDefaultFolderPrefix.rfind('/') + 1));
  std::vector<std::string> paths;
  for (const std::string& name : ia::names_in(parent).value_or(std::vector<std::string>())) {
    if (state::user_of_default_folder(parent + name)) paths.push_back(parent + name);
  }
  return paths;
}

LaunchFile read_launch(int file, uid_t user, size_t most) {
  LaunchFile found{{}, std::vector<state::LaunchedRank>(most), user};
  if (read(file, &found.launch, sizeof found.launch) != sizeof found.launch) {
    throw std::runtime_error("the file is truncated");
  }
  if (found.launch.version != state::kVersion)
    throw std::runtime_error("the file has another format version");
  const ssize_t size = tools::check_errno(read(file, found.ranks.data(), most * sizeof(state::LaunchedRank)),
                                          "cannot read it");
  found.ranks.resize(static_cast<size_t>(size) / sizeof(state::LaunchedRank));
  found.ranks.shrink_to_fit();
  return found;
}

}  // namespace

std::optional<ObjectId> card_id(std::string_view name) {
  if (!name.ends_with(state::kCardSuffix)) return std::nullopt;
  name.remove_suffix(state::kCardSuffix.size());
  const auto id = ObjectId::parse(name);
  return id && id->adapter != 0 && id->object == 0 ? id : std::nullopt;
}

Scope Scope::own() {
  const std::string folder = state::runtime_folder();
  const bool every_user = geteuid() == 0 && folder == state::default_folder(0);
  return {folder, every_user, {}, history_folder(every_user)};
}

Scope Scope::only(uid_t one) const {
  return {every_user ? state::default_folder(one) : folder, false, one, history, one};
}

std::string Folder::Place::describe(std::string_view name, std::string_view problem) const {
  return tools::escape(std::string(path).append("/").append(name).append(": ").append(problem));
}

tools::UniqueFd Folder::Place::open(const std::string& name, int flags, mode_t type) const {
  tools::UniqueFd file(openat(descriptor.get(), name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) return file;
  struct stat status {};
  tools::check_errno(file ? fstat(file.get(), &status) : -1, "cannot open it");
  if ((status.st_mode & S_IFMT) != type) throw std::runtime_error("it is another type of file");
  if (!may_trust(status.st_uid, owner))
    throw std::runtime_error("it belongs to another user than its folder");
  return file;
}

Folder::Folder(const Scope& scope) {
  for (const std::string& path : scope.every_user ? default_folders() : std::vector{scope.folder}) {
    try {
      add(path, scope.user);
    } catch (const std::runtime_error& error) {
      // One user's folder must not hide the others'.
      if (!scope.every_user) throw Failure(Code::failed_precondition, tools::escape(error.what()));
      problems_.push_back(tools::escape(error.what()));
    }
  }
}

void Folder::add(const std::string& path, std::optional<uid_t> user) {
  ia::Fd folder = state::find_runtime_folder(path, geteuid() == 0);
  struct stat status {};
  if (!folder || fstat(folder.get(), &status) != 0) return;
  if (state::user_of_default_folder(path).value_or(status.st_uid) != status.st_uid) {
    throw std::runtime_error(path + " belongs to uid " + std::to_string(status.st_uid) +
                             ", so its user's programs cannot publish; remove it");
  }
  if (user.value_or(status.st_uid) == status.st_uid)
    places_.push_back({path, std::move(folder), status.st_uid});
}

std::vector<std::string> Folder::paths() const {
  std::vector<std::string> paths;
  paths.reserve(places_.size());
  for (const Place& place : places_) paths.push_back(place.path);
  return paths;
}

std::vector<ObjectId> Folder::list(Warnings& warnings) const {
  warnings.insert(warnings.end(), problems_.begin(), problems_.end());
  std::vector<ObjectId> adapters;
  for (const Place& place : places_) {
    try {
      size_t strays = 0;
      for (const std::string& name : state::sweep(place.descriptor.get())) {
        if (const auto id = card_id(name)) {
          adapters.push_back(*id);
          const Place*& listed = listed_.try_emplace(*id, &place).first->second;
          if (listed != &place) listed = nullptr;
        } else if (!name.ends_with(state::kLaunchSuffix) && ++strays <= kMostStraysNamed) {
          warnings.push_back(place.describe(name, "the name is not an adapter's id"));
        }
      }
    } catch (const std::runtime_error& error) {
      warnings.push_back(place.describe("", error.what()));
    }
  }
  std::sort(adapters.begin(), adapters.end());
  adapters.erase(std::unique(adapters.begin(), adapters.end()), adapters.end());
  return adapters;
}

// A user can copy another's id. So the folder of whoever runs that process comes first.
const Folder::Place* Folder::place_of(const ObjectId& adapter) const {
  if (places_.size() == 1) return &places_.front();
  if (const auto listed = listed_.find(adapter); listed != listed_.end() && listed->second != nullptr)
    return listed->second;
  struct stat process {};
  const bool runs = stat(("/proc/" + std::to_string(adapter.pid)).c_str(), &process) == 0;
  const std::string name = adapter.text().append(state::kCardSuffix);
  const Place* found = nullptr;
  for (const Place& place : places_) {
    if (faccessat(place.descriptor.get(), name.c_str(), F_OK, 0) != 0) continue;
    if (found == nullptr || (runs && place.owner == process.st_uid)) found = &place;
  }
  return found;
}

std::optional<AdapterReader> Folder::open(const ObjectId& adapter, Warnings& warnings) const {
  const Place* const place = place_of(adapter);
  if (place == nullptr) return std::nullopt;
  const std::string name = adapter.text().append(state::kCardSuffix);
  std::optional<AdapterReader> reader;
  try {
    tools::UniqueFd card = place->open(name, O_RDONLY, S_IFREG);
    if (!card) return std::nullopt;
    reader.emplace(adapter, std::move(card));
    if (!reader->live()) return reader;
    reader->open_table();
    if (reader->header().incomplete != 0) {
      warnings.push_back(
          place->describe(name, "its table could not grow, so some objects or events are missing"));
    }
    if (reader->too_large())
      warnings.push_back(place->describe(name, "only its first million objects are read"));
  } catch (const std::runtime_error& error) {
    // An adapter that has just closed is no fault.
    if (!reader || reader->live()) warnings.push_back(place->describe(name, error.what()));
  }
  return reader;
}

// Not by its name: a link there would have root act on another user's process.
tools::UniqueFd Folder::find_control(const ObjectId& adapter) const {
  const Place* const place = place_of(adapter);
  if (place == nullptr) return {};
  const std::string name = adapter.text().append(state::kControlSuffix);
  try {
    return place->open(name, O_PATH, S_IFSOCK);
  } catch (const std::runtime_error& error) {
    throw Failure(Code::failed_precondition, place->describe(name, error.what()));
  }
}

std::vector<LaunchFile> Folder::launches(Warnings& warnings) const {
  std::vector<LaunchFile> found;
  for (const Place& place : places_) {
    std::vector<std::string> names;
    try {
      names = state::sweep(place.descriptor.get());
    } catch (const std::runtime_error&) {
      continue;  // list() warns of it
    }
    size_t room = kMostRanks;
    for (const std::string& name : names) {
      if (room == 0 || !name.ends_with(state::kLaunchSuffix)) continue;
      try {
        const tools::UniqueFd file = place.open(name, O_RDONLY, S_IFREG);
        if (file) room -= found.emplace_back(read_launch(file.get(), place.owner, room)).ranks.size();
        if (room == 0) throw std::runtime_error("there are too many ranks to read them all");
      } catch (const std::runtime_error& error) {
        warnings.push_back(place.describe(name, error.what()));
      }
    }
  }
  return found;
}

}  // namespace redat::admin
