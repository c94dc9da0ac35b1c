// What the simulator cannot produce: long, late, aborted and malformed replies, and other kinds of host.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "tests/tools/fabric/replies.h"
#include "tools/fabric/queries.h"

namespace redat::fabric::scripted {
namespace {

using Deliveries = std::vector<Delivery>;
constexpr Lid kPeer = 9;

std::vector<Bytes> node_records(int count) {
  std::vector<Bytes> records;
  for (int lid = count; lid > 0; --lid) records.push_back(node_record(lid, "host" + std::to_string(lid)));
  return records;
}

bool is_sa(const Sent& request) { return request.mad[kClassAt] == 3; }
bool asks_path(const Sent& request) { return is_sa(request) && get(request.mad, kAttributeAt, 2) == 0x35; }
bool asks_peer_counters(const Sent& request) { return request.mad[kClassAt] == 4 && request.lid == kPeer; }

Bytes healthy(const Sent& request) {
  if (!is_sa(request)) return response(request);
  if (request.mad[kMethodAt] == 0x12) return table(request, node_records(3));
  return response(request, kSaDataAt, asks_path(request) ? path_record(kPeer) : node_record(kPeer, "peer"));
}

testing::AssertionResult says(const Diagnosis& diagnosis, Verdict verdict, const std::string& words) {
  const bool found = (diagnosis.summary + "\n" + diagnosis.remedy).find(words) != std::string::npos;
  if (diagnosis.verdict == verdict && found && diagnosis.ok() == diagnosis.remedy.empty()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "verdict " << static_cast<int>(diagnosis.verdict) << ": "
                                     << diagnosis.summary << "; " << diagnosis.remedy << "; wanted " << words;
}

class Fabric : public testing::Test {
 protected:
  void SetUp() override {
    options_.sysfs = testing::TempDir() + "redat-sysfs-XXXXXX";
    ASSERT_NE(mkdtemp(options_.sysfs.data()), nullptr);
    subnet() = {};
    add_port("hca0", 1);
    edit_replies([](const Sent&, Bytes&) {});
  }

  void TearDown() override {
    std::filesystem::remove_all(options_.sysfs);
    EXPECT_EQ(subnet().open_ports, 0);
    EXPECT_EQ(subnet().agents, 0);
    for (const Sent& request : subnet().sent) {
      EXPECT_TRUE(request.mad[kMethodAt] == 0x01 || request.mad[kMethodAt] == 0x12) << "not a query";
    }
  }

  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = options_.sysfs + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }

  Port& add_port(const std::string& device, int number, const std::string& layer = "InfiniBand") {
    write(device + "/ports/" + std::to_string(number) + "/link_layer", layer);
    return subnet().ports[device + ":" + std::to_string(number)];
  }

  static Port& port() { return subnet().ports.at("hca0:1"); }

  // The healthy subnet's replies, each passed through `edit`. An emptied reply is lost.
  static void edit_replies(const std::function<void(const Sent&, Bytes&)>& edit) {
    subnet().respond = [edit](const Sent& request) {
      Bytes mad = healthy(request);
      edit(request, mad);
      return mad.empty() ? Deliveries{} : Deliveries{{mad}};
    };
  }

  void expect_no_table(const std::function<void(Bytes&)>& damage, const std::string& words) {
    edit_replies([&](const Sent& request, Bytes& mad) {
      mad = table(request, node_records(1000));
      damage(mad);
    });
    const NodesReport report = query_nodes(options_);
    EXPECT_TRUE(says(report.diagnosis, Verdict::bad_reply, words));
    EXPECT_TRUE(report.nodes.empty());
  }

  PathReport path(std::optional<uint16_t> pkey = {}) { return query_path(options_, kPeer, pkey); }

  Options options_;
};

TEST_F(Fabric, LongTablesArriveWholeAtAnyStride) {
  for (const auto& shape : {std::pair{1, 112}, {2, 112}, {25, 112}, {1000, 112}, {1000, 136}, {49151, 112}}) {
    edit_replies([&](const Sent& request, Bytes& mad) {
      mad = table(request, node_records(shape.first), shape.second);
    });
    subnet().sent.clear();
    const NodesReport report = query_nodes(options_);
    ASSERT_EQ(report.nodes.size(), shape.first) << report.diagnosis.summary;
    for (int lid = 1; lid <= shape.first; ++lid) {
      const Node& node = report.nodes[lid - 1];
      ASSERT_EQ(node.lid, lid);
      ASSERT_EQ(node.port_guid, 0x1000 + lid);
      ASSERT_EQ(node.description, "host" + std::to_string(lid));
    }
    ASSERT_EQ(subnet().sent.size(), 1) << "growing the buffer needs no second query";
    EXPECT_EQ(subnet().sent[0].rmpp_version, 1);
  }
}

TEST_F(Fabric, DecodesEveryNodeFieldAndAnUnterminatedDescription) {
  const std::string description(64, 'x');
  edit_replies([&](const Sent& request, Bytes& mad) { mad = table(request, {node_record(5, description)}); });
  const Node node = query_nodes(options_).nodes.at(0);
  EXPECT_EQ(node.type, NodeType::adapter);
  EXPECT_EQ(std::tuple(node.port, node.port_count, node.vendor_id, node.device_id),
            std::tuple(2, 2, 0x2c9, 0x1017));
  EXPECT_EQ(std::tuple(node.system_guid, node.node_guid), std::tuple(0x3000005, 0x2000005));
  EXPECT_EQ(node.description, description);
}

TEST_F(Fabric, ATableCutAnywhereIsNeverShown) {
  const size_t whole = kSaDataAt + 5 * 112;
  for (size_t length = 0; length < whole; ++length) {
    subnet().respond = [&](const Sent& request) {
      Bytes mad = table(request, node_records(5));
      mad.resize(length);
      return Deliveries{{mad}};
    };
    const NodesReport report = query_nodes(options_);
    ASSERT_TRUE(says(report.diagnosis, Verdict::bad_reply, length < kSaDataAt ? "short" : "truncated"))
        << length;
    ASSERT_TRUE(report.nodes.empty());
  }
}

TEST_F(Fabric, MalformedTablesAreNamed) {
  expect_no_table([](Bytes& mad) { mad.resize(kSaDataAt + 500 * 112); },
                  "56000 bytes of records arrived, and 112000");
  expect_no_table([](Bytes& mad) { mad.resize(mad.size() + 112); }, "inconsistent: 112112 bytes");
  expect_no_table([](Bytes& mad) { put(mad, kPayloadAt, 4, 0), mad.resize(256); }, "88 bytes into record 2");
  expect_no_table([](Bytes& mad) { put(mad, kPayloadAt, 4, 0), mad.resize(kSaDataAt); }, "lists no node");
  expect_no_table([](Bytes& mad) { put(mad, kStrideAt, 2, 0); }, "cannot lie 0 bytes apart");
  expect_no_table([](Bytes& mad) { put(mad, kStrideAt, 2, 8); }, "cannot lie 64 bytes apart");
  expect_no_table([](Bytes& mad) { put(mad, kStrideAt, 2, 0xffff); }, "into record 1");
  expect_no_table([](Bytes& mad) { put(mad, kStrideAt, 2, 20); }, "node type");
  expect_no_table([](Bytes& mad) { put(mad, kSegmentAt, 4, 2); }, "first segment is missing");
  expect_no_table([](Bytes& mad) { mad[kRmppFlagsAt] = 0; }, "outside RMPP");
  expect_no_table([](Bytes& mad) { put(mad, kSaDataAt + 24, 8, 0x1001); }, "0x0000000000001001 twice");
  expect_no_table([](Bytes& mad) { mad[0] = 2; }, "base version is 0x02");
  expect_no_table([](Bytes& mad) { mad[kClassAt] = 4; }, "class is 0x04");
  expect_no_table([](Bytes& mad) { mad[2] = 1; }, "class version is 0x01");
  expect_no_table([](Bytes& mad) { mad[kMethodAt] = 0x12; }, "response bit");
  expect_no_table([](Bytes& mad) { mad[kMethodAt] = 0x81; }, "method is 0x01");
  expect_no_table([](Bytes& mad) { put(mad, kAttributeAt, 2, 0x35); }, "attribute is 0x35");
  expect_no_table([](Bytes& mad) { mad.resize(17 << 20); }, "longer than any subnet's table");
}

TEST_F(Fabric, AbortsGiveTheirReason) {
  const auto ended = [](uint8_t type, uint8_t status) {
    return [=](Bytes& mad) {
      mad.resize(256);
      mad[kRmppTypeAt] = type;
      mad[kRmppStatusAt] = status;
    };
  };
  expect_no_table(ended(4, 126), "aborted its reply: too many retries (RMPP status 126)");
  expect_no_table(ended(4, 118), "took too long");
  expect_no_table(ended(4, 77), "an unknown reason (RMPP status 77)");
  expect_no_table(ended(3, 1), "stopped its reply: resources exhausted");
  expect_no_table(ended(1, 124), "garbled its reply: illegal status");
}

TEST_F(Fabric, RefusalsAreInWordsAndNotRetried) {
  for (const auto& refusal : {std::pair{0x0700, "denied by policy (MAD status 0x0700)"},
                              {0x0200, "the request is invalid"},
                              {0x0600, "too few fields"},
                              {0x0004, "class version is not supported"},
                              {0x000c, "attribute is not supported"},
                              {0x7f00, "an unknown SA error (MAD status 0x7f00)"}}) {
    subnet().sent.clear();
    edit_replies([&](const Sent& request, Bytes& mad) { mad = response(request, refusal.first); });
    EXPECT_TRUE(says(query_nodes(options_).diagnosis, Verdict::query_refused, refusal.second));
    EXPECT_EQ(subnet().sent.size(), 1);
  }
}

TEST_F(Fabric, RetriesWithNewIdsAndLongerTimeouts) {
  // The kernel reports a timeout by handing back the request's header.
  subnet().respond = [](const Sent& request) {
    return Deliveries{{Bytes(request.mad.begin(), request.mad.begin() + 24), ETIMEDOUT}};
  };
  EXPECT_TRUE(says(query_nodes(options_).diagnosis, Verdict::no_subnet_manager,
                   "the SA at LID 1 did not answer in 3 attempts"));
  std::set<uint64_t> ids;
  std::vector<int> timeouts;
  for (const Sent& request : subnet().sent) {
    ids.insert(get(request.mad, kIdAt + 4, 4));
    timeouts.push_back(request.timeout_ms);
  }
  EXPECT_EQ(ids.size(), 3);
  EXPECT_EQ(timeouts, (std::vector{1000, 2000, 4000}));
}

TEST_F(Fabric, LateRepliesLateTimeoutsAndSignalsDoNotDisturbARetry) {
  subnet().respond = [](const Sent& request) {
    if (subnet().sent.size() == 1) return Deliveries{};
    const Sent& first = subnet().sent[0];
    return Deliveries{
        {table(first, node_records(50))}, {first.mad, ETIMEDOUT}, {{}, 0, EINTR}, {healthy(request)}};
  };
  EXPECT_EQ(query_nodes(options_).nodes.size(), 3);
  EXPECT_EQ(subnet().sent.size(), 2);
}

TEST_F(Fabric, WaitsOutABusySaAndTellsItFromADeadOne) {
  options_.patience.timeout = std::chrono::milliseconds(400);
  edit_replies([](const Sent& request, Bytes& mad) {
    if (subnet().sent.size() < 3) mad = response(request, subnet().sent.size() == 1 ? 0x0001 : 0x0100);
  });
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(query_nodes(options_).nodes.size(), 3);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(100 + 200));

