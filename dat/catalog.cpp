#include "dat/catalog.h"

#include <dat2/redat.h>

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "conf/dat_conf.h"
#include "conf/options.h"
#include "dat/library.h"
#include "dat/locks.h"
#include "dat/report.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

using Files = std::vector<conf::File>;

struct CachedFiles {
  std::string override_path;
  std::shared_ptr<const Files> files;
};
auto& cached = immortal<CachedFiles>();  // under table_lock()

std::string describe(const conf::File& file, const conf::Problem& problem) {
  if (problem.line == 0) return conf::quote(file.path) + " cannot be read: " + problem.message;
  return "line " + std::to_string(problem.line) + " of " + conf::quote(file.path) + " is skipped: field " +
         problem.field + ": " + problem.message;
}

bool unreadable(const conf::File& file) { return !file.problems.empty() && file.problems.front().line == 0; }

// The files are read once, and again only if DAT_OVERRIDE changes. A failure to read one is not kept, because
// the cause may be a passing shortage of descriptors.
std::shared_ptr<const Files> dat_conf() {
  std::string override_path = conf::override_path();
  {
    const std::lock_guard lock(table_lock());
    if (cached.files && cached.override_path == override_path) return cached.files;
  }
  auto files = std::make_shared<const Files>(conf::load_all());
  for (const conf::File& file : *files) {
    if (unreadable(file) && !override_path.empty()) {
      report_invalid_setting("DAT_OVERRIDE: " + describe(file, file.problems.front()));
      return files;
    }
    for (const conf::Problem& problem : file.problems) log_failure(describe(file, problem));
  }
  if (std::any_of(files->begin(), files->end(), unreadable)) return files;
  const std::lock_guard lock(table_lock());
  cached = {std::move(override_path), files};
  return files;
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
    return {std::move(key), kOwnProvider,
            entry.ia_params + "\ncm=" + std::string(entry.stock_manager()) + "\n" REDAT_STOCK_LINE, true};
  }
  return {std::move(key), entry.library, entry.ia_params, false};
}

// redat's provider serves every version.
void give_version(Source& source, conf::Version version) {
  source.key.major = version.major;
  source.key.minor = version.minor;
}

// Asks the provider each time, since interfaces come and go. Throws Failure if the provider does not load.
std::vector<Source> built_in_sources(conf::Version served) {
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
          into.sources.push_back({{name, 0, 0, true}, kOwnProvider, instance, true});
        } catch (const std::bad_alloc&) {
          into.out_of_memory = true;
        }
      },
      &found);
  if (found.out_of_memory) throw std::bad_alloc();
  // A passing shortage must not read as an unknown name.
  if (DAT_GET_TYPE(result) == DAT_INSUFFICIENT_RESOURCES) throw Failure{result, library.provider_reason()};
  for (Source& source : found.sources) give_version(source, served);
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

std::string unknown_name(const Files& files) {
  std::string reason;
  for (const conf::File& file : files) {
    reason += reason.empty() ? "unknown name: " : ", ";
    if (file.path.empty()) {
      reason += "there is no dat.conf";
    } else {
      reason +=
          unreadable(file) ? describe(file, file.problems.front()) : "it is not in " + conf::quote(file.path);
    }
  }
  return reason;
}

std::vector<Source> offered_lines(const Files& files, std::uint32_t major) {
  std::vector<Source> sources;
  for (const conf::File& file : files) {
    for (const conf::Entry& entry : file.entries) {
      if (entry.offered(major)) sources.push_back(to_source(entry));
    }
  }
  return sources;
}

// Who names an adapter need not know which API the program uses, and some programs try DAT 1.2 first.
std::vector<Source> lines_of_any_version(const Files& files, const Request& request) {
  std::vector<Source> sources;
  for (const conf::File& file : files) {
    for (const conf::Entry& entry : file.entries) {
      if (entry.name != request.key.name || !entry.offered(entry.version.major)) continue;
      Source source = to_source(entry);
      give_version(source, request.served);
      if (source.is_redat) sources.push_back(std::move(source));
    }
  }
  return sources;
}

std::vector<Source> sources_named(const Request& request) {
  const auto files = dat_conf();
  const auto keep_named = [&](std::vector<Source> sources) {
    std::erase_if(sources, [&](const Source& source) { return source.key.name != request.key.name; });
    return sources;
  };
  std::vector<Source> named = keep_named(offered_lines(*files, request.served.major));
  if (!named.empty()) return named;
  std::string miss = ", and no built-in adapter has it";
  try {
    named = keep_named(built_in_sources(request.served));
  } catch (const Failure& failure) {
    if (failure.code != kNotFound) throw;
    miss = ", and the built-in provider is missing: " + failure.reason;
  }
  if (const auto parts = conf::AddressedName::parse(request.key.name); parts && named.empty()) {
    named.push_back({{request.key.name, request.served.major, request.served.minor, true},
                     kOwnProvider,
                     parts->device + " 0\ntransport=" + parts->transport,
                     true});
  }
  if (request.chosen && !request.replaced) {
    for (Source& source : named) source.parameters += "\n" REDAT_CHOSEN;
  }
  if (named.empty() && (request.replaced || request.served.major == 1))
    named = lines_of_any_version(*files, request);
  if (!named.empty()) return named;
  for (const conf::File& file : *files) {
    const std::string reason = why_not_offered(file, request.key.name);
    if (!reason.empty()) throw Failure{kNotFound, reason};
  }
  throw Failure{kNotFound, unknown_name(*files) + miss};
}

