// Reads dat.conf, the file that maps adapter names to provider libraries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace redat::conf {

inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxNameBytes = 255;

struct Version {
  std::uint32_t major = 2;
  std::uint32_t minor = 0;

  bool operator==(const Version&) const = default;
};

// Whose library a line names. `stock` is one of the uDAPL providers that redat stands in for.
enum class Vendor { redat, stock, other };

struct Entry {
  std::string name;
  Version version;
  bool kernel = false;
  bool thread_safe = false;
  bool is_default = true;
  std::string library;
  std::string provider_version;
  // For redat and stock libraries a device always comes as "device port", with port 0 if the line had none.
  std::string ia_params;
  std::string platform_params;
  int line = 0;

  Vendor vendor() const;
  // The value of the option `cm` that does what the line's stock library did. Empty for another library.
  std::string_view stock_manager() const;
  // Whether the library of this API version offers the line. Kernel and nondefault lines are valid, but not
  // offered.
  bool offered(std::uint32_t major = 2) const { return version.major == major && !kernel && is_default; }

  bool operator==(const Entry&) const = default;
};

// A line that was skipped; or, with line 0 and field "file", a file that could not be read.
struct Problem {
  int line = 0;
  std::string field;
  std::string message;  // safe to print
  std::string name;     // the line's first field, as written
  bool names_key = false;
};

struct File {
  std::string path;  // empty if there is no dat.conf
  std::vector<Entry> entries;
  std::vector<Problem> problems;
};

File parse(std::string_view text);

// Reads one file.
File load(const std::string& path);
// Reads $DAT_OVERRIDE, else /etc/dat.conf, else /etc/rdma/dat.conf.
File load();
// That file, and after it, unless DAT_OVERRIDE is set, the DAT 1 lines of /etc/rdma/compat-dapl/dat.conf.
std::vector<File> load_all();
// The value of DAT_OVERRIDE; empty if it is unset or the program is set-user-ID.
std::string override_path();

// Of ASCII alone: the program's locale must not change what the file means.
std::string lower_case(std::string text);

// Whether the text has the option key_file, however malformed.
bool names_key(const std::string& text);

inline constexpr std::string_view kWhiteSpace = " \t\r\n";
// Without these characters at either end.
std::string_view trimmed(std::string_view text, std::string_view these = kWhiteSpace);

// The text in double quotes, with every byte outside printable ASCII escaped, cut short if it is long.
std::string quote(std::string_view text);

}  // namespace redat::conf
