// A real adapter with a listener, its log, and a sound connection that every test must leave working.
#pragma once

#include "tests/support/fixture.h"
#include "tests/wire/hand.h"

namespace redat::test {

// Captures standard error, and prints it if the test fails.
class Log {
 public:
  Log();
  Log(const Log&) = delete;
  ~Log();

  // Waits for the text to appear after the last that was expected.
  void expect(const std::string& text, Where where = {});

 private:
  std::string contents() const;

  Setting level_{"REDAT_LOG", "debug"};
  Descriptor original_;
  Descriptor file_;
  size_t seen_ = 0;
};

class Listening : public testing::Test {
 protected:
  explicit Listening(Medium over);
  void TearDown() override;

  Socket dial() const { return Socket::to(medium, listener.qualifier); }
  // A client whose request has been sent.
  Socket request(const wire::Greeting& greeting = {.kind = wire::Kind::request}) const;
  // Connects a new `endpoint` to a hand.
  Hand shake_hands(const EndpointOptions& options = {});
  // The connection ends with BROKEN alone, and the log gives this reason.
  void expect_broken(const std::string& reason, Where where = {});

  const Medium medium;
  const Place place;
  Log log;
  Side side{place};
  Listener listener = side.listen();
  Endpoint endpoint;

 private:
  Endpoint bystanders_[2] = {side.endpoint(), side.endpoint()};
};

class OnEachMedium : public testing::WithParamInterface<Medium>, public Listening {
 protected:
  OnEachMedium() : Listening(GetParam()) {}
};

inline Bytes bytes_in(const Buffer& buffer) { return std::as_bytes(std::span(buffer.data, buffer.size)); }

}  // namespace redat::test

#define ON_EACH_MEDIUM(suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(Medium::tcp, Medium::shm), \
                           [](const auto& test) { return test.param == Medium::tcp ? "tcp" : "shm"; })
