#include "tools/datctl/fast_path_checks.h"

#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "ia/os/ptracer.h"
#include "ia/os/sandbox.h"
#include "ia/os/settings.h"
#include "tools/common/filter_probe.h"
#include "tools/datctl/child.h"

// The library's own classes decide here too, so that the doctor cannot disagree with it.
namespace redat::datctl {
namespace {

constexpr const char* kCrossMemory = "REDAT_SHM_CMA";
constexpr std::chrono::seconds kProbePatience{30};
constexpr const char* kUseLauncher = "start programs with datrun or `datctl run`";

bool is_taken(const char* setting) { return ia::OptionalCalls(setting).allowed(); }

// The variable by which the user has switched these calls off, or null.
const char* switched_off_by(const char* setting) {
  if (const std::optional<bool> own = ia::switch_setting(setting)) return *own ? nullptr : setting;
  return ia::switch_setting(ia::kFastPathsVariable).value_or(true) ? nullptr : ia::kFastPathsVariable;
}

// The errno with which a new process is refused the target's memory, or 0. The target 0 is itself, which
// Yama always allows.
int access_error(pid_t target) {
  static long word = 0;
  const Child reader([target] {
    long copy = 0;
    const iovec here{&copy, sizeof copy};
    const iovec there{&word, sizeof word};
    const pid_t process = target != 0 ? target : getpid();
    const bool copied = process_vm_readv(process, &here, 1, &there, 1, 0) >= 0 &&
                        process_vm_writev(process, &here, 1, &there, 1, 0) >= 0;
    return std::to_string(copied ? 0 : errno);
  });
  const std::string answer = reader.answer(kProbePatience).value_or("");
  return answer.empty() ? EPERM : std::stoi(answer);
}

// Two ranks of a job are siblings, and Yama lets a parent do more than a sibling may.
int sibling_access_error(bool with_ptracer) {
  const Child target(
      [with_ptracer] {
        if (with_ptracer) ia::Ptracer().admit(getppid());  // which admits the parent's other children too
        return "ready";
      },
      [] { pause(); });
  target.answer(kProbePatience);
  return access_error(target.pid());
}

class FastPaths {
 public:
  FastPaths() {
    if (filters_.count != 0) probed_ = tools::probe_optional_calls();
    // Calls that no program would make here.
    std::erase_if(probed_, [](const tools::ProbedCalls& calls) {
      const std::string_view setting = calls.setting;
      return setting == "REDAT_PTRACER" && !ia::yama_needs_ptracer();
    });
  }

  Finding cross_memory() const {
    const auto without = [](const std::string& cause, std::string remedy) {
      return Finding{Verdict::warning, "cross-memory attach",
                     cause + ", so on shm each write to a target that makes no calls must wake it",
                     std::move(remedy)};
    };
    const std::string allow = "allow process_vm_readv and process_vm_writev in the seccomp filter";
    if (const char* const variable = switched_off_by(kCrossMemory))
      return without(std::string(variable) + " is off", "unset " + std::string(variable));
    if (kills(kCrossMemory)) return without("the seccomp filter kills for it", allow);
    const int error = sibling_access_error(!kills("REDAT_PTRACER"));
    if (error == EPERM && ia::yama_needs_ptracer() && access_error(0) == 0) {
      if (const char* const variable = switched_off_by("REDAT_PTRACER"))
        return without("Yama refuses it, and " + std::string(variable) + " is off",
                       "unset " + std::string(variable));
      if (!ia::switch_setting(ia::kFastPathsVariable)) return without("Yama refuses it", how_to_switch_on());
    }
    if (error != 0) {
      return without("refused (" + std::string(std::strerror(error)) + ')',
                     "set kernel.yama.ptrace_scope to 0 or 1; in a container, " + allow);
    }
    if (!is_taken(kCrossMemory)) return without("off under this seccomp filter", how_to_switch_on());
    const bool checked = ia::OptionalCalls(kCrossMemory).slow_to_ask();
    return {Verdict::ok, "cross-memory attach",
            checked ? "allowed, with a check for further seccomp filters before each copy" : "allowed", ""};
  }

  std::optional<Finding> filter() const {
    const std::string subject = "seccomp filter";
    std::string fatal, forgone, avoided;
    for (const auto& [setting, harmless] : probed_) {
      if (switched_off_by(setting) != nullptr || harmless == is_taken(setting)) {
        if (!harmless) add(avoided, setting);
      } else {
        add(harmless ? forgone : fatal, setting);
      }
    }
    if (!fatal.empty()) {
      return Finding{Verdict::failed, subject,
                     "it kills for the calls of " + fatal + ", which programs will make",
                     "set those variables to off"};
    }
    if (!forgone.empty()) {
      return Finding{Verdict::warning, subject,
                     "programs cannot know that it is harmless, so these are off: " + forgone,
                     how_to_switch_on()};
    }
    if (probed_.empty()) return {};
    return Finding{
        Verdict::ok, subject,
        avoided.empty() ? "it kills for no optional call" : "programs avoid what it kills for: " + avoided,
        ""};
  }

 private:
  static void add(std::string& list, const char* name) { list.append(list.empty() ? "" : ", ").append(name); }

  bool kills(std::string_view setting) const {
    return std::ranges::any_of(
        probed_, [&](const auto& calls) { return calls.setting == setting && !calls.harmless; });
  }

  std::string how_to_switch_on() const {
    std::string variable = "set " + std::string(ia::kFastPathsVariable) + "=on";
    if (!std::ranges::all_of(probed_, &tools::ProbedCalls::harmless)) return kUseLauncher;
    // A launcher's word is not enough where nothing would show a further filter.
    if (filters_.count == ia::Filters::kUncounted && !filters_.needs_no_new_privs) return variable;
    return kUseLauncher + (", or " + variable);
  }

  const ia::Filters filters_ = ia::thread_filters();
  std::vector<tools::ProbedCalls> probed_;
};

}  // namespace

void check_fast_paths(Findings& findings) {
  const FastPaths paths;
  findings.push_back(paths.cross_memory());
  if (std::optional<Finding> filter = paths.filter()) findings.push_back(std::move(*filter));
}

}  // namespace redat::datctl
