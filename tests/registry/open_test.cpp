// Listing, loading, opening and closing, with another vendor's provider.
#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "tests/registry/fixture.h"
#include "tests/support/child.h"
#include "tests/support/usage.h"

namespace redat::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

std::string line(const std::string& name, const std::string& parameters = "",
                 const std::string& flags = "u2.0 nonthreadsafe default",
                 const std::string& library = library_path("libtest_vendor.so")) {
  return name + ' ' + flags + " \"" + library + "\" v.1.0 \"" + parameters + "\" \"unused\"\n";
}

std::string missing_library(const std::string& name) {
  return line(name, "", "u2.0 nonthreadsafe default", "libabsent.so.9");
}

bool vendor_loaded() {
  void* library = dlopen(library_path("libtest_vendor.so").c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

using Open = RegistryTest;

TEST_F(Open, AProviderLivesFromFirstOpenToLastClose) {
  configure(line("a", "dev  1"));
  DAT_IA_HANDLE first = open("a");
  DAT_IA_HANDLE second = open("a");
  EXPECT_STREQ(redat_open_failure(), "");
  EXPECT_STREQ(query(second).vendor_name, "dev  1");
  EXPECT_EQ(query(second).hardware_version_major, 1U);
  EXPECT_EQ(close(first), DAT_SUCCESS);
  EXPECT_TRUE(vendor_loaded());

  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_PZ_PARAM param = {};
  ASSERT_EQ(dat_pz_create(second, &pz), DAT_SUCCESS);
  EXPECT_EQ(close(second), failure(DAT_INVALID_STATE));
  EXPECT_EQ(dat_pz_query(pz, DAT_PZ_FIELD_ALL, &param), DAT_SUCCESS);
  EXPECT_EQ(param.ia_handle, second);
  EXPECT_EQ(dat_pz_free(pz), DAT_SUCCESS);
  EXPECT_EQ(close(second), DAT_SUCCESS);
  EXPECT_FALSE(vendor_loaded());
  EXPECT_EQ(DAT_GET_TYPE(close(second)), DAT_INVALID_HANDLE);
}

TEST_F(Open, ATableLeftRegisteredIsNotUsedAgain) {
  configure(line("a", "forgetful"));
  for (int round = 0; round < 2; ++round) EXPECT_EQ(visit("a").hardware_version_major, 1U);
}

TEST_F(Open, SixtyBadEntriesFailSilentlyAndLeaveNothing) {
  std::string text;
  std::vector<std::string> expected;
  for (int i = 0; i < 60; ++i) {
    const std::string name = "bad" + std::to_string(60 - i);
    const std::string kinds[] = {line(name, "", "u1.2 nonthreadsafe default"), missing_library(name),
                                 line(name, "absent"), line(name, "silent")};
    text += kinds[i % 4];
    if (i % 4 != 0) expected.push_back(name);
  }
  configure(text + line("good"));
  expected.emplace_back("good");
  ASSERT_EQ(list(46), expected);

  CaptureStderr();
  const Holdings before = Holdings::now();
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  for (int i = 1; i <= 60; ++i) EXPECT_NE(try_open("bad" + std::to_string(i), &ia), DAT_SUCCESS);
  EXPECT_EQ(Holdings::now().text(), before.text());
  EXPECT_EQ(GetCapturedStderr(), "");
  EXPECT_FALSE(vendor_loaded());
  EXPECT_STREQ(visit("good").adapter_name, "good");
}

TEST_F(Open, EachKindOfFailureHasItsOwnWords) {
  configure(line("good") + missing_library("lost") + line("absent", "absent") + line("silent", "silent") +
            line("old", "", "u1.2 nonthreadsafe default") + line("safe", "", "u2.0 threadsafe default") +
            line("spare", "", "u2.0 nonthreadsafe nondefault") + line("typo", "", "u2.0 safe default") +
            line("libc", "", "u2.0 nonthreadsafe default", "libc.so.6"));
  EXPECT_THAT(why_not("no\x1bne"), AllOf(HasSubstr("\"no\\x1bne\": unknown name"), HasSubstr(path_)));
  EXPECT_THAT(why_not("lost"), HasSubstr("libabsent.so.9: cannot open shared object file"));
  EXPECT_THAT(why_not("absent", failure(DAT_INVALID_ADDRESS)), HasSubstr("returned DAT_INVALID_ADDRESS"));
  EXPECT_THAT(why_not("silent"), HasSubstr("did not register it"));
  EXPECT_THAT(why_not("old"), AllOf(HasSubstr("line 5 "), HasSubstr("API version 1.2")));
  EXPECT_THAT(why_not("safe"), HasSubstr("asks for nonthreadsafe"));
  EXPECT_THAT(why_not("spare"), HasSubstr("nondefault"));
  EXPECT_THAT(why_not("typo"), AllOf(HasSubstr("line 8 "), HasSubstr("field threadsafety")));
  EXPECT_THAT(why_not("libc"), HasSubstr("not a DAT provider"));
  EXPECT_THAT(why_not(std::string(256, 'n'), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1)),
              HasSubstr("longer than 255"));

  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_EQ(try_open("good", &ia, DAT_FALSE, 1, 2), kNotFound);
  std::thread([] { why_not("lost"); }).join();
  EXPECT_THAT(redat_open_failure(),
              HasSubstr("has API version 2.0, but the program asks for API version 1.2"));

  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  char name[] = "good";
  EXPECT_EQ(dat_ia_open(nullptr, 8, &evd, &ia), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1));
  EXPECT_EQ(dat_ia_open(name, 8, nullptr, &ia), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  EXPECT_EQ(dat_ia_open(name, 8, &evd, nullptr), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
}

TEST_F(Open, LinesWithOneKeyAreTriedInOrder) {
  configure(line("a", "safe", "u2.0 threadsafe default") + missing_library("a") + line("a", "second") +
            line("a", "third") + line("z"));
  EXPECT_STREQ(visit("a").vendor_name, "second");
  EXPECT_STREQ(visit("a", DAT_TRUE).vendor_name, "safe");
  EXPECT_THAT(list(3), ElementsAre("a", "a", "z"));
}

TEST_F(Open, ListingWithoutRoomGivesTheCount) {
  configure(line("a") + line("b"));
  DAT_COUNT count = -1;
  EXPECT_EQ(dat_registry_list_providers(0, &count, nullptr), 0x80060025);
  EXPECT_EQ(count, list().size());
  EXPECT_THAT(list(1), ElementsAre("a"));
  DAT_PROVIDER_INFO* hole = nullptr;
  EXPECT_EQ(dat_registry_list_providers(1, &count, &hole), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  EXPECT_EQ(dat_registry_list_providers(1, nullptr, &hole), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
}

TEST_F(Open, RedatAdapterReplacesEveryName) {
  configure(line("a") + line("b"));
  setenv("REDAT_ADAPTER", "b", 1);
  EXPECT_STREQ(visit("a").adapter_name, "b");
  EXPECT_STREQ(visit("compiled-in").adapter_name, "b");
}

TEST_F(Open, RedatAdaptersNarrowsOnlyTheListing) {
  configure(line("a1") + line("b") + line("a2"));
  const std::vector<std::string> all = list();
  const auto listed_with = [](const char* patterns) {
    setenv("REDAT_ADAPTERS", patterns, 1);
    return list();
  };
  EXPECT_THAT(listed_with("redat-sh?,a*"), ElementsAre("a1", "a2", "redat-shm"));
  EXPECT_THAT(listed_with(" b ,,\ta[2-9], b,none,"), ElementsAre("b", "a2"));
  EXPECT_STREQ(visit("a1").adapter_name, "a1");
  DAT_COUNT count = -1;
  EXPECT_NE(dat_registry_list_providers(0, &count, nullptr), DAT_SUCCESS);
  EXPECT_EQ(count, 2);
  for (const char* blank : {"", " ", " , ,"}) EXPECT_EQ(listed_with(blank), all);

  CaptureStderr();
  EXPECT_THAT(listed_with("a"), ElementsAre());
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("REDAT_ADAPTERS: no adapter matches \"a\""));
}

TEST_F(Open, AnInvalidSettingIsReportedOnce) {
  configure(line("a", "", "u2.0 nonthreadsafe default", "libdaplofa.so.2"));
  const std::string gone = path_ + ".gone";
  for (const char* name : {"REDAT_STOCK", "REDAT_ADAPTER", "DAT_OVERRIDE"}) {
    setenv(name, gone.c_str(), 1);
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    for (const bool first : {true, false}) {
      CaptureStderr();
      list();
      try_open("unknown", &ia);
      const std::string printed = GetCapturedStderr();
      EXPECT_EQ(printed.find(name) != std::string::npos, first) << printed;
    }
    unsetenv(name);
  }
}

TEST_F(Open, TheLogTellsOfFailuresWhenAsked) {
  configure(missing_library("lost"));
  const auto printed_with = [](const char* name, const char* value) {
    setenv(name, value, 1);
    CaptureStderr();
    why_not("lost");
    unsetenv(name);
    return GetCapturedStderr();
  };
  EXPECT_THAT(printed_with("REDAT_LOG", "error"), HasSubstr("libabsent.so.9"));
  EXPECT_THAT(printed_with("DAT_DBG_TYPE", "0x1"), HasSubstr("libabsent.so.9"));
  EXPECT_EQ(printed_with("REDAT_LOG", "off"), "");
}

TEST_F(Open, ExtensionsGoOnlyToAProviderThatHasThem) {
  configure(line("a") + line("plain", "plain"));
  DAT_IA_HANDLE ia = open("a");
  DAT_IA_HANDLE plain = open("plain");
  EXPECT_EQ(dat_extension_op(ia, 30, 12), 42U);
  EXPECT_EQ(dat_extension_op(plain, 30, 12), failure(DAT_NOT_IMPLEMENTED));
  EXPECT_EQ(close(ia), DAT_SUCCESS);
  EXPECT_EQ(close(plain), DAT_SUCCESS);
}

TEST_F(Open, AQueryHoldsTheProviderUntilItIsClosed) {
  configure(line("a") + line("absent", "absent"));
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_ATTR attr = {};
  EXPECT_EQ(dat_ib_open_query("none", &ia, DAT_IA_FIELD_ALL, &attr, 0, nullptr), kNotFound);
  EXPECT_EQ(dat_ib_open_query("absent", &ia, DAT_IA_FIELD_ALL, &attr, 0, nullptr),
            failure(DAT_INVALID_ADDRESS));
  EXPECT_FALSE(vendor_loaded());
  ASSERT_EQ(dat_ib_open_query("a", &ia, DAT_IA_FIELD_ALL, &attr, 0, nullptr), DAT_SUCCESS);
  EXPECT_STREQ(attr.adapter_name, "a");
  EXPECT_TRUE(vendor_loaded());
  EXPECT_EQ(dat_ib_close_query(ia), DAT_SUCCESS);
  EXPECT_FALSE(vendor_loaded());
  EXPECT_EQ(DAT_GET_TYPE(dat_ib_close_query(ia)), DAT_INVALID_HANDLE);
}

TEST_F(Open, ProvidersAreRelatedIfBothSaySo) {
  configure(line("a", "partner=b") + line("b", "partner=a", "u2.0 threadsafe default") +
            line("c", "partner=a") + line("d", "bare"));
  const auto related = [](std::string first, std::string second, DAT_RETURN expected = DAT_SUCCESS) {
    DAT_HA_RELATIONSHIP answer = DAT_HA_EXTENSION_BASE;
    EXPECT_EQ(dat_registry_providers_related(first.data(), second.data(), &answer), expected);
    return answer;
  };
  EXPECT_EQ(related("a", "b"), DAT_HA_TRUE);
  EXPECT_EQ(related("b", "c"), DAT_HA_FALSE);
  EXPECT_EQ(related("a", "c"), DAT_HA_CONFLICTING);
  EXPECT_EQ(related("a", "d"), DAT_HA_UNKNOWN);
  EXPECT_EQ(related("a", "none", kNotFound), DAT_HA_EXTENSION_BASE);
  EXPECT_FALSE(vendor_loaded());
}

// Keeps the library mapped while providers start and stop: TSan cannot see the loader's own lock, and glibc
// does not promise that dlopen works in a child forked during another thread's dlclose.
class Threads : public RegistryTest {
 protected:
  Threads() : library_(dlopen(library_path("libtest_vendor.so").c_str(), RTLD_NOW | RTLD_GLOBAL)) {
    configure(line("a"));
  }
  ~Threads() override { dlclose(library_); }

  void* library_;
};

TEST_F(Threads, OpenAndCloseAtOnce) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int round = 0; round < 500; ++round) EXPECT_STREQ(visit("a").adapter_name, "a");
    });
  }
}