  edit_replies([](const Sent& request, Bytes& mad) {
    mad = subnet().sent.size() == 4 ? response(request, 0x0100) : Bytes{};
  });
  EXPECT_TRUE(says(query_nodes(options_).diagnosis, Verdict::manager_busy, "out of resources"));
}

TEST_F(Fabric, AddressesTheSaAsThePortSaysAndFollowsARedirection) {
  port().sm_lid = 33;
  port().sm_sl = 2;
  port().pkeys = {0x8010, 0x7fff, 0, 0xffff};
  const auto redirect = [](const Sent& request, Bytes& mad) {
    mad = response(request, 0x0002);
    put(mad, kSaDataAt + 24, 8, 0x00600000'002c'8010);  // SL 6, LID 44, its partition.
    put(mad, kSaDataAt + 32, 8, 0x00000123'11223344);   // Queue pair and its key.
  };
  edit_replies([&](const Sent& request, Bytes& mad) {
    if (request.lid == 33) redirect(request, mad);
  });
  EXPECT_EQ(query_nodes(options_).nodes.size(), 3);
  const auto route = [](const Sent& to) {
    return std::tuple(to.lid, to.sl, to.pkey_index, to.queue_pair, to.qkey);
  };
  EXPECT_EQ(route(subnet().sent.at(0)), std::tuple(33, 2, 3, 1, 0x80010000));
  EXPECT_EQ(route(subnet().sent.at(1)), std::tuple(44, 6, 0, 0x123, 0x11223344));

  edit_replies(redirect);
  EXPECT_TRUE(says(query_nodes(options_).diagnosis, Verdict::query_refused, "keeps redirecting"));
}

TEST_F(Fabric, LocalFailuresNameTheirCause) {
  subnet().send_error = ENODEV;
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_access, "cannot send on hca0:1: No such device"));
  subnet().send_error = 0;
  subnet().respond = [](const Sent&) { return Deliveries{{{}, 0, EIO}}; };
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_access, "cannot receive on hca0:1: Input/output error"));
  subnet().open_error = EACCES;
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_access, "Permission denied"));
}

