#pragma once

#include <span>
#include <string>

#include "ia/os/fd.h"
#include "state/layout.h"

namespace redat::state {

// An adapter's entries in the runtime folder: its card and its control socket.
class CardFile {
 public:
  // Throws std::runtime_error, and then leaves nothing behind.
  explicit CardFile(const Card& card);
  ~CardFile();
  CardFile(const CardFile&) = delete;
  CardFile& operator=(const CardFile&) = delete;

  int control() const noexcept { return control_.get(); }
  void record_failure(const Event& event) noexcept;
  bool removed() const noexcept;
  void restore();
  // Closes the descriptors and leaves the files. Async-signal-safe.
  void abandon() noexcept;

 private:
  void create(ia::Fd folder, std::span<const std::byte> content);

  std::string folder_path_;  // absolute, since the application may change its working directory
  ia::Fd folder_;
  ia::Fd card_;
  ia::Fd control_;
  std::string card_name_;
  std::string control_name_;
  std::string draft_name_;
  size_t failures_ = 0;
};

}  // namespace redat::state
