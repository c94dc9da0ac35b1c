// Which congestion control a connection's sockets get.
#include "tests/support/fixture.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <set>

#include "tests/support/usage.h"

namespace redat::test {
namespace {

std::string algorithm_of(int socket) {
  std::array<char, 32> name{};
  socklen_t size = name.size() - 1;
  return getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &size) == 0 ? name.data() : "";
}

class Congestion : public OnTarget {
 protected:
  // Of the listener and both ends, which must agree.
  std::string algorithm_used() {
    const std::vector<int> earlier = open_descriptors();
    Side a(target.near), b(target.far);
    establish(a.endpoint(), b.listen(), b.endpoint());
    std::set<std::string> names;
    for (const int descriptor : open_descriptors()) {
      if (std::ranges::count(earlier, descriptor) == 0) names.insert(algorithm_of(descriptor));
    }
    names.erase("");
    REQUIRE(names.size() == 1);
    return *names.begin();
  }

  const std::string systems = algorithm_of(Descriptor(socket(AF_INET, SOCK_STREAM, 0)).get());
  const std::string usual = Target::needs_namespaces(GetParam()) ? systems : "reno";
};

TEST_P(Congestion, IsRenoOnLoopbackAndTheSystemsBetweenHostsUnlessSet) {
  if (!GetParam().starts_with("redat-tcp")) GTEST_SKIP() << "needs TCP";
  SAME(algorithm_used(), usual);
  for (const auto& [value, expected] :
       {std::pair<std::string, std::string>{"reno", "reno"}, {"system", systems}, {"no-such", usual}}) {
    const Setting setting("REDAT_TCP_CONGESTION", value);
    SAME(algorithm_used(), expected);
  }
}

ON_EVERY_ADAPTER(Congestion);

}  // namespace
}  // namespace redat::test