TEST_F(Fabric, APortThatRequiresARouteHeaderReachesTheAdministrator) {
  subnet().requires_grh = true;
  EXPECT_TRUE(path().path.has_value());
}

TEST_F(Fabric, APathComesInPlainUnitsAndIsTried) {
  const PathReport report = path();
  ASSERT_TRUE(says(report.diagnosis, Verdict::ok, "LID 9 is reachable from hca0:1"));
  const Path& found = *report.path;
  EXPECT_EQ(std::tuple(found.sl, found.mtu_bytes, found.rate_gbps, found.pkey),
            std::tuple(5, 4096, 100, 0xffff));
  EXPECT_EQ(std::tuple(found.hop_limit, found.traffic_class), std::tuple(2, 3));
  EXPECT_EQ(found.packet_lifetime_ns, 1073741824);
  EXPECT_EQ(gid_text(found.destination_gid), "fe80::1009");
  EXPECT_TRUE(report.warnings.empty());
  const Sent& probe = subnet().sent.back();
  EXPECT_TRUE(asks_peer_counters(probe));
  EXPECT_EQ(std::tuple(probe.sl, probe.mad[kAgentDataAt + 1]), std::tuple(5, 2));
}

TEST_F(Fabric, UnknownRatesAndHugeLifetimesAreNoError) {
  edit_replies([](const Sent& request, Bytes& mad) {
    if (asks_path(request)) put(mad, kSaDataAt + 55, 2, 0xbfbf);
  });
  const Path found = path().path.value();
  EXPECT_EQ(std::tuple(found.rate_code, found.rate_gbps, found.packet_lifetime_ns),
            std::tuple(63, 0, 1ULL << 63));
}

