#include "dapl/objects/administration.h"

#include "dapl/objects/endpoint.h"
#include "dapl/objects/ia.h"
#include "dapl/objects/service_point.h"
#include "ia/os/log.h"

namespace redat::dapl {
namespace {

void report_unseen(std::string_view problem) {
  ia::log(ia::Level::warning, "operators cannot see this adapter: ", problem);
}

}  // namespace

Administration::Administration(Ia& ia, state::Publisher& publisher, ia::BackgroundThread::Handler& requests)
    : ia_(ia), publisher_(publisher), requests_(requests), file_check_(ia.engine()) {
  publisher_.set_log_level(ia::name_of(ia::log_level));
  if (const std::string problem = publisher_.problem(); !problem.empty()) report_unseen(problem);
  if (publisher_.control_fd() >= 0) watch();
}

// Checks from time to time that the published files are still there. It uses a timer, since a user gets only
// 128 inotify instances.
void Administration::watch() {
  file_check_.start(state::kFileCheckInterval, [this] {
    if (publisher_.files_removed()) restore_files();
    watch();
  });
  requests_.watch(publisher_.control_fd(), EPOLLIN | EPOLLET);
}

void Administration::restore_files() {
  try {
    publisher_.restore_files();
    reported_unseen_ = false;
  } catch (const std::exception& error) {
    if (!std::exchange(reported_unseen_, true)) report_unseen(error.what());
  }
}

state::ActionResult Administration::disconnect(std::uint64_t endpoint) {
  for (const auto& object : ia_.all(Endpoint::kType)) {
    cm::Connection& connection = static_cast<Endpoint&>(*object).connection();
    if (connection.published().id() != endpoint) continue;
    const bool ends =
        cm::step(connection.state(), cm::Cause::disconnect_abruptly).action == cm::Action::finish;
    if (!ends || static_cast<Endpoint&>(*object).is_datagram()) return state::ActionResult::wrong_state;
    connection.apply(cm::Cause::disconnect_abruptly,
                     {ia::EndReason::failed, 0, "an operator disconnected it"});
    return state::ActionResult::done;
  }
  return state::ActionResult::not_found;
}

state::ActionResult Administration::reject(std::uint64_t request) {
  for (const auto& object : ia_.all(Cr::kType)) {
    cm::PendingRequest& pending = static_cast<Cr&>(*object).request();
    if (pending.id() != request || !pending.open()) continue;
    pending.reject({}, "an operator rejected it");
    return state::ActionResult::done;
  }
  return state::ActionResult::not_found;
}

state::ActionResult Administration::set_log_level(std::string_view level) {
  const auto parsed = ia::level_named(level);
  if (!parsed) return state::ActionResult::invalid;
  ia::log_level = *parsed;
  publisher_.set_log_level(ia::name_of(*parsed));
  return state::ActionResult::done;
}

}  // namespace redat::dapl
