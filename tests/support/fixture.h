// The fixture that runs a test once for each name in REDAT_TEST_ADAPTERS (comma-separated; see Target).
#pragma once

#include <gtest/gtest.h>

#include "tests/support/peer.h"
#include "tests/support/worker.h"

namespace redat::test {

const std::vector<std::string>& target_names();
std::string test_suffix(const testing::TestParamInfo<std::string>& info);

// Opens nothing, for tests that watch an adapter come and go.
class OnTarget : public testing::TestWithParam<std::string> {
 protected:
  OnTarget();
  ~OnTarget() override;

  // A peer that dies has closed nothing, but rdma_cm tells of its death as of an ordinary disconnect.
  void expect_death(const Endpoint& endpoint, Where where = {}) const;

  const Target& target;

 private:
  // A test runs on the far side, so that it can make service points there directly.
  Visit visit_{target.far};
};

class TwoSides : public OnTarget {
 protected:
  // Makes `client` on side a and `server` on side b; then connects them, too.
  void create(const EndpointOptions& client_options = {}, const EndpointOptions& server_options = {});
  void connect(const EndpointOptions& client_options = {}, const EndpointOptions& server_options = {},
               Where where = {});
  void expect_working(Where where = {});
  // The client's request `id` fails with this status, and the connection ends.
  void expect_broken_by(uint64_t id, DAT_DTO_COMPLETION_STATUS status, Where where = {});

  Side a{target.near};
  Side b{target.far};
  Listener listener;
  Endpoint client;
  Endpoint server;
};

// After a complete run, fails unless every declared function has succeeded on every adapter. Call it once,
// before main().
bool require_every_function();
// Excuses the functions whose names contain `part`, on an adapter that lacks what they need.
void excuse_functions(const std::string& target_name, const std::string& part);

void expect_type(DAT_RETURN_TYPE expected, DAT_RETURN result, const char* call, Where where = {});
void expect_equal(uint64_t value, uint64_t expected, const char* text, Where where = {});
void expect_equal(const void* value, const void* expected, const char* text, Where where = {});
void expect_equal(const std::string& value, const std::string& expected, const char* text, Where where = {});
void expect_equal(const char* value, const char* expected, const char* text) = delete;
void expect_true(bool condition, const char* text, Where where = {});

}  // namespace redat::test

// Like GoogleTest's EXPECT macros, these record a failure and go on. Each is one call, which keeps the
// compiler and the linter quick.
#define GIVES(type, call) ::redat::test::expect_type(type, (call), #call)
#define SAME(value, expected) ::redat::test::expect_equal((value), (expected), #value " == " #expected)
#define HOLDS(condition) ::redat::test::expect_true((condition), #condition)

#define SKIP_WITHOUT(capability) \
  if (!(capability)) GTEST_SKIP() << "the adapter lacks " #capability

#define ON_EVERY_ADAPTER(suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(::redat::test::target_names()), \
                           ::redat::test::test_suffix)
