// Checked calls, deadlines, and the record of which DAT functions have been exercised.
#pragma once

#include <netinet/in.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace redat::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long to wait for something that must happen. Only a failing test waits it out.
constexpr std::chrono::seconds kPatience = 15s;
// How long to watch for something that must not happen.
constexpr std::chrono::milliseconds kQuiet = 25ms;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

// As a default argument, names the caller's line, so that a helper's failure points into the test.
struct Where {
  Where(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}
  const char* file;
  int line;
};

// Helpers fail by exception: it ends the test, and works alike in threads and peer processes.
[[noreturn]] void fail(const std::string& what, Where where = {});
void require(bool condition, const char* what, Where where = {});
// For system calls that give -1 and errno. Returns the result.
long require_system(long result, const char* what, Where where = {});
void require_success(DAT_RETURN result, const char* call, Where where = {});

std::string describe(DAT_RETURN result);
void eventually(const char* what, const std::function<bool()>& condition, Where where = {});

constexpr DAT_TIMEOUT microseconds(std::chrono::microseconds time) {
  return static_cast<DAT_TIMEOUT>(time.count());
}

inline DAT_CONTEXT cookie(uint64_t value) { return {.as_64 = value}; }

template <typename Flags, typename... More>
constexpr Flags join(Flags first, More... more) {
  return static_cast<Flags>((static_cast<unsigned>(first) | ... | static_cast<unsigned>(more)));
}

// Every function that the headers declare, and those seen to succeed since the last call.
std::vector<std::string> declared_functions();
std::vector<std::string> take_exercised_functions();

}  // namespace redat::test

#define OK(call) ::redat::test::require_success((call), #call)
#define REQUIRE(condition) ::redat::test::require((condition), #condition)
