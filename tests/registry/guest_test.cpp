// The registry in a program that cancels its threads, replaces free() and closes its standard streams.
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <atomic>
#include <future>
#include <thread>

#include "tests/registry/fixture.h"
#include "tests/support/child.h"

namespace {
thread_local const std::function<void()>* inside_free = nullptr;
}

extern "C" void __libc_free(void* memory);

extern "C" [[gnu::visibility("default")]] void free(void* memory) {
  if (const auto* hook = std::exchange(inside_free, nullptr)) {
    (*hook)();
    inside_free = hook;
  }
  __libc_free(memory);
}

namespace redat::test {
namespace {

class Guest : public RegistryTest {
 protected:
  // Runs the action inside each free() of a listing, an open and a close.
  static void at_each_free(const std::function<void()>& action) {
    inside_free = &action;
    list();
    visit("redat-tcp");
    inside_free = nullptr;
  }
};

struct Victim {
  int type;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
};

// Holds nothing with a destructor, as asynchronous cancellation demands.
void* call_until_cancelled(void* argument) {
  auto* victim = static_cast<Victim*>(argument);
  pthread_setcanceltype(victim->type, nullptr);
  for (;;) {
    DAT_COUNT count = 0;
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    dat_registry_list_providers(0, &count, nullptr);
    dat_ia_open(const_cast<char*>("unknown"), 8, &evd, &victim->ia);
    dat_ia_open(const_cast<char*>("redat-shm"), 8, &evd, &victim->ia);
    dat_ia_close(victim->ia, DAT_CLOSE_ABRUPT_FLAG);
    pthread_testcancel();
  }
}

TEST_F(Guest, CancellationLeavesItWorking) {
  for (int round = 0; round < 100; ++round) {
    configure("");
    Victim victim{round % 2 == 0 ? PTHREAD_CANCEL_DEFERRED : PTHREAD_CANCEL_ASYNCHRONOUS};
    pthread_t thread;
    ASSERT_EQ(pthread_create(&thread, nullptr, call_until_cancelled, &victim), 0);
    std::this_thread::sleep_for(round * 17us);
    ASSERT_EQ(pthread_cancel(thread), 0);
    const timespec deadline{time(nullptr) + kPatience.count(), 0};
    void* result = nullptr;
    ASSERT_EQ(pthread_timedjoin_np(thread, &result, &deadline), 0);
    EXPECT_EQ(result, PTHREAD_CANCELED);
    dat_ia_close(victim.ia, DAT_CLOSE_ABRUPT_FLAG);  // if it was cancelled between its open and its close
  }
  EXPECT_STREQ(visit("redat-shm").adapter_name, "redat-shm");
}

TEST_F(Guest, FindingAnIaWaitsForNoThreadInsideFree) {
  DAT_IA_HANDLE ia = open("redat-shm");
  DAT_IA_HANDLE object = DAT_HANDLE_NULL;
  ASSERT_EQ(dats_get_ia_handle(ia, &object), DAT_SUCCESS);
  std::atomic<int> asked = 0, answered = 0;
  const std::jthread other([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) {
      DAT_IA_HANDLE found = DAT_HANDLE_NULL;
      DAT_HANDLE_TYPE type;
      if (answered == asked) continue;
      EXPECT_EQ(dats_get_ia_handle(object, &found), DAT_SUCCESS);
      EXPECT_EQ(found, ia);
      EXPECT_EQ(dat_ia_query(object, nullptr, 0, nullptr, 0, nullptr), DAT_SUCCESS);
      EXPECT_EQ(dat_get_handle_type(ia, &type), DAT_SUCCESS);
      ++answered;
    }
  });
  bool stuck = false;
  at_each_free([&] {
    const auto deadline = Clock::now() + kPatience;
    for (++asked; !stuck && answered != asked; std::this_thread::yield()) stuck = Clock::now() > deadline;
  });
  EXPECT_FALSE(stuck);
  EXPECT_GT(asked, 0);
  EXPECT_EQ(close(ia), DAT_SUCCESS);
}

TEST_F(Guest, AForkHoldsNoAdapterWhileItWaitsForAThreadInsideFree) {
  DAT_IA_HANDLE ia = open("redat-shm");
  DAT_PROVIDER table = {};
  const DAT_PROVIDER_INFO info = {"a name that is too long to need no allocation", 2, 0, DAT_FALSE};
  ASSERT_EQ(dat_registry_add_provider(&table, &info), DAT_SUCCESS);
  std::future<pid_t> child;
  const std::function<void()> use_adapter_during_fork = [&] {
    if (child.valid()) return;
    child = std::async(std::launch::async, [] {
      const pid_t pid = fork();
      if (pid == 0) _exit(0);
      return pid;
    });
    std::this_thread::sleep_for(kQuiet);
    alarm(kPatience.count());
    query(ia);
    alarm(0);
  };
  inside_free = &use_adapter_during_fork;
  EXPECT_EQ(dat_registry_remove_provider(&table, &info), DAT_SUCCESS);
  inside_free = nullptr;
  ASSERT_TRUE(child.valid());
  expect_clean_exit(child.get());
  EXPECT_EQ(close(ia), DAT_SUCCESS);
}

TEST_F(Guest, DatConfTakesNoStandardDescriptor) {
  // A pipe keeps the registry reading for as long as the test likes.
  unlink(path_.c_str());
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child != 0) return expect_clean_exit(child);

  const int pipe = ::open(path_.c_str(), O_RDWR);
  for (const int fd : {0, 1, 2}) ::close(fd);
  const std::thread reader([] { list(); });
  REQUIRE(write(pipe, "\n", 1) == 1);
  eventually("the registry reads", [&] {
    int unread = 0;
    return ioctl(pipe, FIONREAD, &unread) == 0 && unread == 0;
  });
  _exit(fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0 ? 0 : 1);
}

}  // namespace
}  // namespace redat::test
