#include "tools/datrun/keeper.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <tuple>

#include "tools/common/process.h"
#include "tools/datrun/cores.h"
#include "tools/datrun/descendants.h"
#include "tools/datrun/keeper_process.h"

namespace redat::datrun {
namespace {

using tools::check_errno;
using tools::UniqueFd;

constexpr const char* kNoDescriptors = "cannot open descriptors for that many ranks (see ulimit -n)";

}  // namespace

Keeper::Keeper(const std::vector<std::string>& command, const Host& host, size_t job_size,
               bool bind_to_cores) {
  Launch launch{command, host.first_rank, job_size, {}, {}, {}};
  if (bind_to_cores) launch.cores = allowed_cores();
  check_errno(getrlimit(RLIMIT_NOFILE, &launch.descriptor_limit), "getrlimit");
  tools::raise_descriptor_limit();
  UniqueFd keepers_socket;
  std::tie(socket_, keepers_socket) = tools::make_socket_pair(SOCK_SEQPACKET, kNoDescriptors);
  while (ranks_.size() < host.ranks) {
    RankEnds& ours = ranks_.emplace_back();
    RankEnds& theirs = launch.ranks.emplace_back();
    std::tie(ours.pmi, theirs.pmi) = tools::make_socket_pair(SOCK_STREAM, kNoDescriptors);
    std::tie(ours.out, theirs.out) = tools::make_pipe(kNoDescriptors);
    std::tie(ours.err, theirs.err) = tools::make_pipe(kNoDescriptors);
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

void Keeper::order(KeeperOrder::Kind kind, int signal, const std::string& launch) const {
  KeeperOrder order{kind, signal};
  launch.copy(order.launch.data(), order.launch.size() - 1);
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
