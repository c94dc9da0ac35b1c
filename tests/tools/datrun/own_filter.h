// Installs a seccomp filter in a test program.
#pragma once

#include <seccomp.h>
#include <sys/ioctl.h>

#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

// It allows all but the calls in `killed`, which has commas between them. Of ioctl, only PROCMAP_QUERY is
// meant.
inline void install_filter(const std::string& killed, bool no_new_privs = true) {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  int failed = seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_NNP, no_new_privs ? 1 : 0);
  std::istringstream names(killed);
  const scmp_arg_cmp query{1, SCMP_CMP_EQ, _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104), 0};
  for (std::string name; std::getline(names, name, ',');) {
    failed |=
        seccomp_rule_add_array(filter.get(), SCMP_ACT_KILL_PROCESS,
                               seccomp_syscall_resolve_name(name.c_str()), name == "ioctl" ? 1 : 0, &query);
  }
  if (failed != 0 || seccomp_load(filter.get()) != 0) throw std::runtime_error("cannot install the filter");
}
