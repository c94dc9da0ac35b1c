#include "dat/catalog.h"

#include <dat2/redat.h>

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "conf/dat_conf.h"
#include "dat/library.h"
#include "dat/locks.h"
#include "dat/report.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

struct CachedFile {
  std::string override_path;
  std::shared_ptr<const conf::File> file;
};
auto& cached = immortal<CachedFile>();  // under table_lock()

std::string describe(const conf::File& file, const conf::Problem& problem) {
  if (problem.line == 0) return conf::quote(file.path) + " cannot be read: " + problem.message;
  return "line " + std::to_string(problem.line) + " of " + conf::quote(file.path) + " is skipped: field " +
         problem.field + ": " + problem.message;
}

bool unreadable(const conf::File& file) { return !file.problems.empty() && file.problems.front().line == 0; }

// The file is read once, and again only if DAT_OVERRIDE changes. A failure to read it is not kept, because
// the cause may be a passing shortage of descriptors.
std::shared_ptr<const conf::File> dat_conf() {
  std::string override_path = conf::override_path();
  {
    const std::lock_guard lock(table_lock());
    if (cached.file && cached.override_path == override_path) return cached.file;
  }
  auto file = std::make_shared<const conf::File>(conf::load());
  if (unreadable(*file) && !override_path.empty()) {
    report_invalid_setting("DAT_OVERRIDE: " + describe(*file, file->problems.front()));
    return file;
  }
  for (const conf::Problem& problem : file->problems) log_failure(describe(*file, problem));
  if (unreadable(*file)) return file;
  const std::lock_guard lock(table_lock());
  cached = {std::move(override_path), file};
  return file;
}

bool keep_stock() {
  const std::string_view value = setting("REDAT_STOCK");
  if (!value.empty() && value != "keep" && value != "replace") {
    report_invalid_setting("REDAT_STOCK is ignored: expected keep or replace, found " + conf::quote(value));
  }
  return value == "keep";
}

Source to_source(const conf::Entry& entry) {
  Key key{entry.name, entry.version.major, entry.version.minor, entry.thread_safe};
  const conf::Vendor vendor = entry.vendor();
  if (vendor == conf::Vendor::redat) {
    return {std::move(key), entry.library, entry.ia_params + '\n' + entry.platform_params, true};
  }
  if (vendor == conf::Vendor::stock && !keep_stock()) {
    return {std::move(key), kOwnProvider, entry.ia_params + '\n', true};
  }
  return {std::move(key), entry.library, entry.ia_params, false};
}

// Asks the provider each time, since interfaces come and go. Throws Failure if the provider does not load.
std::vector<Source> built_in_sources() {
  const Library library = Library::load_redat(kOwnProvider);
  const auto list = library.find<decltype(&redat_list_adapters)>("redat_list_adapters");
  if (list == nullptr) throw Failure{kNotFound, "its library does not export redat_list_adapters"};

  struct Found {
    std::vector<Source> sources;
    bool out_of_memory = false;
  } found;
  const DAT_RETURN result = list(
      [](void* context, const char* name, const char* instance) {
        auto& into = *static_cast<Found*>(context);
        try {
          into.sources.push_back(
              {{name, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, true}, kOwnProvider, instance, true});
        } catch (const std::bad_alloc&) {
          into.out_of_memory = true;
        }
      },
      &found);
  if (found.out_of_memory) throw std::bad_alloc();
  // A passing shortage must not read as an unknown name.
  if (DAT_GET_TYPE(result) == DAT_INSUFFICIENT_RESOURCES) throw Failure{result, library.provider_reason()};
  return std::move(found.sources);
}

// redat's provider is thread-safe, which suits a program that asks for either.
bool serves(const Source& source, const Key& wanted) {
  return source.key.major == wanted.major && source.key.minor == wanted.minor &&
         (source.is_redat || source.key.thread_safe == wanted.thread_safe);
}

std::string api_name(std::uint32_t major, std::uint32_t minor) {
  return "API version " + std::to_string(major) + '.' + std::to_string(minor);
}

std::string mismatch(const Key& offered, const Key& wanted) {
  if (offered.major != wanted.major || offered.minor != wanted.minor) {
    return "it has " + api_name(offered.major, offered.minor) + ", but the program asks for " +
           api_name(wanted.major, wanted.minor);
  }
  return offered.thread_safe ? "it is threadsafe, but the program asks for nonthreadsafe"
                             : "it is nonthreadsafe, but the program asks for threadsafe";
}

// Why the file offers no line of this name; empty if it does not mention the name.
std::string why_not_offered(const conf::File& file, const std::string& name) {
  for (const conf::Problem& problem : file.problems) {
    if (problem.name == name && problem.line != 0) return describe(file, problem);
  }
  for (const conf::Entry& entry : file.entries) {
    if (entry.name != name) continue;
    const std::string line = "line " + std::to_string(entry.line) + " of " + conf::quote(file.path);
    if (entry.kernel) return line + " is for the kernel";
    if (!entry.is_default) return line + " is marked nondefault";
    return line + " has " + api_name(entry.version.major, entry.version.minor) +
           ", which this library does not serve";
  }
  return {};
}

std::string unknown_name(const conf::File& file) {
  if (file.path.empty()) return "unknown name: there is no dat.conf";
  if (unreadable(file)) return "unknown name: " + describe(file, file.problems.front());
  return "unknown name: it is not in " + conf::quote(file.path);
}

}  // namespace

std::vector<Key> list_adapters() {
  std::vector<Key> keys;
  std::set<Key> seen;
  std::set<std::string> configured;
  const auto file = dat_conf();
  for (const conf::Entry& entry : file->entries) {
    if (!entry.offered()) continue;
    Source source = to_source(entry);
    source.key.thread_safe |= source.is_redat;
    configured.insert(entry.name);
    if (seen.insert(source.key).second) keys.push_back(source.key);
  }
  try {
    for (const Source& source : built_in_sources()) {
      if (!configured.contains(source.key.name)) keys.push_back(source.key);
    }
  } catch (const Failure& failure) {
    if (failure.code != kNotFound) throw;
    log_failure("no built-in adapter is listed: " + failure.reason);
  }
  return keys;
}

std::vector<Source> find_sources(const Key& wanted) {
  const auto file = dat_conf();
  std::vector<Source> named;
  for (const conf::Entry& entry : file->entries) {
    if (entry.name == wanted.name && entry.offered()) named.push_back(to_source(entry));
  }
  if (named.empty()) {
    std::string miss = ", and no built-in adapter has it";
    try {
      named = built_in_sources();
    } catch (const Failure& failure) {
      if (failure.code != kNotFound) throw;
      miss = ", and the built-in provider is missing: " + failure.reason;
    }
    std::erase_if(named, [&](const Source& source) { return source.key.name != wanted.name; });
    if (named.empty()) {
      const std::string reason = why_not_offered(*file, wanted.name);
      throw Failure{kNotFound, reason.empty() ? unknown_name(*file) + miss : reason};
    }
  }
  const Key first = named.front().key;
  std::erase_if(named, [&](const Source& source) { return !serves(source, wanted); });
  if (named.empty()) throw Failure{kNotFound, mismatch(first, wanted)};
  return named;
}

}  // namespace redat::dat