conf::Options options_of(std::string_view field) {
  try {
    return conf::Options::parse(field);
  } catch (const std::invalid_argument& error) {
    throw Failure{kNotFound, std::string("dat.conf is wrong: ") + error.what()};
  }
}

bool is_verbs(const conf::Options& options) {
  return options.transport.empty() || options.transport == "verbs";
}

// Whether the program would have opened a line of this name without REDAT_ADAPTER. A program that takes its
// name from the listing asks for the forced adapter itself, and would have got any of the lines.
bool is_replaced(const std::string& name, const Request& request) {
  return name == request.replaced || (request.chosen && request.replaced == request.key.name);
}

const conf::Entry* keyed_line(const Files& files, const Request& request) {
  for (const conf::File& file : files) {
    for (const conf::Entry& entry : file.entries) {
      if (entry.offered(request.served.major) && is_replaced(entry.name, request) &&
          conf::names_key(entry.platform_params) && !options_of(entry.platform_params).key_file.empty())
        return &entry;
    }
  }
  return nullptr;
}

// A slip in a line that demands a key must not let something else open in its place, without one.
void check_no_keyed_line_is_skipped(const Files& files, const Request& request) {
  if (!setting("REDAT_KEY_FILE").empty()) return;
  for (const conf::File& file : files) {
    for (const conf::Problem& problem : file.problems) {
      if (problem.names_key && (problem.name == request.key.name || is_replaced(problem.name, request)))
        throw Failure{kNotFound,
                      describe(file, problem) + ". It demands a key, so nothing opens in its place"};
    }
  }
}

conf::Options options_of(const Source& source) {
  const std::size_t start = source.parameters.find('\n') + 1;
  return source.is_redat
             ? options_of(source.parameters.substr(start, source.parameters.find('\n', start) - start))
             : conf::Options();
}

// What stands in for a line must not drop the key that the line demands. False if it cannot encrypt.
bool carry_key_over(const conf::Options& demanded, Source& source) {
  const conf::Options own = options_of(source);
  if (!is_verbs(own) && own.key_file.empty()) source.parameters += " key_file=" + demanded.key_file;
  // That line's traffic was encrypted, and a device's is not.
  if (own.transport == "auto" && demanded.transport != "auto" && !is_verbs(demanded) &&
      setting("REDAT_KEY_FILE") != conf::kNoKey)
    source.parameters += " rdma=" + std::string(conf::kNoDevice);
  return !is_verbs(own) || is_verbs(demanded) || setting("REDAT_KEY_FILE") == conf::kNoKey;
}

}  // namespace

Listing list_adapters(conf::Version served) {
  Listing listing;
  std::set<Key> seen;
  std::set<std::string> configured;
  for (Source& source : offered_lines(*dat_conf(), served.major)) {
    source.key.thread_safe |= source.is_redat && !source.parameters.ends_with("\n" REDAT_STOCK_LINE);
    configured.insert(source.key.name);
    if (seen.insert(source.key).second) listing.keys.push_back(source.key);
  }
  try {
    for (const Source& source : built_in_sources(served)) {
      if (configured.contains(source.key.name)) continue;
      listing.keys.push_back(source.key);
      listing.built_in.insert(source.key.name);
    }
  } catch (const Failure& failure) {
    if (failure.code != kNotFound) throw;
    log_failure("no built-in adapter is listed: " + failure.reason);
  }
  return listing;
}

std::vector<Source> find_sources(const Request& request) {
  std::vector<Source> named = sources_named(request);
  const Key first = named.front().key;
  std::erase_if(named, [&](const Source& source) { return !serves(source, request.key); });
  if (named.empty()) throw Failure{kNotFound, mismatch(first, request.key)};
  const auto files = dat_conf();
  check_no_keyed_line_is_skipped(*files, request);
  const conf::Entry* const line = keyed_line(*files, request);
  conf::Options demanded = line != nullptr ? options_of(line->platform_params) : conf::Options();
  std::vector<Source> usable;
  for (Source& source : named) {
    if (!demanded.key_file.empty() && !carry_key_over(demanded, source)) continue;
    // A name's later lines stand in for this one.
    if (demanded.key_file.empty() && &source != &named.back()) demanded = options_of(source);
    usable.push_back(std::move(source));
  }
  if (usable.empty() && line != nullptr) {
    throw Failure{
        kNotFound,
        "it cannot encrypt, and the line " + conf::quote(line->name) +
            " of dat.conf, which it replaces, demands a key. Set REDAT_KEY_FILE=none to go without"};
  }
  return usable;
}

}  // namespace redat::dat
