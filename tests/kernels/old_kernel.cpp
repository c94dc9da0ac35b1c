// Runs a command under a seccomp filter that answers as an old kernel would.
// usage: old_kernel 3.10|4.18 COMMAND [ARG...]
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr int kHighestCall = 511;

void require(int result, const char* action) {
  if (result >= 0) return;
  std::fprintf(stderr, "old_kernel: cannot %s: %s\n", action, std::strerror(result == -1 ? errno : -result));
  _exit(125);
}

struct Refusal {
  int call;
  int error;
  std::vector<scmp_arg_cmp> arguments;
};

scmp_arg_cmp is(unsigned position, std::uint32_t value) {
  return {position, SCMP_CMP_MASKED_EQ, UINT32_MAX, value};
}

struct Kernel {
  int last_call;
  std::vector<Refusal> refusals;
  std::vector<std::string_view> missing_files;  // parts of their paths
};

Kernel linux_4_18() {
  return {SCMP_SYS(rseq),
          {{SCMP_SYS(socket), EINVAL, {is(2, IPPROTO_MPTCP)}},
           {SCMP_SYS(getsockopt), EOPNOTSUPP, {is(1, SOL_MPTCP)}},
           {SCMP_SYS(setsockopt), ENOPROTOOPT, {is(1, IPPROTO_TCP), is(2, 44)}},             // TCP_RTO_MAX_MS
           {SCMP_SYS(ioctl), ENOTTY, {is(1, _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104))}}},  // PROCMAP_QUERY
          {"/net/mptcp"}};
}

Kernel linux_3_10() {
  Kernel kernel = linux_4_18();
  kernel.last_call = SCMP_SYS(finit_module);
  for (const unsigned command : {F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_ADD_SEALS, F_GET_SEALS})
    kernel.refusals.push_back({SCMP_SYS(fcntl), EINVAL, {is(1, command)}});
  kernel.refusals.push_back(
      {SCMP_SYS(setsockopt), ENOPROTOOPT, {is(1, IPPROTO_IP), is(2, IP_BIND_ADDRESS_NO_PORT)}});
  kernel.missing_files.insert(kernel.missing_files.end(), {"/proc/thread-self", "/smaps_rollup"});
  return kernel;
}

// On the calling thread and its children. A filter cannot read a path, so it returns where to be asked.
int install(const Kernel& kernel) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (int call = kernel.last_call + 1; call <= kHighestCall; ++call)
    require(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0), "refuse a system call");
  for (const auto& [call, error, arguments] : kernel.refusals) {
    require(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), call, arguments.size(), arguments.data()),
            "refuse an argument");
  }
  for (const int call :
       {SCMP_SYS(access), SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(stat), SCMP_SYS(newfstatat)})
    require(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, call, 0), "watch a system call");
  require(seccomp_load(filter), "install the filter");
  return seccomp_notify_fd(filter);
}

bool names_missing_file(const Kernel& kernel, const seccomp_notif& question) {
  const bool has_folder = question.data.nr == SCMP_SYS(openat) || question.data.nr == SCMP_SYS(newfstatat);
  std::array<char, 128> path{};
  const iovec to{path.data(), path.size() - 1};
  const iovec from{reinterpret_cast<void*>(question.data.args[has_folder ? 1 : 0]), to.iov_len};
  process_vm_readv(static_cast<pid_t>(question.pid), &to, 1, &from, 1, 0);
  for (const std::string_view part : kernel.missing_files) {
    if (std::string_view(path.data()).find(part) != std::string_view::npos) return true;
  }
  return false;
}

[[noreturn]] void answer_for_ever(const Kernel& kernel, int questions) {
  for (;;) {
    seccomp_notif question{};
    if (seccomp_notify_receive(questions, &question) != 0) continue;  // the caller was interrupted
    seccomp_notif_resp answer{question.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (names_missing_file(kernel, question)) answer = {question.id, 0, -ENOENT, 0};
    seccomp_notify_respond(questions, &answer);
  }
}

[[noreturn]] void run(char** command) {
  const pid_t child = fork();
  require(child, "fork");
  if (child == 0) require(execvp(command[0], command), "run the command");
  int status = 0;
  require(waitpid(child, &status, 0), "wait");
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace

int main(int count, char** words) {
  const std::string_view version = count > 2 ? words[1] : "";
  if (version != "3.10" && version != "4.18") {
    std::fputs("usage: old_kernel 3.10|4.18 COMMAND [ARG...]\n", stderr);
    return 2;
  }
  const Kernel kernel = version == "3.10" ? linux_3_10() : linux_4_18();
  // redat avoids these under any filter, and here it is to meet their failures.
  for (const char* setting : {"REDAT_PRIORITY", "REDAT_PROCMAP_QUERY", "REDAT_SHM_CMA"})
    setenv(setting, "on", 0);
  if (version == "3.10") {
    // OpenSSL does without getrandom only if uname agrees, and then leaves a System V segment as its note.
    require(personality(UNAME26), "change the kernel's version");
    unshare(CLONE_NEWIPC);
  }
  std::promise<int> questions;
  const std::jthread filtered([&] {
    questions.set_value(install(kernel));
    run(words + 2);
  });
  answer_for_ever(kernel, questions.get_future().get());
}
