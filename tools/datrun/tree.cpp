#include "tools/datrun/tree.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "tools/datrun/network.h"

namespace redat::datrun {
namespace {

using tools::check;

constexpr std::chrono::seconds kAttemptTimeout{10};
constexpr std::chrono::milliseconds kRetryDelay{100};
constexpr size_t kSpareRequests = 64;  // so that strangers do not crowd the children out
constexpr size_t kRefusalsReported = 10;

bool opens(const std::string& adapter) {
  try {
    return tools::Adapter(adapter).get() != nullptr;
  } catch (const tools::DatError&) {
    return false;
  }
}

tools::Adapter open_adapter(const TreeSettings& settings, const Layout& layout, size_t self) {
  // The library's default is slow to notice a host that has vanished. The ranks do not inherit this.
  setenv("REDAT_KEEPALIVE", "8", 0);
  const std::string listed = own_address(layout, self);
  tools::Adapter chosen(settings.adapter.empty() ? "redat-soft-" + listed : settings.adapter);
  // The tree needs one transport on all hosts, and only some may have the automatic adapter at their listed
  // address.
  const bool automatic = is_automatic(chosen.name());
  if (chosen.address().text() == listed && !automatic) return chosen;
  if (chosen.address().is_loopback() && !tools::Address::parse(listed).value().is_loopback()) {
    throw std::runtime_error(
        "the adapter '" + (settings.adapter.empty() ? "$REDAT_ADAPTER" : settings.adapter) +
        "' is on loopback, where the other hosts cannot reach it: " + chosen.way_off_loopback());
  }
  // The neighbours use the listed address, and the same transport.
  unsetenv("REDAT_ADAPTER");
  const bool verbs =
      !automatic && chosen.attribute("DAT_IB_PROVIDER_NAME") == "CMA" && opens("redat-verbs-" + listed);
  return tools::Adapter((verbs ? "redat-verbs-" : "redat-soft-") + listed);
}

std::string mismatch(const tools::ConnectionFailure& failure) {
  return describe(Verdict::wrong_token) + ", or --no-encrypt or REDAT_KEY_FILE on one side only (" +
         failure.reason + ")";
}

std::string requester(DAT_CR_HANDLE request) {
  DAT_CR_PARAM parameters{};
  check(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters), "dat_cr_query");
  return tools::Address::of(parameters.remote_ia_address_ptr).text();
}

}  // namespace

Tree::Tree(EventLoop& loop, const Layout& layout, size_t self, const TreeSettings& settings,
           Observer& observer)
    : loop_(loop),
      layout_(layout),
      self_(self),
      settings_(settings),
      observer_(observer),
      parent_(layout.parent(self)),
      children_(layout.children(self)),
      admission_(settings.key, layout, self),
      adapter_(open_adapter(settings, layout, self)),
      requests_(adapter_, children_.size() + kSpareRequests, DAT_EVD_CR_FLAG),
      connections_(adapter_, 4 * (children_.size() + 1), DAT_EVD_CONNECTION_FLAG),
      transfers_(adapter_, 4 * TreeLink::kDepth * (children_.size() + 1), DAT_EVD_DTO_FLAG) {
  check(dat_cno_fd_create(adapter_.get(), &notifier_fd_, notifier_.out()), "dat_cno_fd_create");
  for (const tools::Evd* evd : {&requests_, &connections_, &transfers_}) {
    check(dat_evd_modify_cno(evd->get(), notifier_.get()), "dat_evd_modify_cno");
  }
  if (!children_.empty()) listen();
  if (parent_) {
    parents_address_ = tools::Address::parse(resolve(layout.hosts()[*parent_].name)).value();
    connect();
  }
  loop_.post([this] { drain(); });
  report_strangers();
  loop_.after(settings.join_timeout, [this] { give_up_joining(); });
}

bool Tree::complete() const {
  return links_.size() == children_.size() + (parent_ ? 1 : 0) &&
         std::all_of(links_.begin(), links_.end(),
                     [](const auto& link) { return link.second.established(); });
}