TEST_F(Fabric, AWrongPathRecordIsNeverShown) {
  const auto expect_none = [&](const std::function<void(Bytes&)>& damage, const char* words) {
    edit_replies([&](const Sent& request, Bytes& mad) {
      if (asks_path(request)) damage(mad);
    });
    const PathReport report = path(0x7fff);
    EXPECT_TRUE(says(report.diagnosis, Verdict::bad_reply, words));
    EXPECT_FALSE(report.path);
  };
  expect_none([](Bytes& mad) { mad.resize(kSaDataAt + 63); }, "short: 119 bytes of at least 120");
  expect_none([](Bytes& mad) { put(mad, kSaDataAt + 40, 2, 10); }, "leads somewhere else");
  expect_none([](Bytes& mad) { put(mad, kSaDataAt + 50, 2, 0x8002); }, "in partition 0x8002");
  expect_none([](Bytes& mad) { mad[kSaDataAt + 54] = 0x86; }, "MTU code 6");
}

TEST_F(Fabric, AKnownPortWithNoRouteIsNoPath) {
  edit_replies([](const Sent& request, Bytes& mad) {
    if (asks_path(request)) mad = response(request, kNoRecords);
  });
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_path, "knows LID 9, but has no path"));
  EXPECT_TRUE(says(path(0xffff).diagnosis, Verdict::no_path, "knows LID 9, but has no path"));
}

