// Entry points of EVDs and CNOs.
#include "dapl/api/data_path.h"
#include "dapl/objects/evd.h"
#include "dapl/runtime/balance.h"
#include "ia/progress/yield.h"

namespace redat::dapl {
namespace {

DAT_RETURN evd_create(DAT_IA_HANDLE handle, DAT_COUNT length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                      DAT_EVD_HANDLE* result) {
  constexpr std::uint32_t kKnown = DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_EXTENSION_BASE;
  const Locked<Ia> ia(handle);
  Evd::check_length(length);
  check_argument(bits(flags) != 0 && (bits(flags) & ~kKnown) == 0, 4, "the EVD flags are empty or unknown");
  DAT_EVD_HANDLE& out = required(result, 5);
  out = ia->create<Evd>(length, flags, optional_sibling<Cno>(*ia, cno)).handle();
  return DAT_SUCCESS;
}

DAT_RETURN evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* result) {
  const Locked<Evd> evd(handle);
  evd->describe(query_result(bits(mask), DAT_EVD_FIELD_ALL, result));
  return DAT_SUCCESS;
}

DAT_RETURN evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno) {
  const Locked<Evd> evd(handle);
  Cno* const found = optional_sibling<Cno>(evd.ia(), cno);
  if (found != nullptr) move_to_main_shard(&*evd);
  evd->set_cno(found);
  return DAT_SUCCESS;
}

template <void (Evd::*Set)(bool), bool Value>
DAT_RETURN evd_set(DAT_EVD_HANDLE handle) {
  (*Locked<Evd>(handle).*Set)(Value);
  return DAT_SUCCESS;
}

DAT_RETURN evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                    DAT_COUNT* more) {
  Evd::WaitState state{timeout, {}};
  auto result = LockedInShard<Evd>(handle)->wait(state, threshold, required(event, 4), required(more, 5));
  try {
    while (!result) result = LockedInShard<Evd>(handle)->wait(state, threshold, *event, *more);
  } catch (const ia::Error& error) {
    if (DAT_GET_TYPE(error.code()) != DAT_INVALID_HANDLE) throw;
    return ia::failure(DAT_ABORT);  // freed while the waiter was between two shards
  }
  return *result;
}

DAT_RETURN evd_dequeue(Evd& evd, DAT_EVENT* event) { return evd.dequeue(required(event, 2)); }

DAT_RETURN evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length) {
  Locked<Evd>(handle)->resize(length);
  return DAT_SUCCESS;
}

DAT_RETURN evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT* event) {
  const LockedInShard<Evd> evd(handle);
  check_argument(bits(required(event, 2).event_number) == DAT_SOFTWARE_EVENT, 2,
                 "the event is not a software event");
  check_argument(evd->takes(DAT_EVD_SOFTWARE_FLAG), 1, "the EVD takes no software events");
  if (evd->size() >= evd->length()) return refuse(ia::failure(DAT_QUEUE_FULL), "the EVD is full");
  DAT_EVENT_DATA data{};
  data.software_event_data = event->event_data.software_event_data;
  evd->post(DAT_SOFTWARE_EVENT, data);
  return DAT_SUCCESS;
}

// Starts the agents' thread if `agent` needs it. That calls the process's allocator, so no lock is held
// meanwhile.
template <typename T>
std::shared_ptr<Callbacks> callbacks_for(DAT_HANDLE handle, const DAT_OS_WAIT_PROXY_AGENT& agent) {
  std::shared_ptr<Callbacks> callbacks = LockedInShard<T>(handle).ia().callbacks();
  if (agent.proxy_agent_func != nullptr) callbacks->start();
  return callbacks;
}

DAT_RETURN cno_create(DAT_IA_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* result) {
  callbacks_for<Ia>(handle, agent);
  const Locked<Ia> ia(handle);
  DAT_CNO_HANDLE& out = required(result, 3);
  out = ia->create<Cno>(agent, false).handle();
  return DAT_SUCCESS;
}

DAT_RETURN cno_fd_create(DAT_IA_HANDLE handle, DAT_FD* fd, DAT_CNO_HANDLE* result) {
  const Locked<Ia> ia(handle);
  required(fd, 2);
  required(result, 3);
  const Cno& cno = ia->create<Cno>(DAT_OS_WAIT_PROXY_AGENT{}, true);
  *fd = cno.fd();
  *result = cno.handle();
  return DAT_SUCCESS;
}

