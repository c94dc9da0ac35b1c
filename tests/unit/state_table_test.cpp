// The state table against the standard's rules, and against the diagram in the manual.
#include "cm/state_table.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>

namespace redat::cm {
namespace {

using enum Cause;

constexpr auto kUnconnected = DAT_EP_STATE_UNCONNECTED;
constexpr auto kReserved = DAT_EP_STATE_RESERVED;
constexpr auto kPassive = DAT_EP_STATE_PASSIVE_CONNECTION_PENDING;
constexpr auto kTentative = DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
constexpr auto kActive = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
constexpr auto kCompleting = DAT_EP_STATE_COMPLETION_PENDING;
constexpr auto kConnected = DAT_EP_STATE_CONNECTED;
constexpr auto kDisconnecting = DAT_EP_STATE_DISCONNECT_PENDING;
constexpr auto kDisconnected = DAT_EP_STATE_DISCONNECTED;

std::string event_name(DAT_EVENT_NUMBER event) {
  static const std::map<DAT_EVENT_NUMBER, std::string> names{
      {DAT_CONNECTION_EVENT_ESTABLISHED, "ESTABLISHED"},
      {DAT_CONNECTION_EVENT_PEER_REJECTED, "PEER_REJECTED"},
      {DAT_CONNECTION_EVENT_NON_PEER_REJECTED, "NON_PEER_REJECTED"},
      {DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR, "ACCEPT_COMPLETION_ERROR"},
      {DAT_CONNECTION_EVENT_DISCONNECTED, "DISCONNECTED"},
      {DAT_CONNECTION_EVENT_BROKEN, "BROKEN"},
      {DAT_CONNECTION_EVENT_TIMED_OUT, "TIMED_OUT"},
      {DAT_CONNECTION_EVENT_UNREACHABLE, "UNREACHABLE"}};
  return names.at(event);
}

// What an application sees of one step, in words, so that a mismatch explains itself.
constexpr const char* kNoEffect = "refused or ignored";
constexpr const char* kDropped = "the connection is dropped with no event";
std::string becomes(DAT_EP_STATE state) { return "state " + std::to_string(state); }
std::string raises(DAT_EP_STATE state, const std::string& event) { return becomes(state) + ", " + event; }
std::string ends(const std::string& event) { return raises(kDisconnected, event) + " after a flush"; }
std::string drains(DAT_EP_STATE state) { return becomes(state) + " until the requests finish"; }

std::string observed(const Step& taken) {
  const DAT_EP_STATE next = info(taken.next).dat;
  switch (taken.action) {
    case Action::invalid:
      return kNoEffect;
    case Action::none:
      return becomes(next);
    case Action::announce:
      return raises(next, event_name(taken.event));
    case Action::drain:
      return drains(next);
    case Action::finish:
      return raises(next, event_name(taken.event)) + " after a flush";
    case Action::abandon:
      return kDropped;
  }
  return "an unknown action";
}

struct Rule {
  std::set<DAT_EP_STATE> states;
  std::set<Cause> causes;
  std::string outcome;
};

// The rules of DAT, as its manual pages give them. What no rule names has no effect.
std::vector<Rule> rules() {
  const std::set disconnects{disconnect_gracefully, disconnect_abruptly};
  const std::set transport_errors{peer_rejected, refused, unreachable, failed};
  return {
      {{kUnconnected}, {connect}, becomes(kActive)},
      {{kUnconnected}, {reserve}, becomes(kReserved)},
      {{kUnconnected}, {request}, becomes(kTentative)},
      {{kReserved}, {request}, becomes(kPassive)},
      {{kReserved}, {release}, becomes(kUnconnected)},
      {{kUnconnected, kPassive, kTentative}, {accept}, becomes(kCompleting)},
      {{kPassive, kTentative}, {reject}, becomes(kUnconnected)},
      // A datagram endpoint has no handshake of its own to complete.
      {{kUnconnected, kPassive, kTentative}, {peer_found}, becomes(kConnected)},

      {{kActive, kCompleting}, {established}, raises(kConnected, "ESTABLISHED")},
      {{kActive}, {peer_rejected}, ends("PEER_REJECTED")},
      {{kActive}, {refused, peer_closed, failed}, ends("NON_PEER_REJECTED")},
      {{kActive}, {unreachable}, ends("UNREACHABLE")},
      {{kActive}, {timed_out}, ends("TIMED_OUT")},
      {{kCompleting}, {peer_closed}, ends("ACCEPT_COMPLETION_ERROR")},
      {{kCompleting}, transport_errors, ends("ACCEPT_COMPLETION_ERROR")},
      {{kActive, kCompleting}, disconnects, ends("DISCONNECTED")},

      {{kConnected}, {disconnect_gracefully}, drains(kDisconnecting)},
      {{kDisconnecting}, {disconnect_gracefully}, becomes(kDisconnecting)},
      {{kDisconnecting}, {drained}, ends("DISCONNECTED")},
      {{kConnected, kDisconnecting}, {disconnect_abruptly, peer_closed}, ends("DISCONNECTED")},
      {{kConnected, kDisconnecting}, transport_errors, ends("BROKEN")},

      {{kDisconnected}, disconnects, becomes(kDisconnected)},
      {{kUnconnected, kDisconnected}, {reset}, becomes(kUnconnected)},
      {{kActive, kCompleting, kConnected, kDisconnecting}, {free}, kDropped},
      {{kUnconnected}, {free}, becomes(kUnconnected)},
      {{kDisconnected}, {free}, becomes(kDisconnected)},
  };
}

TEST(StateTable, EveryCellFollowsTheStandard) {
  std::map<std::pair<DAT_EP_STATE, Cause>, std::string> expected;
  for (const Rule& rule : rules()) {
    for (const DAT_EP_STATE state : rule.states) {
      for (const Cause cause : rule.causes)
        ASSERT_TRUE(expected.emplace(std::pair{state, cause}, rule.outcome).second);
    }
  }
  ASSERT_EQ(kStates.size(), static_cast<size_t>(State::disconnected) + 1);
  ASSERT_EQ(kCauseNames.size(), static_cast<size_t>(failed) + 1);
  for (size_t row = 0; row < kStates.size(); ++row) {
    for (size_t column = 0; column < kCauseNames.size(); ++column) {
      const auto state = static_cast<State>(row);
      const auto cause = static_cast<Cause>(column);
      const auto rule = expected.extract({info(state).dat, cause});
      EXPECT_EQ(observed(step(state, cause)), rule ? rule.mapped() : kNoEffect)
          << info(state).name << " on " << name(cause);
    }
  }
  EXPECT_TRUE(expected.empty());
}

TEST(StateTable, NoRowHidesAnother) {
  std::set<std::pair<State, Cause>> cells;
  for (const table::Row& row : table::kRows) {
    EXPECT_TRUE(cells.emplace(row.state, row.cause).second)
        << info(row.state).name << " on " << name(row.cause);
  }
}

TEST(StateTable, ARefusalNamesTheState) {
  const std::map<DAT_EP_STATE, DAT_RETURN_SUBTYPE> subtypes{
      {kUnconnected, DAT_INVALID_STATE_EP_UNCONNECTED},  {kReserved, DAT_INVALID_STATE_EP_RESERVED},
      {kPassive, DAT_INVALID_STATE_EP_PASSCONNPENDING},  {kTentative, DAT_INVALID_STATE_EP_TENTCONNPENDING},
      {kActive, DAT_INVALID_STATE_EP_ACTCONNPENDING},    {kCompleting, DAT_INVALID_STATE_EP_COMPLPENDING},
      {kConnected, DAT_INVALID_STATE_EP_CONNECTED},      {kDisconnecting, DAT_INVALID_STATE_EP_DISCPENDING},
      {kDisconnected, DAT_INVALID_STATE_EP_DISCONNECTED}};
  for (const StateInfo& state : kStates) EXPECT_EQ(state.refusal, subtypes.at(state.dat)) << state.name;
}

// Splits each line "FROM --> TO: cause, cause / EVENT" into one arrow for each cause.
std::multiset<std::string> arrows_in(std::istream& page) {
  std::multiset<std::string> arrows;
  for (std::string line; std::getline(page, line);) {
    const size_t colon = line.find(':');
    if (line.find(" --> ") == std::string::npos || colon == std::string::npos) continue;
    const size_t start = line.find_first_not_of(' ');
    const size_t slash = std::min(line.find(" / "), line.size());
    std::istringstream causes(line.substr(colon + 1, slash - colon - 1));
    for (std::string cause; std::getline(causes, cause, ',');) {
      arrows.insert(line.substr(start, colon + 1 - start) + cause + line.substr(slash));
    }
  }
  return arrows;
}

TEST(StateTable, TheDiagramInTheManualShowsEveryChangeOfState) {
  std::multiset<std::string> arrows;
  for (const auto& [state, cause, taken] : table::kRows) {
    if (taken.next == state || cause == free) continue;
    std::ostringstream arrow;
    arrow << info(state).name << " --> " << info(taken.next).name << ": " << name(cause);
    if (taken.action == Action::announce || taken.action == Action::finish)
      arrow << " / " << event_name(taken.event);
    arrows.insert(arrow.str());
  }
  std::ifstream page("docs/architecture.md");
  ASSERT_TRUE(page) << "run this test in the project's root";
  EXPECT_EQ(arrows_in(page), arrows);
}

}  // namespace
}  // namespace redat::cm
