#include "tools/datctl/selftest.h"

#include <sys/utsname.h>

#include <algorithm>
#include <sstream>

#include "tools/common/process.h"
#include "tools/common/resolved.h"
#include "tools/common/use_redat.h"
#include "tools/datctl/api.h"
#include "tools/datctl/child.h"
#include "tools/datctl/findings.h"
#include "tools/datctl/probe.h"
#include "tools/selftest/checks.h"
#include "tools/selftest/responder.h"

namespace redat::datctl {
namespace {

using namespace std::chrono_literals;
using selftest::Contact;
using Clock = std::chrono::steady_clock;

constexpr auto kWholeRun = 55s;
constexpr auto kOneCheck = 30s;
constexpr const char* kFacts[] = {"provider", "device", "vendor", "driver", "firmware", "address"};

std::string default_adapter() {
  if (const char* forced = std::getenv("REDAT_ADAPTER"); forced != nullptr && *forced != '\0') return forced;
  for (const std::string& name : tools::adapter_names()) {
    if (name.starts_with("redat-verbs-")) return name;
  }
  return "redat-soft";
}

// In the family of the adapter's own address, if the host has one of those.
tools::Address resolve(const std::string& host, const std::string& own) {
  const tools::Resolved found(host);
  if (!found)
    throw admin::Failure(admin::Code::not_found, "cannot resolve '" + host + "': " + found.problem());
  const int family = own.find(':') == std::string::npos ? AF_INET : AF_INET6;
  const auto fitting = std::ranges::find(found, family, &addrinfo::ai_family);
  return tools::Address::of((fitting != found.end() ? *fitting : found.front()).ai_addr);
}

// A child's answer is a verdict's number, and then text.
std::string answer_of(const std::function<std::optional<std::string>()>& work) {
  const auto answer = [](Verdict verdict, const std::string& text) {
    return static_cast<char>(verdict) + text;
  };
  try {
    const std::optional<std::string> held = work();
    return held ? answer(Verdict::ok, *held) : answer(Verdict::skipped, "the adapter does not advertise it");
  } catch (const std::exception& error) {
    return answer(Verdict::failed, tools::explain(error));
  }
}

class Selftest {
 public:
  explicit Selftest(SelftestOptions options) : options_(std::move(options)) {}

  void run() {
    if (!describe_adapter() || !find_responder()) return;
    bool connects = true;
    for (const selftest::Check& check : selftest::all_checks()) {
      if (!connects) {
        findings_.push_back({Verdict::skipped, check.name, "no connection can be made", ""});
        continue;
      }
      findings_.push_back(in_child(check.name, [&] {
        selftest::Trial trial(options_.adapter, contact_);
        return check.run(trial);
      }));
      connects = &check != selftest::all_checks().data() || findings_.back().verdict == Verdict::ok;
      if (!connects && !options_.peer.empty()) {
        findings_.back().remedy =
            "run `datctl selftest ADAPTER --serve` on " + options_.peer +
            ", with an adapter of the same transport on an interface that this one reaches";
      }
    }
    if (connects && !options_.peer.empty()) dismiss_responder();
  }

  const Findings& findings() const { return findings_; }

  std::string text() const {
    std::string heading = options_.adapter;
    for (const auto& [name, value] : facts_) {
      if (!value.empty()) heading.append(", ").append(name).append(" ").append(value);
    }
    return printable(heading) + '\n' + as_text(findings_);
  }

  std::string json() const {
    google::protobuf::Struct report = as_report(findings_);
    const auto set = [&](const std::string& name, const std::string& value) {
      (*report.mutable_fields())[name].set_string_value(printable(value));
    };
    utsname system{};
    uname(&system);
    for (const auto& [name, value] : facts_) set(name, value);
    set("adapter", options_.adapter);
    set("peer", options_.peer);
    set("kernel", system.release);
    set("machine", system.machine);
    (*report.mutable_fields())["passed"].set_bool_value(exit_code(findings_) == kSuccess);
    return json_line(report);
  }

