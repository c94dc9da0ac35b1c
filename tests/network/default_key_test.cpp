// Which key an adapter has when the program or a setting, and not a dat.conf line, has picked it.
#include <fstream>
#include <list>
#include <set>

#include "tests/network/hosts.h"
#include "tests/support/providers.h"

namespace redat::test {
namespace {

bool is_keyed(const Place& place, const Settings& settings = {}) {
  return !open_with(place, settings)->attribute("REDAT_CIPHER").empty();
}

// A listing lasts for the process, so each test runs in a peer.
class UsersKey : public testing::Test {
 protected:
  ~UsersKey() override { std::filesystem::remove_all(home); }

  Target hosts{"redat-soft+veth"};
  std::string home = std::filesystem::temp_directory_path() / ("redat-home-" + std::to_string(getpid()));
  Setting at_home{"HOME", home};
  Setting no_folder{"XDG_CONFIG_HOME", ""};
};

TEST_F(UsersKey, ItClosesTheNetworkAdaptersThatAProgramTakesFromTheListing) {
  Peer peer(hosts.far, [](Parent& parent) {
    REQUIRE(!is_keyed(parent.place));
    {
      const Setting named("REDAT_ADAPTERS", parent.place.adapter);
      listed_providers();
    }
    REQUIRE(!is_keyed(parent.place));
    const Side opened_before(parent.place);
    listed_providers();
    REQUIRE(!is_keyed({"redat-soft"}) && !is_keyed(parent.place, {{"REDAT_KEY_FILE", "none"}}));
    Side side(parent.place);
    const Listener listener = side.listen();
    parent.put<Contact>(listener);
    side.endpoint().accept(expect_request(listener.evd));
    parent.await();
  });
  const auto contact = peer.get<Contact>();
  const std::string path = home + "/.config/redat/key";
  HOLDS(std::filesystem::status(path).permissions() == std::filesystem::perms(0600));
  for (const std::string& key : {std::string("none"), path}) {
    const auto side = open_with(hosts.near, {{"REDAT_KEY_FILE", key}});
    const Endpoint endpoint = side->endpoint();
    endpoint.connect(contact);
    endpoint.expect(key == path ? DAT_CONNECTION_EVENT_ESTABLISHED : DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }
  peer.signal();
  peer.finish();
}

TEST_F(UsersKey, RanksThatRaceForItAllGetTheSame) {
  const Setting elsewhere("XDG_CONFIG_HOME", home + "/deep/er");
  std::list<Peer> ranks;
  while (ranks.size() < 24) {
    ranks.emplace_back(hosts.far, [](Parent& parent) {
      listed_providers();
      parent.signal();
      parent.await();
      REQUIRE(is_keyed(parent.place));
      std::array<char, 64> key{};
      std::ifstream(std::getenv("XDG_CONFIG_HOME") + std::string("/redat/key")).read(key.data(), key.size());
      parent.put(key);
    });
  }
  for (const Peer& rank : ranks) rank.await();
  for (const Peer& rank : ranks) rank.signal();
  std::set<std::array<char, 64>> keys;
  for (Peer& rank : ranks) keys.insert(rank.get<std::array<char, 64>>()), rank.finish();
  SAME(keys.size(), 1);
  SAME(std::distance(std::filesystem::directory_iterator(home + "/deep/er/redat"), {}), 1);
}

TEST_F(UsersKey, WithoutAPlaceForItTheAdapterStaysShut) {
  const Setting unusable("HOME", "/dev/null");
  Peer(hosts.far, [](Parent& parent) {
    listed_providers();
    const std::string reason = open_failure(parent.place);
    REQUIRE(reason.find("/dev/null/.config/redat/key") != reason.npos &&
            reason.find("REDAT_KEY_FILE") != reason.npos);
  }).finish();
}

TEST(ForcedAdapter, ItKeepsTheKeyOfTheLineThatItReplaces) {
  const KeyFile key(key_of('1'));
  const std::string start = " u2.0 threadsafe default libredat.so.2 redat.1.0 \"lo 0\" ";
  const KeyFile lines("open" + start + "transport=tcp\nsite" + start +
                      "\"transport=tcp key_file=" + key.path + "\"\n");
  const Setting conf("DAT_OVERRIDE", lines.path);
  for (const char* forced : {"redat-tcp", "redat-soft-127.0.0.0/8", "open"}) {
    const Setting adapter("REDAT_ADAPTER", forced);
    const Side opened_before({"open"});
    HOLDS(opened_before.attribute("REDAT_CIPHER").empty());
    HOLDS(is_keyed({"site"}));
    HOLDS(!is_keyed({"site"}, {{"REDAT_KEY_FILE", "none"}}));
  }
  expect_part(open_failure({"site"}, {{"REDAT_ADAPTER", "redat-verbs-127.0.0.1"}}), "demands a key");
  Peer({"redat-tcp"}, [](Parent& parent) {
    const Setting adapter("REDAT_ADAPTER", "redat-tcp");
    listed_providers();
    REQUIRE(is_keyed(parent.place));
  }).finish();
}

TEST(SkippedLine, NothingOpensInClearInThePlaceOfOneThatDemandsAKey) {
  const std::string start =
      " u2.0 thredsafe default libredat.so.2 redat.1.0 \"lo 0\" \"transport=tcp key_file=/k\"\n";
  const KeyFile lines("redat-tcp" + start + "site" + start +
                      "site u2.0 threadsafe default libredat.so.2 redat.1.0 \"lo 0\" transport=tcp\n");
  const Setting conf("DAT_OVERRIDE", lines.path);
  expect_part(open_failure({"redat-tcp"}, {}), "demands a key");
  expect_part(open_failure({"site"}, {}), "thredsafe");
  expect_part(open_failure({"site"}, {{"REDAT_ADAPTER", "redat-soft"}}), "demands a key");
  HOLDS(!is_keyed({"site"}, {{"REDAT_KEY_FILE", "none"}}));
}

TEST(LinesOfOneName, ALaterOneKeepsTheKeyOfAnEarlier) {
  const KeyFile key(key_of('1'));
  const std::string start = " u2.0 threadsafe default libredat.so.2 redat.1.0 ";
  const auto pair = [&](const std::string& name, const char* device, const std::string& path) {
    return name + start + '"' + device + " 0\" \"transport=tcp key_file=" + path + "\"\n" + name + start +
           "\"lo 0\" transport=tcp\n";
  };
  const KeyFile lines(pair("absent", "nosuch0", key.path) + pair("refused", "lo", key.path + ".gone"));
  const Setting conf("DAT_OVERRIDE", lines.path);
  HOLDS(is_keyed({"absent"}));
  expect_part(open_failure({"refused"}, {}), "cannot use the key file");
}

}  // namespace
}  // namespace redat::test