TEST_F(Threads, OneOfTwoClosesWins) {
  for (int round = 0; round < 200; ++round) {
    DAT_IA_HANDLE ia = open("a");
    DAT_RETURN theirs = DAT_SUCCESS;
    std::thread rival([&] { theirs = close(ia); });
    const DAT_RETURN ours = close(ia);
    rival.join();
    ASSERT_THAT((std::vector{ours, theirs}),
                testing::UnorderedElementsAre(0U, failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA)));
  }
}

std::atomic<bool> inside_fini, may_finish;

TEST_F(Threads, AChildForkedInsideAnotherThreadsCallCanOpen) {
  configure(line("a") + line("slow", "slow"));
  // The vendor's fini calls this for "slow", with the registry's lifecycle lock held.
  *static_cast<void (**)()>(dlsym(library_, "vendor_pause")) = [] {
    inside_fini = true;
    eventually("the fork is over", [] { return may_finish.load(); });
  };
  inside_fini = may_finish = false;
  const std::jthread closer([] { visit("slow"); });
  eventually("the other thread is inside fini", [] { return inside_fini.load(); });

  const pid_t child = fork();
  if (child == 0) {
    visit("a");
    _exit(HasFailure() ? 1 : 0);
  }
  may_finish = true;
  ASSERT_GT(child, 0) << strerror(errno);
  expect_clean_exit(child);
}

}  // namespace
}  // namespace redat::test