bool Tree::delivered() const {
  return std::all_of(links_.begin(), links_.end(), [this](const auto& link) {
    return link.second.delivered() || (link.first == parent_ && !link.second.established());
  });
}

void Tree::send(size_t host, const Message& message) {
  const auto link = links_.find(host);
  if (link == links_.end()) return;
  for (std::string& frame : encode(message)) link->second.send(std::move(frame));
}

// Entries with the same name are one machine, so each takes the next port.
DAT_CONN_QUAL Tree::qualifier(size_t host) const {
  const std::vector<Host>& hosts = layout_.hosts();
  DAT_CONN_QUAL port = settings_.port;
  for (size_t earlier = 0; earlier < host; ++earlier) port += hosts[earlier].name == hosts[host].name ? 1 : 0;
  return port;
}

void Tree::listen() {
  DAT_PSP_HANDLE listener = DAT_HANDLE_NULL;
  const DAT_RETURN code =
      dat_psp_create(adapter_.get(), qualifier(self_), requests_.get(), DAT_PSP_CONSUMER_FLAG, &listener);
  if (code != DAT_SUCCESS) {
    throw tools::DatError(code, "cannot listen on port " + std::to_string(qualifier(self_)) + " of " +
                                    adapter_.address().text() + " (see --port)");
  }
  *listener_.out() = listener;
}

void Tree::connect() {
  if (!joining_) return;
  const TreeLink& link = links_.try_emplace(*parent_, adapter_, transfers_, connections_).first->second;
  link.endpoint().connect(parents_address_, qualifier(*parent_), kAttemptTimeout,
                          encode(admission_.request()));
}

void Tree::report_refusal(const std::string& peer, const std::string& why) {
  if (++refusals_ <= kRefusalsReported)
    observer_.on_tree_notice("refused a connection from " + peer + ": " + why);
}

// A host with another key raises no event.
void Tree::report_strangers() {
  if (children_.empty() || !listener_.get()) return;
  for (const tools::ConnectionFailure& failure : tools::connection_failures(requests_.get(), next_refusal_)) {
    if (failure.status == EKEYREJECTED) report_refusal(failure.peer, mismatch(failure));
  }
  if (joining_) loop_.after(kRetryDelay, [this] { report_strangers(); });
}

void Tree::give_up_joining() {
  if (!std::exchange(joining_, false)) return;
  const auto missing = [this](size_t host) {
    return !links_.contains(host) || !links_.at(host).established();
  };
  const std::string within = " within " + std::to_string(settings_.join_timeout.count()) + " s";
  if (parent_ && missing(*parent_)) {
    return observer_.on_tree_failure(layout_.describe(self_) + " could not reach " +
                                     layout_.describe(*parent_) + " on port " +
                                     std::to_string(qualifier(*parent_)) + within + ": " + last_attempt_);
  }
  std::string names;
  for (const size_t child : children_) {
    if (missing(child)) names += (names.empty() ? "" : ", ") + layout_.describe(child);
  }
  observer_.on_tree_failure(names + " did not join" + within);
}

void Tree::drain() {
  // The trigger is consumed first, so an event that comes during the drain sets it again.
  DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_cno_trigger(notifier_.get(), &hint);
  if (DAT_GET_TYPE(code) != DAT_QUEUE_EMPTY) check(code, "dat_cno_trigger");
  DAT_EVENT event;
  while (connections_.dequeue(event)) on_connection(event);
  while (requests_.dequeue(event)) on_request(event.event_data.cr_arrival_event_data.cr_handle);
  drain_transfers();
  if (joining_ && complete()) {
    joining_ = false;
    report_strangers();
    listener_.reset();  // the port is free for the next job
  }
  observer_.on_tree_progress();
  loop_.when(notifier_fd_, EventLoop::Ready::to_read, [this] { drain(); });
}

void Tree::drain_transfers() {
  DAT_EVENT event;
  while (transfers_.dequeue(event)) {
    const DAT_DTO_COMPLETION_EVENT_DATA& completion = event.event_data.dto_completion_event_data;
    const auto link = find(completion.ep_handle);
    // A failed transfer ends its connection, and that event is the one reported.
    if (link == links_.end() || completion.status != DAT_DTO_SUCCESS) continue;
    link->second.complete(completion);
    deliver(link);
  }
}

