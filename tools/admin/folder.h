#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/admin/adapter_reader.h"

namespace redat::admin {

using Warnings = std::vector<std::string>;

// The adapter that a card's file name stands for.
std::optional<ObjectId> card_id(std::string_view name);

// The runtime folder, as it is now.
class Folder {
 public:
  // Throws Failure if it cannot be used. Root may read another user's.
  explicit Folder(const std::string& path);

  int descriptor() const { return folder_.get(); }
  // The adapters that have a card, in order, after removing what dead processes left.
  std::vector<ObjectId> list(Warnings& warnings) const;
  // Nothing if the card has gone; nothing and a warning if it is damaged.
  std::optional<AdapterReader> open(const ObjectId& adapter, Warnings& warnings) const;

 private:
  std::string describe(std::string_view name, std::string_view problem) const;

  std::string path_;
  ia::Fd folder_;
};

}  // namespace redat::admin
