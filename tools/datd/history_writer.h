#pragma once

#include <iosfwd>
#include <memory>
#include <string>

namespace redat::datd {

// Appends to one user's history, and removes the oldest files to keep it within its size. Throws
// std::runtime_error; a writer that has thrown must be replaced.
class HistoryWriter {
 public:
  HistoryWriter(const std::string& folder, size_t most_bytes);
  ~HistoryWriter();

  void append(const std::string& line);

 private:
  struct Files;
  std::unique_ptr<Files> files_;
};

}  // namespace redat::datd
