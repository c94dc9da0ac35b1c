#include "tools/datrun/pmi_session.h"

#include <array>
#include <string_view>
#include <utility>

#include "tools/common/number.h"

namespace redat::datrun {
namespace {

using pmi::Fields;
using tools::to_number;

static_assert(std::string_view("cmd=put kvsname= key= value=\n").size() + Store::kMaxName + Store::kMaxKey +
                  Store::kMaxValue <
              pmi::kMaxLine);

// The replies in which clients look for a return code. Any other refusal is "cmd=error", because a
// client would take "cmd=barrier_out rc=-1" for success.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kRefusable{{
    {"init", "response_to_init pmi_version=1 pmi_subversion=1"},
    {"put", "put_result"},
    {"get", "get_result"},
    {"spawn", "spawn_result"},
    {"publish_name", "publish_result"},
    {"unpublish_name", "unpublish_result"},
    {"lookup_name", "lookup_result"},
}};

std::string refusal(std::string_view command, std::string_view reason) {
  std::string_view reply = "error";
  for (const auto& known : kRefusable) {
    if (known.first == command) reply = known.second;
  }
  return "cmd=" + std::string(reply) + " rc=-1 msg=" + std::string(reason) + '\n';
}

}  // namespace

bool PmiSession::accepts(const pmi::Line& line) const {
  return !waiting() || Fields(line.text).command() == "abort";
}

std::string PmiSession::answer(const pmi::Line& line) {
  if (spawn_) return skip_spawn(line);
  const Fields request(line.text);
  const std::string_view command = request.command();
  // A rank that wants to stop the job is heard, whatever else is wrong with its line.
  if (command == "abort") {
    abort_ = Abort{to_number<int>(request.find("exitcode")).value_or(1),
                   std::string(request.find("message").value_or(""))};
    return {};
  }
  if (line.overlong) return refusal(command, "line_too_long");
  if (!request.fault().empty()) return refusal(command, request.fault());
  if (request.find("mcmd") == "spawn") {
    spawn_ = Spawn{};
    return {};
  }
  if (command.empty()) return refusal(command, "missing_cmd");
  if (state_ == State::finalized) return refusal(command, "already_finalized");
  if (command == "init") return init(request);
  if (state_ == State::fresh) return refusal(command, "not_initialized");
  return serve(request);
}

std::string PmiSession::release() {
  if (!waiting()) return {};
  const bool barrier = state_ == State::in_barrier;
  state_ = barrier ? State::active : State::finalized;
  return barrier ? "cmd=barrier_out rc=0\n" : "cmd=finalize_ack rc=0\n";
}

std::string PmiSession::serve(const Fields& request) {
  using std::to_string;
  const std::string_view command = request.command();
  if (command == "get" || command == "put") return access_store(request);
  if (command == "barrier_in" || command == "finalize") {
    state_ = command == "finalize" ? State::finalizing : State::in_barrier;
    return {};
  }
  if (command == "get_maxes") {
    return "cmd=maxes rc=0 kvsname_max=" + to_string(Store::kMaxName) +
           " keylen_max=" + to_string(Store::kMaxKey) + " vallen_max=" + to_string(Store::kMaxValue) + '\n';
  }
  if (command == "get_appnum") return "cmd=appnum rc=0 appnum=0\n";
  if (command == "get_my_kvsname") return "cmd=my_kvsname rc=0 kvsname=" + world_->store_name + '\n';
  if (command == "get_universe_size") return "cmd=universe_size rc=0 size=" + to_string(world_->size) + '\n';
  if (command == "get_ranks2hosts" && world_->hosts > 0) {
    // Intel MPI's extension, and the only reply of two lines.
    return "put_ranks2hosts " + to_string(world_->ranks_by_host.size() + 1) + ' ' + to_string(world_->hosts) +
           '\n' + world_->ranks_by_host + '\n';
  }
  return refusal(command, "unsupported_command");
}

std::string PmiSession::init(const Fields& request) {
  if (request.find("pmi_version") != "1") return refusal("init", "unsupported_version");
  state_ = State::active;
  return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n";
}

std::string PmiSession::access_store(const Fields& request) {
  const std::string_view command = request.command();
  if (request.find("kvsname") != world_->store_name) return refusal(command, "unknown_kvsname");
  std::string key(request.find("key").value_or(""));
  if (key.empty()) return refusal(command, "missing_key");
  if (key.size() > Store::kMaxKey) return refusal(command, "key_too_long");
  if (command == "get") {
    const std::string* value = world_->store.find(key);
    if (value == nullptr) return refusal(command, "key_not_found");
    return "cmd=get_result rc=0 msg=success value=" + *value + '\n';
  }
  const std::optional<std::string_view> value = request.find("value");
  if (!value) return refusal(command, "missing_value");
  if (value->size() > Store::kMaxValue) return refusal(command, "value_too_long");
  if (!world_->store.put({std::move(key), std::string(*value)})) return refusal(command, "store_full");
  return "cmd=put_result rc=0 msg=success\n";
}

std::string PmiSession::skip_spawn(const pmi::Line& line) {
  if (line.text != "endcmd") {
    const Fields fields(line.text);
    spawn_->blocks = to_number<int>(fields.find("totspawns")).value_or(spawn_->blocks);
    spawn_->block = to_number<int>(fields.find("spawnssofar")).value_or(spawn_->block);
    return {};
  }
  const bool last = spawn_->block >= spawn_->blocks;
  spawn_.reset();
  return last ? refusal("spawn", "unsupported_command") : "";
}

}  // namespace redat::datrun
