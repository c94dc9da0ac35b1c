// Gives the fields of each dat.conf line their meaning.
#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "conf/dat_conf.h"
#include "conf/fields.h"

namespace redat::conf {
namespace {

enum Column : std::size_t {
  kName,
  kApiVersion,
  kThreadSafety,
  kDefault,
  kLibrary,
  kProviderVersion,
  kIaParams,
  kPlatformParams,
  kColumns
};

constexpr std::array<const char*, kColumns> kColumnNames = {"ia_name",   "api_version",    "threadsafety",
                                                            "default",   "lib_path",       "provider_version",
                                                            "ia_params", "platform_params"};

std::optional<std::uint32_t> to_number(std::string_view text) {
  std::uint32_t value = 0;
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

std::optional<Version> to_version(std::string_view text) {
  const std::size_t dot = text.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  const auto major = to_number(text.substr(0, dot));
  const auto minor = to_number(text.substr(dot + 1));
  if (!major || !minor) return std::nullopt;
  return Version{*major, *minor};
}

// "word" gives true and "nonword" false.
std::optional<bool> to_flag(const std::string& text, const std::string& word) {
  const std::string lower = lower_case(text);
  if (lower == word) return true;
  if (lower == "non" + word) return false;
  return std::nullopt;
}

bool is_provider_version(std::string_view text) {
  const std::size_t minor = text.rfind('.');
  if (minor == std::string_view::npos) return false;
  const std::size_t major = text.substr(0, minor).rfind('.');
  return major != std::string_view::npos && to_version(text.substr(major + 1));
}

bool has_control_character(std::string_view text) {
  return std::any_of(text.begin(), text.end(),
                     [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; });
}

std::string device_and_port(std::string_view text) {
  std::string words;
  for (std::size_t start = 0; (start = text.find_first_not_of(" \t", start)) != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_of(" \t", start), text.size());
    if (!words.empty()) words += ' ';
    words += text.substr(start, end - start);
    start = end;
  }
  if (!words.empty() && words.find(' ') == std::string::npos) words += " 0";
  return words;
}

// A bare device followed by a bare number is a device and port whose quotes were left out.
void join_bare_port(std::vector<Field>& fields) {
  if (fields.size() <= kPlatformParams) return;
  Field& device = fields[kIaParams];
  const Field& port = fields[kPlatformParams];
  if (device.quoted || port.quoted || !to_number(port.text)) return;
  device.text += ' ' + port.text;
  fields.erase(fields.begin() + kPlatformParams);
}

// Stores one field in the entry. Returns what was expected instead, or nullptr if the field is good.
const char* read_field(std::size_t column, const std::string& text, Entry& entry) {
  if (has_control_character(text)) return "text without control characters";
  switch (column) {
    case kName:
      entry.name = text;
      return text.empty() || text.size() > kMaxNameBytes ? "a name of 1 to 255 bytes" : nullptr;
    case kApiVersion: {
      const std::string lower = lower_case(text);
      entry.kernel = lower.starts_with('k');
      const auto version =
          entry.kernel || lower.starts_with('u') ? to_version(lower.substr(1)) : std::nullopt;
      entry.version = version.value_or(Version());
      return version ? nullptr : "a version such as u2.0";
    }
    case kThreadSafety: {
      const auto flag = to_flag(text, "threadsafe");
      entry.thread_safe = flag.value_or(false);
      return flag ? nullptr : "threadsafe or nonthreadsafe";
    }
    case kDefault: {
      const auto flag = to_flag(text, "default");
      entry.is_default = flag.value_or(false);
      return flag ? nullptr : "default or nondefault";
    }
    case kLibrary:
      entry.library = text;
      return text.empty() ? "a library such as libredat.so.2" : nullptr;
    case kProviderVersion:
      entry.provider_version = text;
      return is_provider_version(text) ? nullptr : "a version such as redat.1.0";
    case kIaParams:
      entry.ia_params = entry.vendor() == Vendor::other ? text : device_and_port(text);
      return nullptr;
    case kPlatformParams:
      entry.platform_params = text;
      return nullptr;
    default:
      return "the end of the line (put a field that has blanks in double quotes)";
  }
}

std::string_view stem_of(std::string_view library) {
  const std::string_view file = library.substr(library.rfind('/') + 1);
  return file.substr(0, file.find(".so"));
}

void read_line(Line line, File& file) {
  const auto skip = [&](std::size_t column, std::string message) {
    file.problems.push_back(
        {line.number, kColumnNames[std::min<std::size_t>(column, kPlatformParams)], std::move(message),
         line.fields.front().text,
         std::ranges::any_of(line.fields, [](const auto& field) { return names_key(field.text); })});
  };
  join_bare_port(line.fields);

  Entry entry;
  entry.line = line.number;
  for (std::size_t column = 0; column < line.fields.size(); ++column) {
    const std::string& text = line.fields[column].text;
    if (line.open_quote && column + 1 == line.fields.size()) return skip(column, "the quote is not closed");
    if (const char* expected = read_field(column, text, entry)) {
      return skip(column, std::string("expected ") + expected + ", found " + quote(text));
    }
  }
  if (line.fields.size() <= kIaParams) return skip(line.fields.size(), "the line ends before this field");
  file.entries.push_back(std::move(entry));
}

}  // namespace

Vendor Entry::vendor() const {
  if (stem_of(library) == "libredat") return Vendor::redat;
  return stock_manager().empty() ? Vendor::other : Vendor::stock;
}

std::string_view Entry::stock_manager() const {
  const std::string_view stem = stem_of(library);
  if (stem == "libdaplofa" || (stem == "libdaplcma" && version.major == 1)) return "rdma";
  if (stem == "libdaplscm" && version.major == 1) return "socket-1.2";
  return stem == "libdaploscm" ? "socket" : stem == "libdaploucm" ? "datagram" : "";
}

File parse(std::string_view text) {
  File file;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    file.problems.push_back({0, "file", "it is UTF-16 or UTF-32 text; save it as UTF-8", ""});
    return file;
  }
  for (Line& line : split_lines(text)) read_line(std::move(line), file);
  return file;
}

bool names_key(const std::string& text) { return lower_case(text).find("key_file") != std::string::npos; }

std::string_view trimmed(std::string_view text, std::string_view these) {
  const std::size_t first = text.find_first_not_of(these);
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(these) + 1 - first);
}

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

std::string quote(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  constexpr std::size_t kLongest = 256;
  std::string out = "\"";
  for (const char c : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~') {
      out += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out + (text.size() > kLongest ? "\"..." : "\"");
}

}  // namespace redat::conf
