#include "tests/support/fixture.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

namespace redat::test {
namespace {

constexpr int kSkipped = 77;

const Target& target_named(const std::string& name) {
  static std::map<std::string, Target> targets;
  return targets.try_emplace(name, name).first->second;
}

std::set<std::string>& unexercised_on(const std::string& target_name) {
  static std::map<std::string, std::set<std::string>> sets;
  const std::vector<std::string> all = declared_functions();
  return sets.try_emplace(target_name, all.begin(), all.end()).first->second;
}

class EveryFunction : public testing::Environment {
  void TearDown() override {
    const testing::UnitTest& run = *testing::UnitTest::GetInstance();
    const auto is_device = [](const std::string& name) { return target_named(name).is_verbs(); };
    if (run.skipped_test_count() > 0 &&
        std::none_of(target_names().begin(), target_names().end(), is_device)) {
      ADD_FAILURE() << "a test was skipped, but only a device may lack a capability";
    }
    if (run.test_to_run_count() != run.total_test_count()) return;
    for (const std::string& name : target_names()) {
      for (const std::string& function : unexercised_on(name)) {
        ADD_FAILURE() << function << " never succeeded on " << name;
      }
    }
  }
};

template <typename T>
void compare(const T& value, const T& expected, const char* text, Where where) {
  if (value != expected) {
    ADD_FAILURE_AT(where.file, where.line) << text << ": got " << value << ", expected " << expected;
  }
}

}  // namespace

const std::vector<std::string>& target_names() {
  static const std::vector<std::string> names = [] {
    const char* chosen = std::getenv("REDAT_TEST_ADAPTERS");
    std::istringstream list(chosen != nullptr ? chosen : "redat-shm,redat-tcp,redat-soft");
    std::vector<std::string> split;
    for (std::string name; std::getline(list, name, ',');) split.push_back(name);
    return split;
  }();
  return names;
}

std::string test_suffix(const testing::TestParamInfo<std::string>& info) {
  std::string suffix = info.param;
  std::replace_if(
      suffix.begin(), suffix.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return suffix;
}

OnTarget::OnTarget() : target(target_named(GetParam())) {}

OnTarget::~OnTarget() {
  std::set<std::string>& missing = unexercised_on(GetParam());
  for (const std::string& function : take_exercised_functions()) missing.erase(function);
}

void OnTarget::expect_death(const Endpoint& endpoint, Where where) const {
  if (target.is_verbs()) {
    endpoint.expect_final(where);
  } else {
    endpoint.expect(DAT_CONNECTION_EVENT_BROKEN, where);
  }
}

void TwoSides::create(const EndpointOptions& client_options, const EndpointOptions& server_options) {
  if (listener.handle == nullptr) listener = b.listen();
  client = a.endpoint(client_options);
  server = b.endpoint(server_options);
}

void TwoSides::connect(const EndpointOptions& client_options, const EndpointOptions& server_options,
                       Where where) {
  create(client_options, server_options);
  establish(client, listener, server, where);
}

void TwoSides::expect_working(Where where) {
  expect_delivery(a, client, b, server, where);
  expect_delivery(b, server, a, client, where);
}

void TwoSides::expect_broken_by(uint64_t id, DAT_DTO_COMPLETION_STATUS status, Where where) {
  expect_done(client.request_evd, id, status, where);
  client.expect(DAT_CONNECTION_EVENT_BROKEN, where);
  server.expect_final(where);
}

bool require_every_function() { return testing::AddGlobalTestEnvironment(new EveryFunction) != nullptr; }

void excuse_functions(const std::string& target_name, const std::string& part) {
  std::erase_if(unexercised_on(target_name),
                [&](const std::string& function) { return function.find(part) != std::string::npos; });
}

void expect_type(DAT_RETURN_TYPE expected, DAT_RETURN result, const char* call, Where where) {
  if (DAT_GET_TYPE(result) != expected) {
    ADD_FAILURE_AT(where.file, where.line)
        << call << " gave " << describe(result) << ", expected " << describe(DAT_RETURN{expected});
  }
}

void expect_equal(uint64_t value, uint64_t expected, const char* text, Where where) {
  compare(value, expected, text, where);
}

void expect_equal(const void* value, const void* expected, const char* text, Where where) {
  compare(value, expected, text, where);
}

void expect_equal(const std::string& value, const std::string& expected, const char* text, Where where) {
  compare(value, expected, text, where);
}

void expect_true(bool condition, const char* text, Where where) {
  if (!condition) ADD_FAILURE_AT(where.file, where.line) << "not true: " << text;
}

}  // namespace redat::test

int main(int argc, char** argv) {
  using namespace redat::test;
  run_if_peer(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  const std::vector<std::string>& names = target_names();
  if (std::any_of(names.begin(), names.end(), Target::needs_namespaces) && !can_make_namespaces()) {
    std::puts("skipped: making network namespaces needs root");
    return kSkipped;
  }
  prepare_for(names);
  return RUN_ALL_TESTS();
}
