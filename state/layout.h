// What a process publishes about an open adapter, and how to reach it: the contract between the provider and
// the tools. docs/published-state.md describes it.
// Any other change needs a new kVersion.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "state/detour.h"

namespace redat::state {

inline constexpr uint32_t kVersion = 1;
inline constexpr uint64_t kCardMagic = 0x0a43'5441'4445'52ff;   // "\xffREDATC\n"
inline constexpr uint64_t kTableMagic = 0x0a54'5441'4445'52ff;  // "\xffREDATT\n"

// Text of bounded length. It ends at the first zero byte, or at the end of the array.
template <size_t N>
struct Text {
  char bytes[N];

  void assign(std::string_view text) noexcept {
    const size_t length = text.copy(bytes, N);
    if (length < N) bytes[length] = '\0';
  }
  std::string_view view() const noexcept {
    const std::string_view all(bytes, N);
    return all.substr(0, all.find('\0'));
  }
};

// One writer at a time, so a relaxed load and store suffice: no locked instruction.
struct Counter {
  alignas(8) uint64_t value;

  uint64_t get() const noexcept { return __atomic_load_n(&value, __ATOMIC_RELAXED); }
  void set(uint64_t to) noexcept { __atomic_store_n(&value, to, __ATOMIC_RELAXED); }
  // The one writer stores an aligned word, and readers are other processes, so this can be one instruction.
  // A 32-bit processor would take two, and tear it.
  void add(uint64_t amount = 1) noexcept { sizeof(void*) == 8 ? void(value += amount) : set(get() + amount); }
  void subtract() noexcept { add(~uint64_t{0}); }
};

struct Address {
  uint32_t family;  // AF_INET, AF_INET6, or 0 while unknown
  uint32_t scope;
  uint8_t bytes[16];
  uint64_t qualifier;
};

// Every time below is in nanoseconds of CLOCK_REALTIME. States are DAT_EP_STATE values and events are
// DAT_EVENT_NUMBER values.

// ---- Cells: one per live object ----

enum class Kind : uint32_t { unused, endpoint, service_point, request, evd, paths };
enum class ServiceKind : uint32_t { psp, rsp, csp };

struct Transition {
  uint64_t time;
  uint8_t from;
  uint8_t to;
  Text<22> cause;
};

struct EndpointCounters {
  Counter requests_posted;
  Counter requests_completed;  // whatever their status, and whether or not an event was wanted
  Counter receives_posted;
  Counter receives_completed;
  Counter errors;
  Counter bytes_sent;
  Counter bytes_received;
  Counter last_activity;
};

// The process at the other end, where the transport tells. Zero is unknown.
struct Peer {
  int32_t pid;
  uint32_t rank_plus_one;
};

// EndpointRecord::flags
inline constexpr uint32_t kEncrypted = 1;
inline constexpr uint32_t kSharedReceives = 2;
inline constexpr uint32_t kTellsStarving = 4;  // `starving_since` is kept

inline constexpr size_t kTransitions = 8;

struct EndpointRecord {
  uint64_t receive_evd;
  uint64_t request_evd;
  uint64_t connect_evd;
  Text<16> transport;
  EndpointCounters counters;
  Address local;
  Address remote;
  uint32_t state;
  uint32_t qp_number;
  uint32_t datagram;
  uint32_t transition_count;  // the newest is transitions[(transition_count - 1) % kTransitions]
  Transition transitions[kTransitions];
  Peer peer;
  uint32_t flags;
  uint32_t retransmissions;
  Counter starving_since;    // a message has waited for a receive since then; or 0
  Counter unanswered_since;  // packets have been sent again, in vain, since then; or 0
  Detour detour;
  uint32_t missed_receives;  // messages that found no receive; it wraps around
  Counter starved_for;       // how long they waited, without the one that waits now
};

inline constexpr size_t kMostPaths = 5;

struct PathRecord {
  Address local;
  Address remote;
  uint64_t bytes_sent;
  uint64_t bytes_received;
  uint64_t answers;
};

// The kernel's view of what a TCP connection sends, at one instant. The first five fields count up and wrap
// around, so only the difference of two records has a meaning.
struct DeliveryRecord {
  uint32_t milliseconds;
  uint32_t packets;            // that carried data
  uint32_t lost;               // sent again, less those that the peer then got twice
  uint32_t kibibytes;          // acknowledged
  uint32_t busy_milliseconds;  // with data under way, and room for it at the peer
  uint32_t backlog;            // bytes not yet acknowledged; 0 on a multipath connection
  uint32_t recent_rate;        // of the latest burst, in KiB/s
  uint32_t round_trip;         // in microseconds
};

// Of a TCP connection that has sent. Only a multipath one lists its paths.
struct PathsRecord {
  uint64_t endpoint;
  uint64_t count;
  PathRecord paths[kMostPaths];
  DeliveryRecord delivery;
};

struct ServicePointRecord {
  Address address;
  ServiceKind kind;
  uint32_t reserved;
  uint64_t backlog;
  Counter received;
  Counter refused;
};

struct RequestRecord {
  Address local;
  Address remote;
  uint64_t service_point;
  uint64_t private_data_size;
  Text<16> transport;
};

struct EvdRecord {
  Counter fill;
  Counter length;
  Counter last_look;  // when the application last polled or waited, to a few milliseconds
  Counter waiters;    // one of the two below, or 0
};

inline constexpr uint64_t kThreadWaits = 1;
inline constexpr uint64_t kCnoWatches = 2;

struct Cell {
  uint32_t sequence;  // odd while anything but a Counter is being changed
  Kind kind;
  uint64_t id;  // counts up from 1 within an adapter, over all kinds
  uint64_t created;
  union {
    std::byte raw[488];
    EndpointRecord endpoint;
    ServicePointRecord service_point;
    RequestRecord request;
    EvdRecord evd;
    PathsRecord paths;
  };
};
static_assert(sizeof(Cell) == 512);
static_assert(offsetof(Cell, endpoint.counters) == 64 && sizeof(EndpointCounters) == 64, "one cache line");

// ---- Events: what happened to connections, newest last ----

enum class EventKind : uint8_t { transition, requested, closed, refused };

struct Event {
  uint64_t number;  // its place in the journal, from 0
  uint64_t time;
  uint64_t object;  // the endpoint, the request (requested) or 0 (refused)
  EventKind kind;
  uint8_t from;
  uint8_t to;
  uint8_t failed;
  uint32_t dat_event;
  Address local;
  Address remote;
  Text<8> transport;
  Peer peer;
  Text<28> step;  // a transition's cause, or the stage at which a connection ended
  int32_t raw_status;
  uint64_t bytes_sent;
  uint64_t bytes_received;
  Text<224> reason;
};
static_assert(sizeof(Event) == 384);

// ---- The table: a sealed memfd that holds a header, the journal, then cells up to its end ----

struct TableHeader {
  uint64_t magic;
  uint32_t version;
  uint32_t incomplete;   // not 0 once the table could not grow, so that some objects are not in it
  uint64_t event_count;  // stored after event number event_count - 1 is whole
  Text<16> log_level;
  Text<64> job;  // empty outside a job
  uint32_t rank_plus_one;
};

inline constexpr size_t kJournalEvents = 2048;
inline constexpr size_t kJournalOffset = 4096;
inline constexpr size_t kCellsOffset = 13 * 65536;  // aligned for every page size
static_assert(kJournalOffset + kJournalEvents * sizeof(Event) <= kCellsOffset);

// ---- The card: the file <adapter id>.state, which holds a Card, then a ring of failed Events ----

// The DAT version through which the adapter was opened.
struct ApiVersion {
  uint16_t major;
  uint16_t minor;
};

struct Card {
  uint64_t magic;
  uint32_t version;
  int32_t pid;
  uint64_t opened;
  uint64_t table_inode;
  int32_t table_descriptor;  // the table is /proc/<pid>/fd/<table_descriptor>
  ApiVersion api;
  Text<16> provider_version;
  Text<16> transport;
  Text<56> program;
  Text<60> address;
  uint32_t rank_plus_one;  // as in the table, which ends with the process
  Text<64> job;
  Text<256> adapter;
};
static_assert(sizeof(Card) == 512);

// The first failure keeps its place, since the later ones may only follow from it.
inline constexpr size_t kCardFailures = 128;

// While its adapter is open, a card has an open file description lock on one byte, which says so, and a
// process lock on another, which tells a reader the pid as the reader's own PID namespace numbers it.
inline constexpr int kOpenLockByte = 0;
inline constexpr int kPidLockByte = 1;

// Cards that hold failures outlast their adapters, until this many newer ones have pushed them out.
inline constexpr size_t kKeptCards = 64;
// How often a file's owner looks whether it has been removed, as systemd-logind does at a user's last logout.
inline constexpr std::chrono::seconds kFileCheckInterval{10};

inline constexpr std::string_view kCardSuffix = ".state";
inline constexpr std::string_view kDraftSuffix = ".new";  // of a card, until it is whole and locked
inline constexpr std::string_view kControlSuffix = ".ctl";

// ---- A launcher's file <process id>.job: a Launch, then a LaunchedRank for each rank on this host ----

inline constexpr uint64_t kLaunchMagic = 0x0a4a'5441'4445'52ff;  // "\xffREDATJ\n"
inline constexpr std::string_view kLaunchSuffix = ".job";        // locked as a card is

struct Launch {
  uint64_t magic;
  uint32_t version;
  uint32_t job_size;
  Text<64> job;
  Text<64> name;  // the same on every host, and unique where a scheduler's job holds several launches
};

enum class RankStage : uint32_t { running, barrier, finalize, exited };

struct LaunchedRank {
  uint32_t rank;
  int32_t pid;
  RankStage stage;
  uint32_t reserved;
  uint64_t since;
};

// ---- Actions: a datagram to <adapter id>.ctl, which carries a socket for the one-byte ActionResult ----

enum class Action : uint32_t { disconnect = 1, reject, set_log_level };
enum class ActionResult : uint8_t { done, not_found, wrong_state, invalid, denied };

struct ActionRequest {
  uint32_t version;
  Action action;
  uint64_t object;
  uint64_t deadline;  // dropped after this time, or once the sender has closed its end of the reply socket
  Text<40> text;
};
static_assert(sizeof(ActionRequest) == 64);

}  // namespace redat::state