DAT_RETURN cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent) {
  const std::shared_ptr<Callbacks> callbacks = callbacks_for<Cno>(handle, agent);
  const bool replaced = LockedInShard<Cno>(handle)->set_agent(agent);
  if (replaced) callbacks->await_start(handle);
  return DAT_SUCCESS;
}

DAT_RETURN cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* result) {
  const Locked<Cno> cno(handle);
  // The standard numbers this mask's fields 1 to 4, not by bits.
  DAT_CNO_PARAM& param = query_result(bits(mask), DAT_CNO_FIELD_PROXY | DAT_CNO_FIELD_ALL, result);
  param.ia_handle = cno.ia().public_handle();
  if (cno->fd() >= 0) {
    param.proxy_type = DAT_PROXY_TYPE_FD;
    param.proxy.fd = cno->fd();
  } else if (cno->agent().proxy_agent_func != nullptr) {
    param.proxy_type = DAT_PROXY_TYPE_AGENT;
    param.proxy.agent = cno->agent();
  }
  return DAT_SUCCESS;
}

DAT_RETURN cno_free(DAT_CNO_HANDLE handle) {
  std::shared_ptr<Callbacks> callbacks;
  {
    const Locked<Cno> cno(handle);
    if (cno->users > 0 || cno->has_waiters()) {
      ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE, "the CNO has EVDs or waiters");
    }
    callbacks = cno.ia().callbacks();
    cno.ia().destroy(*cno);
  }
  callbacks->await_start(handle);
  return DAT_SUCCESS;
}

DAT_RETURN cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  const LockedInShard<Cno> cno(handle);
  return cno->wait(timeout, required(evd, 3));
}

DAT_RETURN cno_trigger(Cno& cno, DAT_EVD_HANDLE* result) {
  DAT_EVD_HANDLE& evd = required(result, 2);
  if ((evd = cno.take()) != DAT_HANDLE_NULL) return DAT_SUCCESS;
  cno.ia().engine().take_turn();
  return (evd = cno.take()) != DAT_HANDLE_NULL ? DAT_SUCCESS : DAT_QUEUE_EMPTY;
}

}  // namespace

void add_event_calls(DAT_PROVIDER& table) {
  table.evd_create_func = entry<evd_create, "dat_evd_create">;
  table.evd_query_func = entry<evd_query, "dat_evd_query">;
  table.evd_modify_cno_func = entry<evd_modify_cno, "dat_evd_modify_cno">;
  table.evd_enable_func = entry<evd_set<&Evd::set_enabled, true>, "dat_evd_enable">;
  table.evd_disable_func = entry<evd_set<&Evd::set_enabled, false>, "dat_evd_disable">;
  table.evd_set_unwaitable_func = entry<evd_set<&Evd::set_waitable, false>, "dat_evd_set_unwaitable">;
  table.evd_clear_unwaitable_func = entry<evd_set<&Evd::set_waitable, true>, "dat_evd_clear_unwaitable">;
  table.evd_wait_func = waiting_entry<evd_wait, "dat_evd_wait">;
  table.evd_dequeue_func =
      polling_entry<evd_dequeue, "dat_evd_dequeue", &Evd::dequeue_from_run, &Evd::poll_and_dequeue>;
  table.evd_resize_func = entry<evd_resize, "dat_evd_resize">;
  table.evd_post_se_func = entry<evd_post_se, "dat_evd_post_se">;
  table.evd_free_func = entry<free_unused<Evd, DAT_INVALID_STATE_EVD_IN_USE>, "dat_evd_free">;
  table.cno_create_func = entry<cno_create, "dat_cno_create">;
  table.cno_fd_create_func = entry<cno_fd_create, "dat_cno_fd_create">;
  table.cno_modify_agent_func = entry<cno_modify_agent, "dat_cno_modify_agent">;
  table.cno_query_func = entry<cno_query, "dat_cno_query">;
  table.cno_free_func = entry<cno_free, "dat_cno_free">;
  table.cno_wait_func = waiting_entry<cno_wait, "dat_cno_wait">;
  table.cno_trigger_func = polling_entry<cno_trigger, "dat_cno_trigger">;
}

}  // namespace redat::dapl