 private:
  Finding finding_of(const std::string& subject, Child& child) const {
    const auto allowed = std::clamp<Clock::duration>(deadline_ - Clock::now(), 0s, kOneCheck);
    const std::optional<std::string> answer = child.answer(allowed);
    if (!answer)
      return {Verdict::failed, subject, allowed < kOneCheck ? "the test's minute is over" : "it hangs", ""};
    if (answer->empty()) return {Verdict::failed, subject, "the provider " + child.cause_of_death(), ""};
    return {static_cast<Verdict>(answer->front()), subject, answer->substr(1), ""};
  }

  Finding in_child(const std::string& subject,
                   const std::function<std::optional<std::string>()>& work) const {
    Child child([&] { return answer_of(work); });
    return finding_of(subject, child);
  }

  bool describe_adapter() {
    Finding opened = in_child("open", [this] {
      const tools::Adapter adapter(options_.adapter);
      return adapter.provider() + '\n' + adapter.limits().adapter_name + '\n' + adapter.limits().vendor_name +
             '\n' + adapter.attribute("REDAT_DRIVER") + '\n' + adapter.attribute("REDAT_FIRMWARE") + '\n' +
             adapter.address().text();
    });
    if (opened.verdict != Verdict::ok) {
      opened.remedy = "`datctl doctor` lists the adapters that open";
      findings_.push_back(opened);
      return false;
    }
    std::istringstream lines(opened.detail);
    for (const char* name : kFacts) std::getline(lines, facts_.emplace_back(name, "").second);
    return true;
  }

  bool find_responder() {
    if (!options_.peer.empty()) {
      contact_ = {resolve(options_.peer, facts_.back().second), options_.qualifier};
      return true;
    }
    std::optional<selftest::Responder> responder;
    const auto listen = [&] {
      responder.emplace(options_.adapter, 0);
      return std::string(selftest::bytes_of(Contact{responder->address(), responder->qualifier()}));
    };
    responder_.emplace([&] { return answer_of(listen); },
                       [&] {
                         if (responder) responder->run();
                       });
    const Finding listening = finding_of("listen", *responder_);
    if (listening.verdict != Verdict::ok) {
      findings_.push_back(listening);
      return false;
    }
    contact_ = selftest::from_bytes<Contact>(listening.detail).value();
    return true;
  }

  void dismiss_responder() {
    deadline_ = Clock::now() + 3s;
    in_child("leave", [this] {
      selftest::Trial trial(options_.adapter, contact_);
      trial.dial(selftest::Order::Kind::leave);
      return tools::describe(trial.connection_event().event_number);
    });
  }

  SelftestOptions options_;
  Clock::time_point deadline_ = Clock::now() + kWholeRun;
  std::vector<std::pair<std::string, std::string>> facts_;  // in the order of kFacts
  std::optional<Child> responder_;
  Contact contact_;
  Findings findings_;
};

Exit serve(const SelftestOptions& options) {
  const std::string answer = answer_of([&] {
    selftest::Responder responder(options.adapter, options.qualifier);
    print(printable(options.adapter) + " awaits one run of: datctl selftest ADAPTER --peer " +
          responder.address().text() + " --qualifier " + std::to_string(responder.qualifier()) + '\n');
    responder.run();
    return "";
  });
  if (static_cast<Verdict>(answer.front()) == Verdict::ok) return kSuccess;
  const bool port_refused = answer.find("dat_psp_create") != std::string::npos;
  throw std::runtime_error(answer.substr(1) + (port_refused ? "; --qualifier chooses another" : ""));
}

}  // namespace

Exit run_selftest(const Options& options, SelftestOptions test) {
  // An adapter that is named here wins over the variable.
  if (!test.adapter.empty()) unsetenv("REDAT_ADAPTER");
  if (test.adapter.empty()) test.adapter = default_adapter();
  if (test.serve) return serve(test);
  Selftest run(std::move(test));
  run.run();
  print(options.json ? run.json() : run.text());
  return exit_code(run.findings());
}

}  // namespace redat::datctl
