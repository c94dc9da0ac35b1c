// The library prints nothing unless it is asked to.
#include "tests/support/fixture.h"

namespace redat::test {
namespace {

// Everything that the library writes while one connection works, one is refused and one breaks.
std::string output_of_a_session(const Target& target) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  std::string output;
  try {
    Side near(target.near);
    Side far(target.far);
    const Listener listener = far.listen();
    const Endpoint active = near.endpoint();
    active.connect(listener);
    OK(dat_cr_reject(expect_request(listener.evd), 0, nullptr));
    active.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    OK(dat_ep_reset(active.handle));
    establish(active, listener, far.endpoint());
    active.write(near.buffer(8), {8, 8, 1}, 0);
    active.expect(DAT_CONNECTION_EVENT_BROKEN);
  } catch (const std::exception& failure) {
    ADD_FAILURE() << (output = failure.what());
  }
  output += testing::internal::GetCapturedStdout();
  return output + testing::internal::GetCapturedStderr();
}

using Logging = OnTarget;

TEST_P(Logging, SaysNothingUnlessAsked) {
  {
    const Setting level("REDAT_LOG", "debug");
    const std::string output = output_of_a_session(target);
    expect_true(output.find("DISCONNECTED") != std::string::npos, output.c_str());
  }
  SAME(output_of_a_session(target), "");
}

TEST_P(Logging, AFailedCallIsNamedWithItsCodeInWords) {
  const Setting level("REDAT_LOG", "error");
  const Side side(target.far);
  const Endpoint unconnected = side.endpoint();
  testing::internal::CaptureStderr();
  const DAT_RETURN result = unconnected.try_send({}, 0);
  const std::string output = testing::internal::GetCapturedStderr();
  GIVES(DAT_INVALID_STATE, result);
  expect_true(output.ends_with(" error: dat_ep_post_send failed with DAT_INVALID_STATE, "
                               "DAT_INVALID_STATE_EP_UNCONNECTED: an endpoint that is UNCONNECTED does not "
                               "allow posting a request\n"),
              output.c_str());
}

ON_EVERY_ADAPTER(Logging);

}  // namespace
}  // namespace redat::test
