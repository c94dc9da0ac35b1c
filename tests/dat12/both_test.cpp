// A 1.2 program and a 2.0 program talk to each other, from two processes and from one. This links to neither
// library, and each case loads them in a child of its own.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <functional>
#include <thread>

#include "tests/dat12/adapter.h"

namespace {

const char* const kPlugins[] = {REDAT_TALKER_1, REDAT_TALKER_2};

class Both : public testing::Test {
 protected:
  Both() { EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, channel_), 0); }
  ~Both() override {
    for (const int end : channel_) close(end);
  }

  // The plugin's end of the conversation, ready to run.
  std::function<void()> load(const char* plugin, int flags, int serves) const {
    const auto talk = reinterpret_cast<void (*)(char*, int, int)>(dlsym(dlopen(plugin, flags), "talk"));
    if (talk == nullptr) _exit(2);
    return [=, this] { talk(redat::test12::adapter_name().data(), channel_[serves], serves); };
  }

  static pid_t start(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child != 0) return child;
    alarm(60);
    work();
    _exit(0);
  }

  static void expect_success(pid_t child) {
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }

  int channel_[2] = {-1, -1};
};

TEST_F(Both, InTwoProcessesEitherWayRound) {
  for (const int serving : {0, 1}) {
    const pid_t server = start([&] { load(kPlugins[serving], RTLD_NOW, 1)(); });
    expect_success(start([&] { load(kPlugins[1 - serving], RTLD_NOW, 0)(); }));
    expect_success(server);
  }
}

TEST_F(Both, InOneProcessHoweverTheyAreLoaded) {
  for (const int first : {0, 1}) {
    for (const int first_scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
      for (const int second_scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
        SCOPED_TRACE(testing::Message() << kPlugins[first] << ' ' << first_scope << ' ' << second_scope);
        expect_success(start([&] {
          const auto server = load(kPlugins[first], RTLD_LAZY | first_scope, 1);
          const std::jthread client(load(kPlugins[1 - first], RTLD_LAZY | second_scope, 0));
          server();
        }));
      }
    }
  }
}

}  // namespace
