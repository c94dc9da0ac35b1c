#include "tests/dat12/fixture.h"

#include <fstream>
#include <set>

namespace redat::test12 {
namespace {

std::set<std::string> exercised;

class EveryFunction : public testing::Environment {
  void TearDown() override {
    const testing::UnitTest& run = *testing::UnitTest::GetInstance();
    if (run.test_to_run_count() != run.total_test_count()) return;
    std::ifstream facts(REDAT_ABI_FACTS);
    std::set<std::string> missing{"dats_get_ia_handle"};
    for (std::string kind, name, rest; std::getline(facts >> kind >> name, rest);) {
      if (kind == "function") missing.insert(name);
    }
    SAME(missing.size(), 73);
    for (const std::string& name : exercised) missing.erase(name);
    for (const std::string& name : missing) ADD_FAILURE() << name << " never succeeded";
  }
};
const auto* const every_function = testing::AddGlobalTestEnvironment(new EveryFunction);

}  // namespace

void require_success(DAT_RETURN result, const char* call, int line) {
  const std::string text = call;
  if (result == DAT_SUCCESS) return static_cast<void>(exercised.insert(text.substr(0, text.find('('))));
  const char* type = nullptr;
  const char* subtype = nullptr;
  dat_strerror(result, &type, &subtype);
  throw std::runtime_error("line " + std::to_string(line) + ": " + text + " gave " + type + ' ' + subtype);
}

void expect_equal(uint64_t value, uint64_t expected, const char* text, const char* file, int line) {
  if (value != expected)
    ADD_FAILURE_AT(file, line) << text << std::hex << ": got 0x" << value << ", expected 0x" << expected;
}

DAT_EVENT_DATA expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  Fenced<DAT_EVENT> event;
  DAT_COUNT more = 0;
  OK(dat_evd_wait(evd, kPatience, 1, event.get(), &more));
  SAME(event->event_number, number);
  SAME(event->evd_handle, evd);
  return event->event_data;
}

DAT_VLEN expect_done(DAT_EVD_HANDLE evd, uint64_t id) {
  const auto done = expect_event(evd, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;
  SAME(done.status, DAT_DTO_SUCCESS);
  SAME(done.user_cookie.as_64, id);
  return done.transfered_length;
}

Side::Side() {
  OK(dat_ia_openv(adapter_name().data(), 8, &async, &ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR,
                  DAT_THREADSAFE));
  OK(dat_ia_query(ia, nullptr, DAT_IA_ALL, &attributes, 0, nullptr));
  OK(dat_pz_create(ia, &pz));
  OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {memory.data()}, memory.size(), pz, DAT_MEM_PRIV_ALL_FLAG, &lmr,
                    &lmr_context, &rmr_context, nullptr, &address));
  receives = make_evd(DAT_EVD_DTO_FLAG);
  requests = make_evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
  connections = make_evd(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
  ep = make_endpoint();
}

DAT_EVD_HANDLE Side::make_evd(int streams, DAT_CNO_HANDLE cno) const {
  DAT_EVD_HANDLE evd = nullptr;
  OK(dat_evd_create(ia, 32, cno, static_cast<DAT_EVD_FLAGS>(streams), &evd));
  return evd;
}

DAT_EP_HANDLE Side::make_endpoint() const {
  DAT_EP_HANDLE made = nullptr;
  OK(dat_ep_create(ia, pz, receives, requests, connections, nullptr, &made));
  return made;
}

void Side::receive(size_t offset, DAT_VLEN length, uint64_t id) const {
  DAT_LMR_TRIPLET segment = local(offset, length);
  OK(dat_ep_post_recv(ep, 1, &segment, cookie(id), kPlain));
}

void Side::send(size_t offset, DAT_VLEN length, uint64_t id) const {
  DAT_LMR_TRIPLET segment = local(offset, length);
  OK(dat_ep_post_send(ep, 1, &segment, cookie(id), kPlain));
}

TwoSides::TwoSides() {
  for (size_t i = 0; i < a.memory.size(); ++i) a.memory[i] = static_cast<char>(1 + i % 251);
  OK(dat_psp_create_any(b.ia, &qualifier, b.connections, DAT_PSP_CONSUMER_FLAG, &psp));
}

DAT_CR_HANDLE TwoSides::request(DAT_CONN_QUAL to) {
  char greeting[] = "hello";
  OK(dat_ep_connect(a.ep, b.attributes.ia_address_ptr, to, kPatience, sizeof greeting, greeting,
                    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  const auto arrival = expect_event(b.connections, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data;
  SAME(arrival.conn_qual, to);
  return arrival.cr_handle;
}

void TwoSides::accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep) {
  char answer[] = "welcome";
  OK(dat_cr_accept(cr, ep, sizeof answer, answer));
  const auto established = expect_event(a.connections, DAT_CONNECTION_EVENT_ESTABLISHED).connect_event_data;
  EXPECT_STREQ(static_cast<char*>(established.private_data), answer);
  expect_event(b.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

}  // namespace redat::test12
