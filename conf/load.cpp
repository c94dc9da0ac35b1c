// Finds and reads the dat.conf that applies to this process.
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "conf/dat_conf.h"
#include "conf/descriptors.h"

namespace redat::conf {
namespace {

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};

std::FILE* open_stream(const std::string& path) {
  const StandardDescriptorsFilled filled;
  return std::fopen(path.c_str(), "re");
}

File unreadable(const std::string& path, const std::string& why) {
  return {path, {}, {{0, "file", why, ""}}};
}

}  // namespace

File load(const std::string& path) {
  const std::unique_ptr<std::FILE, CloseStream> stream(open_stream(path));
  if (!stream) return unreadable(path, std::generic_category().message(errno));

  std::string text;
  std::array<char, 4096> block;
  while (!std::feof(stream.get())) {
    const std::size_t size = std::fread(block.data(), 1, block.size(), stream.get());
    if (std::ferror(stream.get())) {
      if (errno != EINTR) return unreadable(path, std::generic_category().message(errno));
      std::clearerr(stream.get());
    }
    text.append(block.data(), size);
    if (text.size() > kMaxFileBytes) return unreadable(path, "it is larger than 1 MiB");
  }
  File file = parse(text);
  file.path = path;
  return file;
}

File load() {
  if (const std::string path = override_path(); !path.empty()) return load(path);
  for (const char* path : {"/etc/dat.conf", "/etc/rdma/dat.conf"}) {
    if (access(path, F_OK) == 0) return load(path);
  }
  return {};
}

std::vector<File> load_all() {
  constexpr const char* kCompatibility = "/etc/rdma/compat-dapl/dat.conf";
  std::vector<File> files{load()};
  if (override_path().empty() && access(kCompatibility, F_OK) == 0) {
    if (files.front().path.empty()) files.clear();
    File& file = files.emplace_back(load(kCompatibility));
    std::erase_if(file.entries, [](const Entry& entry) { return entry.version.major != 1; });
  }
  return files;
}

std::string override_path() {
  const char* path = secure_getenv("DAT_OVERRIDE");
  return path != nullptr ? path : "";
}

}  // namespace redat::conf
