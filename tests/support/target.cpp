#include "tests/support/target.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>

#include "tests/support/child.h"

namespace redat::test {
namespace {

constexpr std::string_view kVethSuffix = "+veth";

Descriptor current_network() {
  return Descriptor(require_system(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open"));
}

void raise_loopback() {
  const Descriptor control(require_system(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP;
  require_system(ioctl(control.get(), SIOCSIFFLAGS, &request), "raising the loopback");
}

Descriptor make_network() {
  const Descriptor home = current_network();
  require_system(unshare(CLONE_NEWNET), "unshare");
  raise_loopback();
  // Some kernels, such as RHEL's, start each namespace with Multipath TCP off.
  std::ofstream("/proc/sys/net/mptcp/enabled") << 1;
  Descriptor made = current_network();
  require_system(setns(home.get(), CLONE_NEWNET), "setns");
  return made;
}

void run_in(const Place& place, const std::string& commands) {
  const Visit visit(place);
  run_shell(commands);
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Visit::Visit(int network) {
  if (network < 0) return;
  home_ = current_network();
  require_system(setns(network, CLONE_NEWNET), "setns");
}

Visit::~Visit() {
  if (home_.get() >= 0 && setns(home_.get(), CLONE_NEWNET) != 0) std::abort();
}

Target::Target(const std::string& name) : near{name}, far{name} {
  if (const char* netdev = std::getenv("REDAT_TEST_NETDEV"); name == "verbs" && netdev != nullptr) {
    near = far = {std::string("redat-verbs-") + netdev};
  }
  if (!needs_namespaces(name)) return;
  const std::string family = name.substr(0, name.size() - kVethSuffix.size());
  near_network_ = make_network();
  far_network_ = make_network();
  near = {family + "-near0", near_network_.get()};
  far = {family + "-far0", far_network_.get()};
  const std::string far_path = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(far.network);
  run_in(near, "ip link add near0 type veth peer name far0 netns " + far_path +
                   "; ip address add 192.0.2.1/24 dev near0; ip link set near0 up");
  run_in(far, "ip address add 192.0.2.2/24 dev far0; ip link set far0 up");
  // The kernel notices the carrier up to a second later, and drops packets until then.
  for (const auto& [place, device] : {std::pair{near, "near0"}, std::pair{far, "far0"}}) {
    run_in(place, "until ip link show " + std::string(device) + " | grep -q 'state UP'; do sleep 0.02; done");
  }
}

bool Target::needs_namespaces(const std::string& name) { return name.ends_with(kVethSuffix); }

bool Place::is_verbs() const {
  const bool offloads = adapter.starts_with("redat-auto-") && std::getenv("REDAT_TEST_GUEST") != nullptr;
  return offloads || adapter.starts_with("redat-verbs") || adapter.starts_with("ofa-");
}

void Target::cut_link() const {
  REQUIRE(near.network >= 0);
  // A wrong hardware address loses packets in silence; a link set down would give local errors at once.
  run_in(near, "ip neighbour replace 192.0.2.2 lladdr 02:00:00:00:00:01 nud permanent dev near0");
  run_in(far, "ip neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:01 nud permanent dev far0");
}

void Target::mend_link() const {
  run_in(near, "ip neighbour delete 192.0.2.2 dev near0");
  run_in(far, "ip neighbour delete 192.0.2.1 dev far0");
}

bool can_make_namespaces() {
  bool permitted = false;
  std::thread([&] { permitted = unshare(CLONE_NEWNET) == 0; }).join();
  return permitted;
}

void prepare_for(const std::vector<std::string>& target_names) {
  const auto needs_no_interface = [](const std::string& name) {
    return name == "redat-auto" || name == "redat-shm" || name == "redat-tcp" || name == "redat-soft" ||
           name == "loopback-ipv6" || Target::needs_namespaces(name);
  };
  if (std::all_of(target_names.begin(), target_names.end(), needs_no_interface) &&
      unshare(CLONE_NEWNET) == 0) {
    raise_loopback();
  }
}

Setting::Setting(const char* name, const std::string& value) : name_(name) {
  if (const char* old = std::getenv(name)) old_ = old;
  setenv(name, value.c_str(), 1);
}

Setting::~Setting() {
  if (old_) {
    setenv(name_, old_->c_str(), 1);
  } else {
    unsetenv(name_);
  }
}

}  // namespace redat::test
