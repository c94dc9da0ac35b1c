#include "tools/admin/folder.h"

#include <fcntl.h>

#include <algorithm>

#include "tools/admin/failure.h"
#include "tools/common/escape.h"

namespace redat::admin {

std::optional<ObjectId> card_id(std::string_view name) {
  if (!name.ends_with(state::kCardSuffix)) return std::nullopt;
  name.remove_suffix(state::kCardSuffix.size());
  const auto id = ObjectId::parse(name);
  return id && id->adapter != 0 && id->object == 0 ? id : std::nullopt;
}

Folder::Folder(const std::string& path) : path_(path) {
  try {
    folder_ = state::open_runtime_folder(path, geteuid() == 0);
  } catch (const std::runtime_error& error) {
    throw Failure(Code::failed_precondition, tools::escape(error.what()));
  }
}

std::string Folder::describe(std::string_view name, std::string_view problem) const {
  return tools::escape(std::string(path_).append("/").append(name).append(": ").append(problem));
}

std::vector<ObjectId> Folder::list(Warnings& warnings) const {
  std::vector<ObjectId> adapters;
  for (const std::string& name : state::sweep(folder_.get())) {
    if (const auto id = card_id(name)) {
      adapters.push_back(*id);
    } else {
      warnings.push_back(describe(name, "the name is not an adapter's id"));
    }
  }
  std::sort(adapters.begin(), adapters.end());
  return adapters;
}

std::optional<AdapterReader> Folder::open(const ObjectId& adapter, Warnings& warnings) const {
  const std::string name = adapter.text().append(state::kCardSuffix);
  std::optional<AdapterReader> reader;
  try {
    const int card = openat(folder_.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (card < 0 && errno == ENOENT) return std::nullopt;
    reader.emplace(adapter, tools::UniqueFd(tools::check_errno(card, "cannot open it")));
    if (!reader->live()) return reader;
    reader->open_table();
    if (reader->header().incomplete != 0) {
      warnings.push_back(describe(name, "its table could not grow, so some objects or events are missing"));
    }
  } catch (const std::runtime_error& error) {
    // An adapter that has just closed is no fault.
    if (!reader || reader->live()) warnings.push_back(describe(name, error.what()));
  }
  return reader;
}

}  // namespace redat::admin
