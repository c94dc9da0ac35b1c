#include "tools/datrun/keeper_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "state/job.h"
#include "tools/common/fast_paths.h"
#include "tools/common/process.h"
#include "tools/datrun/descendants.h"

namespace redat::datrun {
namespace {

using tools::check_errno;

void set_variable(const char* name, size_t value) {
  check_errno(setenv(name, std::to_string(value).c_str(), 1), "setenv");
}

class KeeperProcess {
 public:
  KeeperProcess(int socket, Launch& launch) : socket_(socket), launch_(launch) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    exits_.reset(check_errno(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
    // In a session of their own, ranks get a terminal's signals once, through datrun, and rank 0 may read
    // the terminal without being in the foreground.
    setsid();
    prctl(PR_SET_NAME, "datrun-keeper");
    adopt_orphans();
    tools::name_launchers({pid_});
  }

  void serve() {
    for (;;) {
      std::array<pollfd, 2> ready{{{socket_, POLLIN, 0}, {exits_.get(), POLLIN, 0}}};
      if (poll(ready.data(), ready.size(), -1) < 0 && errno != EINTR) check_errno(-1, "poll");
      if (ready[1].revents != 0) {
        signalfd_siginfo ignored{};
        check_errno(read(exits_.get(), &ignored, sizeof ignored), "read");
        reap();
      }
      if (ready[0].revents == 0) continue;
      KeeperOrder order{};
      if (recv(socket_, &order, sizeof order, 0) <= 0) return signal_all(SIGKILL);
      obey(order);
    }
  }

 private:
  void obey(const KeeperOrder& order) {
    switch (order.kind) {
      case KeeperOrder::Kind::start:
        if (state::job_in_environment().empty()) setenv("REDAT_JOB", order.launch.data(), 1);
        return start();
      case KeeperOrder::Kind::signal_all:
        return signal_all(order.signal);
      case KeeperOrder::Kind::signal_ranks:
        for (const auto& rank : running_) kill(rank.first, order.signal);
    }
  }

  void start() {
    for (size_t rank = 0; rank < launch_.ranks.size(); ++rank) {
      const pid_t pid = fork();
      if (pid == 0) become(rank);
      if (pid < 0) {
        report(KeeperReport::Kind::not_started, errno, rank);
        break;
      }
      setpgid(pid, pid);  // the child does so too: either may run first
      running_[pid] = rank;
      report(KeeperReport::Kind::started, pid, rank);
    }
    launch_.ranks.clear();
    reap();
  }

  [[noreturn]] void become(size_t rank) {
    int error = 0;
    try {
      prepare(rank);
      error = tools::execute(launch_.command);
    } catch (const std::system_error& failure) {
      error = failure.code().value();
    }
    report(KeeperReport::Kind::not_started, error, rank);
    _exit(EXIT_FAILURE);
  }

  void prepare(size_t rank) const {
    setpgid(0, 0);
    // For the case that datrun and the keeper are killed together.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != pid_) _exit(EXIT_FAILURE);

    const RankEnds& ends = launch_.ranks[rank];
    if (launch_.first_rank + rank != 0) {
      const tools::UniqueFd nothing(check_errno(open("/dev/null", O_RDONLY), "/dev/null"));
      check_errno(dup2(nothing.get(), STDIN_FILENO), "dup2");
    }
    check_errno(dup2(ends.out.get(), STDOUT_FILENO), "dup2");
    check_errno(dup2(ends.err.get(), STDERR_FILENO), "dup2");
    // The lowest number that the rank does not inherit: shells and select() cannot use high ones.
    int pmi = STDERR_FILENO + 1;
    while (pmi == socket_ || fcntl(pmi, F_GETFD) == 0) ++pmi;
    check_errno(dup2(ends.pmi.get(), pmi), "dup2");
    check_errno(fcntl(pmi, F_SETFD, 0), "fcntl");
    check_errno(setrlimit(RLIMIT_NOFILE, &launch_.descriptor_limit), "setrlimit");
    if (const std::vector<cpu_set_t>& cores = launch_.cores; !cores.empty())
      check_errno(sched_setaffinity(0, sizeof(cpu_set_t), &cores[rank % cores.size()]), "sched_setaffinity");

    // An outer launcher's settings would lead the rank to the wrong server.
    for (const char* name : {"PMI_PORT", "PMI_ID", "PMI_JOBID", "PMI_SPAWNED"}) unsetenv(name);
    set_variable("PMI_FD", static_cast<size_t>(pmi));
    set_variable("PMI_RANK", launch_.first_rank + rank);
    set_variable("PMI_SIZE", launch_.job_size);
    set_variable("MPI_LOCALRANKID", rank);
    set_variable("MPI_LOCALNRANKS", launch_.ranks.size());

    // A shell ignores the first two in a background job, but datrun forwards them.
    for (const int forwarded : {SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE})
      signal(forwarded, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
  }

  void reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
      if (const auto rank = running_.extract(pid)) report(KeeperReport::Kind::exited, status, rank.mapped());
    }
    if (pid < 0) report(KeeperReport::Kind::empty, 0, 0);
  }

  // A running rank is not yet reaped, so its number cannot have passed to a stranger's group.
  void signal_all(int signal) const {
    const std::vector<Descendant> family = descendants();
    for (const auto& rank : running_) kill(-rank.first, signal);
    for (const Descendant& process : family) {
      if (!running_.contains(process.group)) kill(process.pid, signal);
    }
  }

  void report(KeeperReport::Kind kind, int detail, size_t rank) const {
    const KeeperReport report{kind, detail, rank};
    send(socket_, &report, sizeof report, MSG_NOSIGNAL);
  }

  const pid_t pid_ = getpid();
  int socket_;
  Launch& launch_;
  tools::UniqueFd exits_;
  std::map<pid_t, size_t> running_;
};

}  // namespace

void run_keeper(int socket, Launch& launch) {
  int status = EXIT_SUCCESS;
  try {
    KeeperProcess(socket, launch).serve();
    kill_descendants();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "datrun: keeper: %s\n", error.what());
    status = EXIT_FAILURE;
  }
  _exit(status);
}

}  // namespace redat::datrun