TEST_F(Fabric, APeerThatRefusesItsCountersIsReachableAndASilentOneIsNot) {
  edit_replies([](const Sent& request, Bytes& mad) {
    if (asks_peer_counters(request)) mad = response(request, 0x000c);
  });
  EXPECT_TRUE(path().diagnosis.ok());
  EXPECT_EQ(path().warnings.size(), 1);
  edit_replies([](const Sent& request, Bytes& mad) {
    if (asks_peer_counters(request)) mad.clear();
  });
  EXPECT_TRUE(says(path().diagnosis, Verdict::destination_silent, "LID 9 did not answer"));
  EXPECT_TRUE(path().path);
}

TEST_F(Fabric, APortThatIsNotActiveExplainsItselfAndSendsNothing) {
  const auto diagnose = [&](unsigned state, unsigned physical_state) {
    port().state = state;
    port().physical_state = physical_state;
    return path().diagnosis;
  };
  EXPECT_TRUE(says(diagnose(1, 2), Verdict::link_down, "Check the cable"));
  EXPECT_TRUE(says(diagnose(1, 3), Verdict::link_down, "switched off"));
  EXPECT_TRUE(says(diagnose(1, 4), Verdict::link_down, "does not hold"));
  EXPECT_TRUE(says(diagnose(2, 5), Verdict::no_subnet_manager, "Start a subnet manager"));
  EXPECT_TRUE(says(diagnose(3, 5), Verdict::no_subnet_manager, "has not activated it"));
  subnet().ports.clear();
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_access, "cannot read the state of hca0:1"));
  EXPECT_TRUE(subnet().opened.empty());
}

TEST_F(Fabric, TheKernelsCountersServeADownPortAndAnOrdinaryUser) {
  for (const char* name :
       {"link_error_recovery", "link_downed", "port_rcv_errors", "port_rcv_remote_physical_errors",
        "port_rcv_switch_relay_errors", "port_xmit_discards", "port_xmit_constraint_errors",
        "port_rcv_constraint_errors", "local_link_integrity_errors", "excessive_buffer_overrun_errors",
        "VL15_dropped"}) {
    write(std::string("hca0/ports/1/counters/") + name, "0");
  }
  write("hca0/ports/1/counters/symbol_error", "65535");
  subnet().open_error = EACCES;
  for (const auto& expected : {std::pair{4, Verdict::no_access}, {1, Verdict::link_down}}) {
    port().state = expected.first;
    const PortReport report = query_ports(options_).ports.at(0);
    EXPECT_EQ(report.diagnosis.verdict, expected.second);
    EXPECT_EQ(report.counters.size(), 12);
    EXPECT_NE(report.warnings.at(0).find("(symbol_error 65535 or more)"), std::string::npos);
  }
  write("hca0/ports/1/counters/symbol_error", "N/A (no PMA)");
  EXPECT_TRUE(query_ports(options_).ports.at(0).counters.empty());
}

