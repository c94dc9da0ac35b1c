// The endpoint state machine: one table from state and cause to next state and action, free of I/O.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace redat::cm {

enum class State : std::uint8_t {
  unconnected,
  reserved,
  passive,
  tentative,
  active,
  completing,
  connected,
  disconnecting,
  disconnected,
};

enum class Cause : std::uint8_t {
  // Calls. One that has no row in a state is refused there.
  connect,
  reserve,
  release,
  accept,
  reject,
  disconnect_gracefully,
  disconnect_abruptly,
  reset,
  free,
  // Facts. One that has no row in a state is ignored there.
  request,
  established,
  peer_found,
  drained,
  timed_out,
  peer_rejected,
  refused,
  unreachable,
  peer_closed,
  failed,
};

enum class Action : std::uint8_t {
  invalid,   // no row
  none,      // only the state changes, if that
  announce,  // raise the event
  drain,     // let the posted requests finish
  finish,    // close the link, flush the queues, raise the event
  abandon,   // close the link and report nothing: the endpoint is going
};

struct Step {
  Action action = Action::invalid;
  State next = State::unconnected;
  DAT_EVENT_NUMBER event{};
};

struct StateInfo {
  std::string_view name;
  DAT_EP_STATE dat;
  DAT_RETURN_SUBTYPE refusal;
};

inline constexpr std::array<StateInfo, 9> kStates{{
    {"UNCONNECTED", DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED},
    {"RESERVED", DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED},
    {"PASSIVE", DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_PASSCONNPENDING},
    {"TENTATIVE", DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_TENTCONNPENDING},
    {"ACTIVE", DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_ACTCONNPENDING},
    {"COMPLETION_PENDING", DAT_EP_STATE_COMPLETION_PENDING, DAT_INVALID_STATE_EP_COMPLPENDING},
    {"CONNECTED", DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED},
    {"DISCONNECT_PENDING", DAT_EP_STATE_DISCONNECT_PENDING, DAT_INVALID_STATE_EP_DISCPENDING},
    {"DISCONNECTED", DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED},
}};

inline constexpr std::array<std::string_view, 19> kCauseNames{
    "connect",
    "reserve",
    "release",
    "accept",
    "reject",
    "graceful disconnect",
    "abrupt disconnect",
    "reset",
    "free",
    "request",
    "established",
    "peer found",
    "drained",
    "timed out",
    "rejected",
    "refused",
    "unreachable",
    "peer closed",
    "failed",
};

constexpr const StateInfo& info(State state) { return kStates[static_cast<std::size_t>(state)]; }
constexpr std::string_view name(Cause cause) { return kCauseNames[static_cast<std::size_t>(cause)]; }

namespace table {

struct Row {
  State state;
  Cause cause;
  Step step;
};

constexpr Step go(State next) { return {Action::none, next}; }
constexpr Step end(DAT_EVENT_NUMBER event) { return {Action::finish, State::disconnected, event}; }

inline constexpr Step kEstablish{Action::announce, State::connected, DAT_CONNECTION_EVENT_ESTABLISHED};
inline constexpr Step kAbandon{Action::abandon, State::disconnected, DAT_CONNECTION_EVENT_DISCONNECTED};
inline constexpr Step kDisconnect = end(DAT_CONNECTION_EVENT_DISCONNECTED);
inline constexpr Step kNotAccepted = end(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
inline constexpr Step kAcceptFailed = end(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
inline constexpr Step kBreak = end(DAT_CONNECTION_EVENT_BROKEN);

inline constexpr Row kRows[] = {
    {State::unconnected, Cause::connect, go(State::active)},
    {State::unconnected, Cause::reserve, go(State::reserved)},
    {State::unconnected, Cause::request, go(State::tentative)},
    {State::unconnected, Cause::accept, go(State::completing)},
    {State::unconnected, Cause::peer_found, go(State::connected)},
    {State::unconnected, Cause::reset, go(State::unconnected)},
    {State::unconnected, Cause::free, go(State::unconnected)},

    {State::reserved, Cause::request, go(State::passive)},
    {State::reserved, Cause::release, go(State::unconnected)},

    {State::passive, Cause::accept, go(State::completing)},
    {State::passive, Cause::peer_found, go(State::connected)},
    {State::passive, Cause::reject, go(State::unconnected)},

    {State::tentative, Cause::accept, go(State::completing)},
    {State::tentative, Cause::peer_found, go(State::connected)},
    {State::tentative, Cause::reject, go(State::unconnected)},

    {State::active, Cause::established, kEstablish},
    {State::active, Cause::peer_rejected, end(DAT_CONNECTION_EVENT_PEER_REJECTED)},
    {State::active, Cause::refused, kNotAccepted},
    {State::active, Cause::peer_closed, kNotAccepted},
    {State::active, Cause::failed, kNotAccepted},
    {State::active, Cause::unreachable, end(DAT_CONNECTION_EVENT_UNREACHABLE)},
    {State::active, Cause::timed_out, end(DAT_CONNECTION_EVENT_TIMED_OUT)},
    {State::active, Cause::disconnect_gracefully, kDisconnect},
    {State::active, Cause::disconnect_abruptly, kDisconnect},
    {State::active, Cause::free, kAbandon},

    {State::completing, Cause::established, kEstablish},
    {State::completing, Cause::peer_rejected, kAcceptFailed},
    {State::completing, Cause::refused, kAcceptFailed},
    {State::completing, Cause::peer_closed, kAcceptFailed},
    {State::completing, Cause::failed, kAcceptFailed},
    {State::completing, Cause::unreachable, kAcceptFailed},
    {State::completing, Cause::disconnect_gracefully, kDisconnect},
    {State::completing, Cause::disconnect_abruptly, kDisconnect},
    {State::completing, Cause::free, kAbandon},

    {State::connected, Cause::disconnect_gracefully, {Action::drain, State::disconnecting}},
    {State::connected, Cause::disconnect_abruptly, kDisconnect},
    {State::connected, Cause::peer_closed, kDisconnect},
    {State::connected, Cause::peer_rejected, kBreak},
    {State::connected, Cause::refused, kBreak},
    {State::connected, Cause::unreachable, kBreak},
    {State::connected, Cause::failed, kBreak},
    {State::connected, Cause::free, kAbandon},

    {State::disconnecting, Cause::drained, kDisconnect},
    {State::disconnecting, Cause::disconnect_gracefully, go(State::disconnecting)},
    {State::disconnecting, Cause::disconnect_abruptly, kDisconnect},
    {State::disconnecting, Cause::peer_closed, kDisconnect},
    {State::disconnecting, Cause::peer_rejected, kBreak},
    {State::disconnecting, Cause::refused, kBreak},
    {State::disconnecting, Cause::unreachable, kBreak},
    {State::disconnecting, Cause::failed, kBreak},
    {State::disconnecting, Cause::free, kAbandon},

    {State::disconnected, Cause::disconnect_gracefully, go(State::disconnected)},
    {State::disconnected, Cause::disconnect_abruptly, go(State::disconnected)},
    {State::disconnected, Cause::reset, go(State::unconnected)},
    {State::disconnected, Cause::free, go(State::disconnected)},
};

}  // namespace table

constexpr Step step(State state, Cause cause) {
  for (const table::Row& row : table::kRows) {
    if (row.state == state && row.cause == cause) return row.step;
  }
  return {};
}

}  // namespace redat::cm
