// The publisher against the reader, on real files.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <future>

#include "tests/tools/admin/fixture.h"
#include "tools/admin/actions.h"
#include "tools/admin/failure.h"
#include "tools/admin/folder.h"

namespace redat::test {
namespace {

using namespace std::chrono_literals;
using admin::AdapterReader;
using admin::Code;
using state::ActionResult;
using state::EndpointSlot;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<state::Cell> cells_of(const AdapterReader& reader) {
  std::vector<state::Cell> cells;
  reader.each_cell([&](const state::Cell& cell, uint32_t /*place*/) { cells.push_back(cell); });
  std::sort(cells.begin(), cells.end(), [](const auto& a, const auto& b) { return a.id < b.id; });
  return cells;
}

class State : public InRuntimeFolder {
 protected:
  std::vector<admin::ObjectId> adapters() { return admin::Folder(admin::Scope{folder}).list(warnings); }
  AdapterReader reader() {
    return admin::Folder(admin::Scope{folder}).open(adapters().at(0), warnings).value();
  }
  std::string card_path() { return folder + '/' + adapters().at(0).text() + ".state"; }

  // Returns the wait status of a child that ends without running destructors.
  static int in_child(const std::function<bool()>& work) {
    const pid_t child = fork();
    if (child == 0) _exit(work() ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  static void fail_once(state::Publisher& publisher, const std::string& reason = "nobody answered") {
    EndpointSlot(publisher).closed(DAT_CONNECTION_EVENT_TIMED_OUT, "connect", ETIMEDOUT, reason);
  }

  admin::Warnings warnings;
};

TEST_F(State, IsPrivateAndACleanCloseLeavesNothing) {
  const mode_t mask = umask(0);
  auto publisher = open();
  umask(mask);
  EXPECT_EQ(publisher->problem(), "");
  ASSERT_EQ(files().size(), 2);
  for (const std::string& file : files()) {
    EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600)) << file;
  }
  EndpointSlot(*publisher).closed(DAT_CONNECTION_EVENT_DISCONNECTED, "connected", 0, "we disconnected");
  publisher.reset();
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(State, SlotsWorkWhenPublishingIsOffOrImpossible) {
  const auto usable = [](state::Publisher& publisher) {
    EndpointSlot endpoint(publisher);
    endpoint.counters().bytes_sent.add(7);
    fail_once(publisher);
    return endpoint.counters().bytes_sent.get() == 7 && publisher.control_fd() == -1;
  };
  state::Publisher off("lab", "shm", "127.0.0.1", false);
  EXPECT_TRUE(usable(off));
  EXPECT_EQ(off.problem(), "");

  chmod(folder.c_str(), 0777);
  auto open_to_all = open();
  EXPECT_TRUE(usable(*open_to_all));
  EXPECT_THAT(open_to_all->problem(), HasSubstr("other users may write"));

  setenv("REDAT_RUNTIME_DIR", (folder + "/no/such").c_str(), 1);
  auto homeless = open();
  EXPECT_TRUE(usable(*homeless));
  EXPECT_THAT(homeless->problem(), HasSubstr("/no/such: No such file"));
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(State, ALongFolderPathStillGetsAControlSocket) {
  setenv("REDAT_RUNTIME_DIR", (folder + '/' + std::string(200, 'x')).c_str(), 1);
  EXPECT_GE(open()->control_fd(), 0);
}

TEST_F(State, ATableThatCannotGrowGoesOnInPrivateAndSaysSo) {
  EXPECT_EQ(0, in_child([&] {
              const rlimit limit{1 << 20, 1 << 20};
              setrlimit(RLIMIT_FSIZE, &limit);
              auto publisher = open();
              std::vector<EndpointSlot> endpoints;
              for (uint64_t i = 0; i < 2000; ++i) endpoints.emplace_back(*publisher).counters().errors.set(i);
              for (uint64_t i = 0; i < 2000; ++i) {
                if (endpoints[i].counters().errors.get() != i) return false;
              }
              const size_t shown = cells_of(reader()).size();
              return shown > 0 && shown < 2000 && warnings.size() == 1 && !publisher->problem().empty();
            }));
}

TEST_F(State, IdsAreNeverReusedThoughCellsAre) {
  auto publisher = open();
  std::vector<EndpointSlot> endpoints;
  for (int i = 0; i < 1000; ++i) endpoints.emplace_back(*publisher).counters().bytes_sent.set(99);
  endpoints.erase(endpoints.begin(), endpoints.begin() + 500);
  for (int i = 0; i < 500; ++i) endpoints.emplace_back(*publisher);

  const auto cells = cells_of(reader());
  ASSERT_EQ(cells.size(), 1000);
  for (size_t i = 0; i < cells.size(); ++i) {
    EXPECT_EQ(cells[i].id, 501 + i);
    EXPECT_EQ(cells[i].endpoint.counters.bytes_sent.get(), i < 500 ? 99 : 0);
  }
}

TEST_F(State, TheFirstAndTheLastFailuresOutliveTheAdapter) {
  auto publisher = open();
  for (size_t i = 0; i < state::kCardFailures + 2; ++i) fail_once(*publisher, "attempt " + std::to_string(i));
  publisher.reset();

  EXPECT_FALSE(reader().live());
  const auto failures = reader().failures();
  ASSERT_EQ(failures.size(), state::kCardFailures);
  EXPECT_EQ(failures[0].reason.view(), "attempt 0");
  EXPECT_EQ(failures[1].reason.view(), "attempt 3");
  EXPECT_EQ(failures.back().raw_status, ETIMEDOUT);

  std::filesystem::last_write_time(card_path(), std::filesystem::file_time_type::clock::now() - 2400h);
  EXPECT_EQ(adapters().size(), 1);

  // One that no reader can use goes.
  std::fstream(card_path()).seekp(offsetof(state::Card, version)).put(9);
  std::filesystem::last_write_time(card_path(), std::filesystem::file_time_type::clock::now() - 11min);
  EXPECT_THAT(adapters(), IsEmpty());
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(State, OnlySoManyClosedAdaptersAreKept) {
  for (size_t i = 0; i < state::kKeptCards + 5; ++i) fail_once(*open());
  EXPECT_EQ(files().size(), state::kKeptCards);
}

TEST_F(State, TheNextProcessRemovesWhatADeadOneLeftAndNothingElse) {
  const std::string foreign = folder + "/notes.state";
  std::ofstream(foreign) << "not ours";
  std::filesystem::last_write_time(foreign, std::filesystem::file_time_type::clock::now() - 24h);
  in_child([] { return open().release() != nullptr; });
  EXPECT_EQ(files().size(), 3);
  in_child([] { return open() != nullptr; });
  EXPECT_THAT(files(), ElementsAre(foreign));
}

TEST_F(State, AForkedChildThatAbandonsTouchesNothingOfItsParents) {
  auto publisher = open();
  auto endpoint = std::make_unique<EndpointSlot>(*publisher);
  endpoint->counters().bytes_sent.set(5);
  const auto before = files();
  EXPECT_EQ(0, in_child([&] {
              publisher->abandon();
              endpoint->counters().bytes_sent.set(6);
              std::vector<EndpointSlot> more;
              more.reserve(1000);
              for (int i = 0; i < 1000; ++i) more.emplace_back(*publisher);
              fail_once(*publisher);
              more.clear();
              endpoint.reset();
              const int control = publisher->control_fd();
              publisher.reset();
              return control == -1;
            }));
  EXPECT_EQ(files(), before);
  EXPECT_TRUE(reader().live());
  ASSERT_EQ(cells_of(reader()).size(), 1);
  EXPECT_EQ(cells_of(reader())[0].endpoint.counters.bytes_sent.get(), 5);
  EXPECT_THAT(reader().failures(), IsEmpty());
}

TEST_F(State, DamageToItsFilesWarnsTheReaderAndSparesTheWriter) {
  auto publisher = open();
  EndpointSlot endpoint(*publisher);
  const admin::ObjectId id = adapters().at(0);
  const std::string table_path = "/proc/self/fd/" + std::to_string(reader().card().table_descriptor);
  const tools::UniqueFd table(::open(table_path.c_str(), O_RDWR));
  EXPECT_EQ(ftruncate(table.get(), 0), -1);

  const std::string garbage(std::filesystem::file_size(table_path), '\xff');
  ASSERT_EQ(pwrite(table.get(), garbage.data(), garbage.size(), 0), garbage.size());
  EXPECT_FALSE(reader().has_table());
  std::ofstream(card_path()) << garbage.substr(0, 4096);
  EXPECT_FALSE(admin::Folder(admin::Scope{folder}).open(id, warnings));
  std::filesystem::resize_file(card_path(), 100);
  EXPECT_FALSE(admin::Folder(admin::Scope{folder}).open(id, warnings));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("its table is garbled"), HasSubstr("the file is garbled"),
                                    HasSubstr("the file is truncated")));

  connect(endpoint, "192.0.2.1", 7);
  fail_once(*publisher);
  EXPECT_EQ(EndpointSlot(*publisher).id(), 3);
}

TEST_F(State, AnotherFormatVersionIsNamed) {
  auto publisher = open();
  std::fstream(card_path()).seekp(offsetof(state::Card, version)).put(9);
  EXPECT_FALSE(admin::Folder(admin::Scope{folder}).open(adapters().at(0), warnings));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("format version 9")));
}

TEST_F(State, ALappedJournalCountsWhatWasMissed) {
  auto publisher = open();
  EndpointSlot endpoint(*publisher);
  for (int i = 0; i < 5000; ++i) endpoint.transition(0, 9, std::to_string(i));
  const auto journal = reader().journal(10);
  EXPECT_EQ(journal.next, 5000);
  ASSERT_EQ(journal.events.size(), state::kJournalEvents - 1);
  EXPECT_EQ(journal.missed, 4990 - journal.events.size());
  EXPECT_EQ(journal.events.front().step.view(), std::to_string(10 + journal.missed));
  EXPECT_EQ(journal.events.back().step.view(), "4999");
}

TEST_F(State, EventsAreWholeAndInOrderWhileTheWriterRaces) {
  constexpr uint64_t kEvents = 200'000;
  auto publisher = open();
  const AdapterReader adapter = reader();
  auto writer = std::async(std::launch::async, [&] {
    EndpointSlot endpoint(*publisher);
    for (uint64_t i = 0; i < kEvents; ++i)
      endpoint.closed(DAT_CONNECTION_EVENT_DISCONNECTED, "", 0, std::to_string(i));
  });
  for (uint64_t next = 0; next < kEvents;) {
    const auto journal = adapter.journal(next);
    next += journal.missed;
    for (const state::Event& event : journal.events) {
      ASSERT_EQ(event.number, next);
      ASSERT_EQ(event.reason.view(), std::to_string(next++));
    }
    ASSERT_EQ(next, journal.next);
  }
}

TEST(ObjectId, HasOneSpelling) {
  for (const char* good : {"1-0000000a", "4242-3fa9c2d1.1", "4242-3fa9c2d1.1.18446744073709551615"}) {
    EXPECT_EQ(admin::ObjectId::require(good).text(), good);
  }
  for (const char* bad :
       {"", "42", "1-a", "01-0000000a", "1-0000000A", "1-0000000a.", "1-0000000a.0.1", "-1-0000000a",
        "1-0000000a.1.2.3", "1-0000000a/1", "1-0000000a.1.18446744073709551616", "../x"}) {
    EXPECT_FALSE(admin::ObjectId::parse(bad)) << bad;
  }
}

class Actions : public State, public state::Actions {
 protected:
  ActionResult disconnect(uint64_t id) override { return note("disconnect " + std::to_string(id)); }
  ActionResult reject(uint64_t id) override { return note("reject " + std::to_string(id)); }
  ActionResult set_log_level(std::string_view level) override { return note("level " + std::string(level)); }
  ActionResult note(const std::string& action) {
    done.push_back(action);
    return answer;
  }