void Tree::deliver(Links::iterator link) {
  while (const std::optional<std::string> frame = link->second.next_frame()) {
    std::optional<Message> message = decode_message(*frame);
    if (!message) return lose(link, "it sent a malformed message");
    observer_.on_message(link->first, std::move(*message));
  }
}

void Tree::on_request(DAT_CR_HANDLE request) {
  const std::optional<Greeting> greeting = decode_greeting(tools::private_data(request));
  Verdict verdict = greeting ? admission_.judge(*greeting) : Verdict::wrong_version;
  if (verdict == Verdict::admitted) {
    const auto [link, added] = links_.try_emplace(greeting->host, adapter_, transfers_, connections_);
    if (added) return link->second.endpoint().accept(request, encode(admission_.answer(verdict)));
    if (!link->second.established()) {
      // The child has given up its earlier attempt. Without a verdict, it tries again.
      dat_cr_reject(request, 0, nullptr);
      return;
    }
    verdict = Verdict::place_taken;
  }
  report_refusal(requester(request), describe(verdict));
  std::string answer = encode(admission_.answer(verdict));
  // Whatever becomes of a stranger's request, the job goes on.
  dat_cr_reject(request, static_cast<DAT_COUNT>(answer.size()), answer.data());
}

void Tree::on_connection(const DAT_EVENT& event) {
  // A neighbour's last message says more than its departure, so it goes first.
  drain_transfers();
  const auto link = find(event.event_data.connect_event_data.ep_handle);
  if (link == links_.end()) return;
  if (link->second.established()) return lose(link, tools::describe(event.event_number));
  if (link->first == parent_) return on_answer(link, event);
  if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
    links_.erase(link);  // the child will try again
    return;
  }
  link->second.establish();
  deliver(link);
}

void Tree::on_answer(Links::iterator link, const DAT_EVENT& event) {
  const DAT_CONNECTION_EVENT_DATA& data = event.event_data.connect_event_data;
  const bool accepted = event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
  std::optional<Greeting> answer;
  if (accepted || event.event_number == DAT_CONNECTION_EVENT_PEER_REJECTED) {
    answer = decode_greeting(
        {static_cast<const char*>(data.private_data), static_cast<size_t>(data.private_data_size)});
  }
  if (accepted && answer && admission_.is_from_parent(*answer)) {
    link->second.establish();
    return deliver(link);
  }
  links_.erase(link);
  const std::string parent = layout_.describe(*parent_);
  // The last failure may be a stranger's, if this host listens too.
  auto failures = tools::connection_failures(requests_.get(), next_failure_);
  std::erase_if(failures, [&](const auto& failure) { return failure.peer != parents_address_.text(); });
  if (accepted) {
    observer_.on_tree_failure("what listens in the place of " + parent + " does not know the job token");
  } else if (answer) {
    observer_.on_tree_failure(parent + " refused " + layout_.describe(self_) + ": " +
                              describe(answer->verdict));
  } else if (!failures.empty() && failures.back().status == EKEYREJECTED) {
    observer_.on_tree_failure(parent + " refused " + layout_.describe(self_) + ": " +
                              mismatch(failures.back()));
  } else {
    // Hosts start in any order, so the parent may be yet to come.
    last_attempt_ =
        tools::describe(event.event_number) + (failures.empty() ? "" : ": " + failures.back().reason);
    loop_.after(kRetryDelay, [this] { connect(); });
  }
}

void Tree::lose(Links::iterator link, const std::string& how) {
  const size_t host = link->first;
  links_.erase(link);
  observer_.on_tree_failure(layout_.describe(self_) + " lost " + layout_.describe(host) + ": " + how);
}

Tree::Links::iterator Tree::find(DAT_EP_HANDLE endpoint) {
  return std::find_if(links_.begin(), links_.end(),
                      [endpoint](const auto& link) { return link.second.endpoint().get() == endpoint; });
}

}  // namespace redat::datrun
