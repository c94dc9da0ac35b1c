#include "tools/datrun/keeper.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <utility>

#include "tools/common/process.h"
#include "tools/datrun/descendants.h"
#include "tools/datrun/keeper_process.h"

namespace redat::datrun {
namespace {

using tools::check_errno;
using tools::UniqueFd;

constexpr const char* kNoDescriptors = "cannot open descriptors for that many ranks (see ulimit -n)";

void join_by_socket(UniqueFd& ours, UniqueFd& theirs, int type) {
  std::array<int, 2> ends{};
  check_errno(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), kNoDescriptors);
  ours.reset(ends[0]);
  theirs.reset(ends[1]);
}

void join_by_pipe(UniqueFd& reader, UniqueFd& writer) {
  std::array<int, 2> ends{};
  check_errno(pipe2(ends.data(), O_CLOEXEC), kNoDescriptors);
  reader.reset(ends[0]);
  writer.reset(ends[1]);
}

}  // namespace

Keeper::Keeper(const std::vector<std::string>& command, const Host& host, size_t job_size) {
  Launch launch{command, host.first_rank, job_size, {}, {}};
  check_errno(getrlimit(RLIMIT_NOFILE, &launch.descriptor_limit), "getrlimit");
  tools::raise_descriptor_limit();
  UniqueFd keepers_socket;
  join_by_socket(socket_, keepers_socket, SOCK_SEQPACKET);
  while (ranks_.size() < host.ranks) {
    RankEnds& ours = ranks_.emplace_back();
    RankEnds& theirs = launch.ranks.emplace_back();
    join_by_socket(ours.pmi, theirs.pmi, SOCK_STREAM);
    join_by_pipe(ours.out, theirs.out);
    join_by_pipe(ours.err, theirs.err);
  }
  // Ignored, as a parent may have left it, SIGCHLD would discard exit statuses.
  signal(SIGCHLD, SIG_DFL);
  adopt_orphans();
  pid_ = check_errno(fork(), "fork");
  if (pid_ == 0) {
    socket_.reset();
    ranks_.clear();
    run_keeper(keepers_socket.get(), launch);
  }
}

void Keeper::order(KeeperOrder::Kind kind, int signal) const {
  const KeeperOrder order{kind, signal};
  // Any other failure means that the keeper is gone, which next_report() tells.
  while (send(fd(), &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 && errno == EINTR) continue;
}

std::optional<KeeperReport> Keeper::next_report() const {
  KeeperReport report{};
  const ssize_t received = recv(fd(), &report, sizeof report, MSG_DONTWAIT);
  if (received < 0 && errno == EAGAIN) return std::nullopt;
  if (received <= 0) report.kind = KeeperReport::Kind::gone;
  return report;
}

void Keeper::finish() {
  if (pid_ < 0) return;
  socket_.reset();
  kill(pid_, SIGCONT);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  pid_ = -1;
  if (status != 0) kill_descendants();
}

}  // namespace redat::datrun