TEST_F(Fabric, ChoosesAnActivePortUnlessTold) {
  port().state = 1;
  add_port("eth0", 1, "Ethernet");
  add_port("hca0", 2);
  add_port("hca1", 1);
  EXPECT_EQ(path().port, "hca0:2");
  EXPECT_TRUE(query_ports(options_).diagnosis.ok());
  EXPECT_EQ(query_ports(options_).ports.size(), 4);
  EXPECT_EQ(path(0x10).warnings,
            std::vector<std::string>{"hca1:1 is active too, and was not tried: --port hca1:1"});
  options_.port = "hca1";
  EXPECT_EQ(query_nodes(options_).port, "hca1:1");
  EXPECT_EQ(subnet().opened.back(), "hca1:1");
  options_.port = "hca0:1";
  EXPECT_EQ(query_ports(options_).diagnosis.verdict, Verdict::link_down);
  options_.port = "eth0";
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_subnet, "eth0:1 is RoCE"));
  options_.port = "hca0:3";
  EXPECT_THROW(path(), std::invalid_argument);
}

TEST_F(Fabric, OtherHostsHaveNoSubnetToAsk) {
  std::filesystem::remove_all(options_.sysfs);
  EXPECT_TRUE(says(path().diagnosis, Verdict::no_subnet, "this host has no RDMA device"));
  add_port("efa0", 1, "Unknown");
  add_port("rxe0", 1, "Ethernet");
  add_port("siw0", 1, "Ethernet");
  write("siw0/node_type", "4: RNIC");
  for (const Diagnosis& diagnosis :
       {query_ports(options_).diagnosis, path().diagnosis, query_nodes(options_).diagnosis}) {
    EXPECT_TRUE(
        says(diagnosis, Verdict::no_subnet,
             "no InfiniBand subnet to ask: efa0:1 is not InfiniBand, rxe0:1 is RoCE, siw0:1 is iWARP"));
  }
  EXPECT_TRUE(subnet().opened.empty());
}

TEST(Patience, LeavesTimeToReportTwoUnansweredQueries) {
  for (const std::chrono::seconds time : {std::chrono::seconds(1), std::chrono::seconds(5)}) {
    const Patience patience = Patience::within(time);
    EXPECT_LT(2 * ((1 << patience.attempts) - 1) * patience.timeout, time);
  }
  // To the kernel, no timeout means that no reply is wanted.
  EXPECT_EQ(Patience::within(std::chrono::seconds(-1)).timeout.count(), 1);
  EXPECT_EQ(Patience::within(std::chrono::hours::max()).timeout.count(), 4000);
}

TEST(Address, TakesTheFormsThatOperatorsHave) {
  for (const auto& form :
       {std::pair{"12", "LID 12"},
        {"012", "LID 12"},
        {"0xBFFF", "LID 49151"},
        {"fe80:0000:0000:0000:0002:c903:0000:1491", "GID fe80::2:c903:0:1491"},
        {"80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:14:91", "GID fe80::2:c903:0:1491"}}) {
    EXPECT_EQ(destination_text(parse_destination(form.first)), form.second);
  }
  for (const char* bad : {"", "0", "0x", "-1", "49152", "65548", "99999999999999999999999", "12 ", "node7",
                          "192.0.2.1", "::", "ff12:401b::1", "fe80:::1"}) {
    EXPECT_THROW(parse_destination(bad), std::invalid_argument) << bad;
  }
  EXPECT_THROW(parse_destination(std::string_view("fe80::1\0x", 9)), std::invalid_argument);
  EXPECT_EQ(parse_pkey("0x8010"), 0x8010);
  for (const char* bad : {"", "0", "0x8000", "0x18010", "ffff"}) {
    EXPECT_THROW(parse_pkey(bad), std::invalid_argument) << bad;
  }
}

}  // namespace
}  // namespace redat::fabric::scripted