  static std::optional<Code> failure_of(const std::function<void()>& action) {
    try {
      action();
      return std::nullopt;
    } catch (const admin::Failure& failure) {
      return failure.code();
    }
  }

  std::optional<Code> served(const std::function<void()>& action) {
    auto asking = std::async(std::launch::async, [&] { return failure_of(action); });
    pollfd control{publisher->control_fd(), POLLIN, 0};
    EXPECT_EQ(poll(&control, 1, 60'000), 1);
    publisher->serve_control(*this);
    return asking.get();
  }

  std::unique_ptr<state::Publisher> publisher = open();
  const admin::ObjectId adapter = adapters().at(0);
  const std::string object = adapter.with_object(7).text();
  const admin::Deadline later = admin::Deadline::clock::now() + 60s;
  ActionResult answer = ActionResult::done;
  std::vector<std::string> done;
};

TEST_F(Actions, ReachTheProcessAndBringItsAnswerBack) {
  EXPECT_EQ(served([&] { admin::disconnect_endpoint({folder}, object, later); }), std::nullopt);
  EXPECT_EQ(served([&] { admin::set_log_level({folder}, adapter.process().text(), "debug", later); }),
            std::nullopt);
  answer = ActionResult::not_found;
  EXPECT_EQ(served([&] { admin::reject_request({folder}, object, later); }), Code::not_found);
  answer = ActionResult::wrong_state;
  EXPECT_EQ(served([&] { admin::disconnect_endpoint({folder}, object, later); }), Code::failed_precondition);
  EXPECT_THAT(done, ElementsAre("disconnect 7", "level debug", "reject 7", "disconnect 7"));

  publisher.reset();
  EXPECT_EQ(failure_of([&] { admin::disconnect_endpoint({folder}, object, later); }), Code::not_found);
}

TEST_F(Actions, ThatTimedOutNeverTakeEffect) {
  // Enough to fill the socket's queue, too.
  for (int i = 0; i < 30; ++i) {
    const auto soon = admin::Deadline::clock::now() + 1ms;
    EXPECT_EQ(failure_of([&] { admin::disconnect_endpoint({folder}, object, soon); }),
              Code::deadline_exceeded);
  }
  publisher->serve_control(*this);
  EXPECT_THAT(done, IsEmpty());
  EXPECT_EQ(served([&] { admin::reject_request({folder}, object, later); }), std::nullopt);
}

TEST_F(Actions, FromAnotherUserAreDeniedEvenIfTheFileModesAllowThem) {
  if (geteuid() != 0) GTEST_SKIP() << "becoming another user needs root";
  constexpr uid_t kNobody = 65534;
  ASSERT_EQ(chown(folder.c_str(), kNobody, kNobody), 0);
  for (const std::string& file : files()) chmod(file.c_str(), 0666);
  const pid_t child = fork();
  if (child == 0) {
    const auto disconnect = [&] { admin::disconnect_endpoint({folder}, object, later); };
    _exit(setuid(kNobody) == 0 && failure_of(disconnect) == Code::permission_denied ? 0 : 1);
  }
  pollfd control{publisher->control_fd(), POLLIN, 0};
  EXPECT_EQ(poll(&control, 1, 60'000), 1);
  publisher->serve_control(*this);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(done, IsEmpty());
}

}  // namespace
}  // namespace redat::test
