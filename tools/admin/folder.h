#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/admin/adapter_reader.h"

namespace redat::admin {

using Warnings = std::vector<std::string>;

// The adapter that a card's file name stands for.
std::optional<ObjectId> card_id(std::string_view name);

// Whose processes are seen.
struct Scope {
  std::string folder;
  bool every_user = false;                 // every user's default folder too
  std::optional<uid_t> user = {};          // only a folder that is this user's
  std::string history = {};                // the folder of datd's history, if there is one
  std::optional<uid_t> history_user = {};  // only this user's part of it

  // This process's runtime folder; for root, unless that is a chosen one, every user's.
  static Scope own();
  // The part that belongs to one user.
  Scope only(uid_t one) const;
};

// What a launcher publishes.
struct LaunchFile {
  state::Launch launch{};
  std::vector<state::LaunchedRank> ranks;
  uid_t user = 0;
};

// The runtime folders of a scope, as they are now. One that is missing is empty, and is not made.
class Folder {
 public:
  // Throws Failure if a scope's only folder cannot be used. Root may read another user's.
  explicit Folder(const Scope& scope);

  std::vector<std::string> paths() const;
  // The adapters that have a card, in order, after removing what dead processes left.
  std::vector<ObjectId> list(Warnings& warnings) const;
  // Nothing if the card has gone; nothing and a warning if it is damaged.
  std::optional<AdapterReader> open(const ObjectId& adapter, Warnings& warnings) const;
  // An O_PATH descriptor of the adapter's control socket, if it has one.
  tools::UniqueFd find_control(const ObjectId& adapter) const;
  std::vector<LaunchFile> launches(Warnings& warnings) const;

 private:
  struct Place {
    std::string path;
    ia::Fd descriptor;
    uid_t owner;

    std::string describe(std::string_view name, std::string_view problem) const;
    // Throws std::runtime_error for what is not the owner's file of this type.
    tools::UniqueFd open(const std::string& name, int flags, mode_t type) const;
  };

  void add(const std::string& path, std::optional<uid_t> user);
  const Place* place_of(const ObjectId& adapter) const;

  std::vector<Place> places_;
  mutable std::map<ObjectId, const Place*> listed_;  // null for an id that several folders have
  Warnings problems_;
};

}  // namespace redat::admin
