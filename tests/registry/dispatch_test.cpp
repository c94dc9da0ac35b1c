// Every forwarded call, against a provider that the test registers itself and that records what it is given.
#include <algorithm>
#include <set>
#include <tuple>

#include "tests/registry/fixture.h"

namespace redat::test {
namespace {

constexpr DAT_RETURN kAnswer = 0x12345678;

DAT_PROVIDER table;
struct {
  DAT_PROVIDER* word0 = &table;
} ia_object, object;

DAT_HANDLE seen_handle;
std::string seen_bytes;

template <class... T>
std::string bytes_of(const T&... values) {
  return (std::string() + ... +
          std::string(reinterpret_cast<const char*>(&values), reinterpret_cast<const char*>(&values + 1)));
}

// A value that tells the argument's position. Enumerations get 0 or 1, which all of them can hold.
template <class T>
T numbered(int position) {
  if constexpr (std::is_enum_v<T>) return static_cast<T>(position % 2);
  T value;
  std::fill(reinterpret_cast<char*>(&value), reinterpret_cast<char*>(&value + 1), position);
  return value;
}

struct Call {
  const char* name;
  // Makes the call with only this call's slot filled, or with none, and says which arguments it passed.
  DAT_RETURN (*make)(DAT_HANDLE handle, bool fill_slot, std::string& sent);
};

template <class... Rest>
DAT_RETURN make_call(DAT_RETURN (*function)(DAT_HANDLE, Rest...), DAT_RETURN (*&slot)(DAT_HANDLE, Rest...),
                     DAT_HANDLE handle, bool fill_slot, std::string& sent) {
  if (fill_slot) {
    slot = [](DAT_HANDLE target, Rest... rest) {
      seen_handle = target;
      seen_bytes = bytes_of(rest...);
      return kAnswer;
    };
  }
  [[maybe_unused]] int position = 0;
  const std::tuple<Rest...> arguments{numbered<Rest>(++position)...};
  const DAT_RETURN result = std::apply(
      [&](Rest... rest) {
        sent = bytes_of(rest...);
        return function(handle, rest...);
      },
      arguments);
  slot = nullptr;
  return result;
}

#define CALL(name)                                                                                          \
  Call {                                                                                                    \
#name,                                                                                                  \
        [](DAT_HANDLE handle, bool fill_slot,                                                               \
           std::string& sent) { return make_call(dat_##name, table.name##_func, handle, fill_slot, sent); } \
  }

// clang-format off
constexpr Call kOnIa[] = {
    CALL(ia_query), CALL(pz_create), CALL(lmr_create), CALL(lmr_sync_rdma_read), CALL(lmr_sync_rdma_write),
    CALL(evd_create), CALL(cno_create), CALL(cno_fd_create), CALL(ep_create), CALL(ep_create_with_srq),
    CALL(psp_create), CALL(psp_create_any), CALL(rsp_create), CALL(csp_create), CALL(srq_create)};
constexpr Call kOnAny[] = {
    CALL(set_consumer_context), CALL(get_consumer_context), CALL(get_handle_type)};
constexpr Call kOnObject[] = {
    CALL(pz_query), CALL(pz_free), CALL(lmr_query), CALL(lmr_free), CALL(rmr_create),
    CALL(rmr_create_for_ep), CALL(rmr_bind), CALL(rmr_query), CALL(rmr_free), CALL(evd_dequeue),
    CALL(evd_wait), CALL(evd_post_se), CALL(evd_resize), CALL(evd_set_unwaitable),
    CALL(evd_clear_unwaitable), CALL(evd_modify_cno), CALL(evd_disable), CALL(evd_enable), CALL(evd_query),
    CALL(evd_free), CALL(cno_wait), CALL(cno_trigger), CALL(cno_modify_agent), CALL(cno_query),
    CALL(cno_free), CALL(ep_query), CALL(ep_modify), CALL(ep_get_status), CALL(ep_recv_query),
    CALL(ep_set_watermark), CALL(ep_free), CALL(ep_connect), CALL(ep_dup_connect), CALL(ep_common_connect),
    CALL(ep_disconnect), CALL(ep_reset), CALL(psp_query), CALL(psp_free), CALL(rsp_query), CALL(rsp_free),
    CALL(csp_query), CALL(csp_free), CALL(cr_query), CALL(cr_accept), CALL(cr_reject), CALL(cr_handoff),
    CALL(ep_post_recv), CALL(ep_post_send), CALL(ep_post_send_with_invalidate), CALL(ep_post_rdma_write),
    CALL(ep_post_rdma_read), CALL(ep_post_rdma_read_to_rmr), CALL(srq_post_recv), CALL(srq_set_lw),
    CALL(srq_resize), CALL(srq_query), CALL(srq_free)};
// clang-format on

class Dispatch : public RegistryTest {
 protected:
  void SetUp() override {
    table.ia_open_func = [](DAT_NAME_PTR, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) -> DAT_RETURN {
      *ia = &ia_object;
      return DAT_SUCCESS;
    };
    table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) -> DAT_RETURN { return DAT_SUCCESS; };
    ASSERT_EQ(dat_registry_add_provider(&table, &info_), DAT_SUCCESS);
    closed_ = open("own");
    ASSERT_EQ(close(closed_), DAT_SUCCESS);
    ia_ = open("own");
  }

  void TearDown() override {
    EXPECT_EQ(close(ia_), DAT_SUCCESS);
    EXPECT_EQ(dat_registry_remove_provider(&table, &info_), DAT_SUCCESS);
    EXPECT_EQ(dat_registry_remove_provider(&table, &info_), kNotFound);
  }

  static void expect_forwarded(const Call& call, DAT_HANDLE handle, DAT_HANDLE target) {
    SCOPED_TRACE(call.name);
    std::string sent;
    EXPECT_EQ(call.make(handle, true, sent), kAnswer);
    EXPECT_EQ(seen_handle, target);
    EXPECT_EQ(seen_bytes, sent);
    EXPECT_EQ(call.make(handle, false, sent), failure(DAT_NOT_IMPLEMENTED));
  }

  void expect_refused(const Call& call, std::vector<DAT_HANDLE> handles) const {
    handles.insert(handles.end(), {nullptr, DAT_EVD_ASYNC_EXISTS, DAT_EVD_OUT_OF_SCOPE, closed_});
    for (DAT_HANDLE handle : handles) {
      std::string sent;
      EXPECT_EQ(call.make(handle, true, sent) & ~DAT_SUBTYPE_MASK, failure(DAT_INVALID_HANDLE)) << call.name;
    }
  }

  const DAT_PROVIDER_INFO info_ = {"own", 2, 0, DAT_FALSE};
  DAT_IA_HANDLE ia_ = DAT_HANDLE_NULL;
  DAT_IA_HANDLE closed_ = DAT_HANDLE_NULL;
};

TEST_F(Dispatch, EachCallReachesItsSlotWithItsArguments) {
  for (const Call& call : kOnIa) expect_forwarded(call, ia_, &ia_object);
  for (const Call& call : kOnObject) expect_forwarded(call, &object, &object);
  for (const Call& call : kOnAny) {
    expect_forwarded(call, ia_, &ia_object);
    expect_forwarded(call, &object, &object);
  }
}

TEST_F(Dispatch, NullClosedAndWrongKindsOfHandleAreRefused) {
  for (const Call& call : kOnIa) expect_refused(call, {&object});
  for (const Call& call : kOnObject) expect_refused(call, {ia_});
  for (const Call& call : kOnAny) expect_refused(call, {});
  for (DAT_HANDLE handle : {DAT_HANDLE_NULL, closed_, static_cast<DAT_HANDLE>(&object)}) {
    EXPECT_EQ(close(handle), failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA));
    EXPECT_EQ(DAT_GET_TYPE(dat_ib_close_query(handle)), DAT_INVALID_HANDLE);
  }
  EXPECT_EQ(DAT_GET_TYPE(dat_extension_op(closed_, 0)), DAT_INVALID_HANDLE);
}

TEST_F(Dispatch, IaHandlesTranslateBothWays) {
  DAT_IA_HANDLE other = DAT_HANDLE_NULL;
  EXPECT_EQ(dats_get_ia_handle(ia_, &other), DAT_SUCCESS);
  EXPECT_EQ(other, &ia_object);
  EXPECT_EQ(dats_get_ia_handle(&ia_object, &other), DAT_SUCCESS);
  EXPECT_EQ(other, ia_);
  EXPECT_EQ(DAT_GET_TYPE(dats_get_ia_handle(closed_, &other)), DAT_INVALID_HANDLE);
  EXPECT_EQ(DAT_GET_TYPE(dats_get_ia_handle(&object, &other)), DAT_INVALID_HANDLE);
}

TEST_F(Dispatch, ARegistrationIsListedUniqueAndHeldWhileOpen) {
  EXPECT_EQ(list().back(), "own");
  EXPECT_EQ(dat_registry_add_provider(&table, &info_), failure(DAT_PROVIDER_ALREADY_REGISTERED));
  EXPECT_EQ(dat_registry_remove_provider(&table, &info_), failure(DAT_PROVIDER_IN_USE));
  EXPECT_EQ(DAT_GET_TYPE(dat_registry_add_provider(nullptr, &info_)), DAT_INVALID_PARAMETER);
  EXPECT_EQ(DAT_GET_TYPE(dat_registry_add_provider(&table, nullptr)), DAT_INVALID_PARAMETER);
}

TEST_F(Dispatch, AClosedHandleWaits65536ClosesForReuse) {
  // A line for the name spares each open a search of the built-in adapters.
  configure("own u2.0 nonthreadsafe default " + library_path("libtest_vendor.so") + " v.1.0 \"\"\n");
  DAT_IA_HANDLE keeps_library = open("own");
  std::vector<int> closed_at(1 << 17, -1);
  int reused = 0;
  for (int closes = 0; closes < 70000; ++closes) {
    DAT_IA_HANDLE ia = open("own");
    const unsigned long number = DAT_IA_HANDLE_TO_UL(ia);
    ASSERT_GT(number, 2U);
    ASSERT_NE(ia, ia_);
    if (closed_at.at(number) >= 0) {
      ASSERT_GT(closes - closed_at[number], 65536);
      ++reused;
    }
    ASSERT_EQ(close(ia), DAT_SUCCESS);
    closed_at[number] = closes;
  }
  EXPECT_GT(reused, 0) << "handles would run out";
  EXPECT_EQ(close(keeps_library), DAT_SUCCESS);
}

TEST(Strerror, NamesEveryCode) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  std::set<std::string> names;
  for (DAT_UINT32 code = 0; code <= DAT_COMM_NOT_SUPPORTED; code += 0x10000) {
    ASSERT_EQ(dat_strerror(code, &type, &subtype), DAT_SUCCESS);
    EXPECT_STREQ(subtype, "");
    EXPECT_TRUE(names.insert(type).second);
  }
  for (DAT_UINT32 code = 1; code <= DAT_THREAD_SAFETY_NOT_FOUND; ++code) {
    ASSERT_EQ(dat_strerror(code, &type, &subtype), DAT_SUCCESS);
    EXPECT_TRUE(names.insert(subtype).second);
  }
  EXPECT_EQ(dat_strerror(kNotFound, &type, &subtype), DAT_SUCCESS);
  EXPECT_STREQ(type, "DAT_PROVIDER_NOT_FOUND");
  EXPECT_STREQ(subtype, "DAT_NAME_NOT_REGISTERED");
  EXPECT_EQ(dat_strerror(DAT_NOT_IMPLEMENTED, &type, nullptr), DAT_SUCCESS);
  EXPECT_STREQ(type, "DAT_NOT_IMPLEMENTED");
  EXPECT_EQ(DAT_GET_TYPE(dat_strerror(0x00ff0000, &type, &subtype)), DAT_INVALID_PARAMETER);
  EXPECT_STREQ(type, "unknown error");
  EXPECT_EQ(DAT_GET_TYPE(dat_strerror(0xffff, &type, &subtype)), DAT_INVALID_PARAMETER);
  EXPECT_EQ(DAT_GET_TYPE(dat_strerror(0, nullptr, nullptr)), DAT_INVALID_PARAMETER);
}

}  // namespace
}  // namespace redat::test
