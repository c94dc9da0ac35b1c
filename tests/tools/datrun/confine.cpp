// Runs a command under a seccomp filter that kills for some calls, and allows the rest.
//
//   confine engine|user CALL,... COMMAND [ARG...]
//
// A container engine installs its filter with CAP_SYS_ADMIN and then drops that. A user sets no_new_privs.
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/tools/datrun/own_filter.h"

int main(int count, char** words) {
  if (count < 4) return 2;
  const bool engine = words[1] == std::string("engine");
  install_filter(words[2], !engine);
  if (engine && prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0) != 0) return 125;
  execvp(words[3], words + 3);
  return 127;
}
