#include "tests/support/peer.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "tests/support/child.h"

namespace redat::test {
namespace {

constexpr std::string_view kPeerFlag = "--peer";
constexpr int kChannelFd = 3;

// Both processes run one program, so a function lies at the same distance from this one in each.
uintptr_t anchor() { return reinterpret_cast<uintptr_t>(&run_if_peer); }

// The kernel cannot start another processor's program by itself.
std::vector<char*> command_for(std::initializer_list<const char*> words) {
  std::vector<char*> command;
  if (char* const emulator = std::getenv("REDAT_TEST_EMULATOR")) command.push_back(emulator);
  for (const char* word : words) command.push_back(const_cast<char*>(word));
  command.push_back(nullptr);
  return command;
}

}  // namespace

void Channel::put_bytes(const void* data, size_t size) const {
  REQUIRE(send(socket_.get(), data, size, MSG_NOSIGNAL) == static_cast<ssize_t>(size));
}

void Channel::get_bytes(void* data, size_t size, Where where) const {
  require(has_input(2 * kPatience), "the other process answers", where);
  require(recv(socket_.get(), data, size, MSG_WAITALL) == static_cast<ssize_t>(size),
          "the other process is still there", where);
}

bool Channel::has_input(std::chrono::milliseconds within) const {
  pollfd watch{socket_.get(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&watch, 1, static_cast<int>(within.count()))) == 1;
}

void Channel::accept(const Side& side, const Endpoint& endpoint, Where where) const {
  const Listener listener = side.listen();
  put<Contact>(listener);
  endpoint.accept(expect_request(listener.evd, where), {}, where);
  endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  OK(dat_psp_free(listener.handle));
  OK(dat_evd_free(listener.evd));
  signal();
  await(where);
}

void Channel::connect(const Endpoint& endpoint, Where where) const {
  endpoint.connect(get<Contact>(where), {}, where);
  endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  signal();
  await(where);
}

Peer::Peer(const Place& place, void (*body)(Parent&)) {
  int ends[2];
  require_system(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);

  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string offset = std::to_string(reinterpret_cast<uintptr_t>(body) - anchor());
  const auto arguments =
      command_for({program.c_str(), kPeerFlag.data(), offset.c_str(), place.adapter.c_str()});

  const Visit visit(place);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kChannelFd);
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  REQUIRE(error == 0);
}

Peer::~Peer() { kill(); }

void Peer::stop() const {
  require_system(::kill(pid_, SIGSTOP), "kill");
  siginfo_t info{};
  require_system(waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT), "waitid");
  require(info.si_code == CLD_STOPPED, "the peer is alive");
}

void Peer::resume() const { require_system(::kill(pid_, SIGCONT), "kill"); }

void Peer::kill() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, -1), nullptr, 0);
}

void Peer::finish(Where where) { expect_clean_exit(std::exchange(pid_, -1), where); }

void Parent::start_again() const {
  fcntl(kChannelFd, F_SETFD, 0);
  const auto command = command_for({arguments[0], arguments[1], arguments[2], arguments[3]});
  execvp(command[0], command.data());
  fail("exec failed");
}

void run_if_peer(int argc, char** argv) {
  if (argc != 4 || argv[1] != kPeerFlag) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kChannelFd, F_SETFD, FD_CLOEXEC);
  try {
    Parent parent{Channel(Descriptor(kChannelFd)), {argv[3]}, argv};
    reinterpret_cast<void (*)(Parent&)>(anchor() + std::stoull(argv[2]))(parent);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "in the peer: %s\n", failure.what());
    _exit(1);
  }
  std::exit(0);
}

}  // namespace redat::test
