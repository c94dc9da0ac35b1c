// The registry with redat's own provider.
#include <arpa/inet.h>

#include "tests/registry/fixture.h"

namespace redat::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

std::string redat_line(const std::string& name, const std::string& parameters) {
  return name + " u2.0 nonthreadsafe default libredat.so.2 redat.1.0 " + parameters + '\n';
}

class BuiltIn : public RegistryTest {
 protected:
  static std::string address_of(const std::string& name, DAT_BOOLEAN thread_safe = DAT_FALSE) {
    DAT_IA_HANDLE ia = open(name, thread_safe);
    const auto* address = reinterpret_cast<const sockaddr_in*>(query(ia).ia_address_ptr);
    std::string text = address != nullptr ? inet_ntoa(address->sin_addr) : "";
    EXPECT_EQ(close(ia), DAT_SUCCESS);
    return text;
  }
};

TEST_F(BuiltIn, AdaptersFollowTheFileAndMatchEitherFlag) {
  configure(redat_line("lab", R"("lo 0" "transport=tcp")") +
            "safe u2.0 threadsafe default libredat.so.2 redat.1.0 lo transport=soft\n");
  const std::vector<std::string> names = list();
  EXPECT_THAT(list(2), testing::ElementsAre("lab", "safe"));
  EXPECT_THAT(names, IsSupersetOf({"redat-shm", "redat-tcp", "redat-soft"}));
  // As in the stock library, adapter_name is the device's, not the line's.
  for (const auto& [name, device] : {std::pair("lab", "redat-tcp"),
                                     {"safe", "redat-soft"},
                                     {"redat-shm", "redat-shm"},
                                     {"redat-tcp", "redat-tcp"},
                                     {"redat-soft", "redat-soft"}}) {
    EXPECT_STREQ(visit(name).adapter_name, device);
    for (const DAT_BOOLEAN thread_safe : {DAT_FALSE, DAT_TRUE}) {
      EXPECT_EQ(address_of(name, thread_safe), "127.0.0.1") << name;
    }
  }
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_EQ(try_open("redat-shm", &ia, DAT_FALSE, 1, 2), kNotFound);
  EXPECT_THAT(redat_open_failure(), HasSubstr("API version 1.2"));
}

TEST_F(BuiltIn, TheDeviceMayBeAnInterfaceAnAddressOrAHostName) {
  for (const char* device : {"lo", "\"lo 0\"", "127.0.0.1", "\"127.0.0.1 1\"", "localhost"}) {
    configure(redat_line("lab", std::string(device) + " transport=tcp"));
    EXPECT_EQ(address_of("lab"), "127.0.0.1") << device;
  }
}

TEST_F(BuiltIn, ALineHidesTheAdapterOfItsName) {
  configure(redat_line("redat-tcp", "127.0.0.9 transport=tcp"));
  EXPECT_THAT(list(), Contains("redat-tcp").Times(1));
  EXPECT_EQ(address_of("redat-tcp"), "127.0.0.9");
}

TEST_F(BuiltIn, LinesOfOneNameAreTriedUntilOneOpens) {
  const std::string absent = redat_line("job", R"("absent0 0" "transport=verbs")");
  configure(absent + redat_line("job", R"("lo 0" "transport=soft")"));
  DAT_IA_HANDLE first = open("job");
  EXPECT_STREQ(visit("job").adapter_name, query(first).adapter_name);
  EXPECT_EQ(close(first), DAT_SUCCESS);
  configure(absent + redat_line("job", R"("absent1 0" "transport=tcp")"));
  EXPECT_THAT(why_not("job", failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED)),
              testing::ContainsRegex("absent0.*; then .*absent1"));
}

TEST_F(BuiltIn, AFailureCarriesTheProvidersReason) {
  configure(redat_line("gone", "\"redat_none0 0\"") + redat_line("odd", "lo transport=pigeon") +
            "stock u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 \"lo 0\" transport=tcp\n");
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  EXPECT_NE(try_open("gone", &ia), DAT_SUCCESS);
  EXPECT_THAT(redat_open_failure(), HasSubstr("redat_none0"));
  EXPECT_NE(try_open("odd", &ia), DAT_SUCCESS);
  EXPECT_THAT(redat_open_failure(), HasSubstr("pigeon"));
  // A stock line means verbs whatever its last field says, and loopback has no RDMA device.
  EXPECT_NE(try_open("stock", &ia), DAT_SUCCESS);
  EXPECT_THAT(redat_open_failure(), Not(HasSubstr("its provider returned")));
}

TEST_F(BuiltIn, RedatAdapterAppliesToQueriesToo) {
  setenv("REDAT_ADAPTER", "redat-shm", 1);
  EXPECT_STREQ(visit("ofa-v2-ib0").adapter_name, "redat-shm");
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_ATTR attr = {};
  ASSERT_EQ(dat_ib_open_query("ofa-v2-ib0", &ia, DAT_IA_FIELD_ALL, &attr, 0, nullptr), DAT_SUCCESS);
  EXPECT_STREQ(attr.adapter_name, "redat-shm");
  EXPECT_EQ(dat_ib_close_query(ia), DAT_SUCCESS);
}

TEST_F(BuiltIn, AListedOnesOpenQueryOffersNoDatagramsWhileALineOpens) {
  const auto offers = [](const char* name) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_PROVIDER_ATTR attr = {};
    EXPECT_EQ(dat_ib_open_query(name, &ia, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &attr), DAT_SUCCESS);
    const bool found = std::any_of(
        attr.provider_specific_attr, attr.provider_specific_attr + attr.num_provider_specific_attr,
        [](const DAT_NAMED_ATTR& one) { return one.name == std::string(DAT_IB_ATTR_UD); });
    EXPECT_EQ(dat_ib_close_query(ia), DAT_SUCCESS);
    return found;
  };
  configure(redat_line("lab", "lo transport=tcp"));
  list();
  EXPECT_TRUE(offers("lab"));
  EXPECT_FALSE(offers("redat-shm"));
  configure(redat_line("lab", "absent0 transport=tcp"));
  EXPECT_TRUE(offers("redat-shm"));
}

TEST_F(BuiltIn, AnIaHandleIsNoOtherKindOfHandle) {
  DAT_IA_HANDLE ia = open("redat-shm");
  DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_EP;
  EXPECT_EQ(dat_get_handle_type(ia, &type), DAT_SUCCESS);
  EXPECT_EQ(type, DAT_HANDLE_TYPE_IA);
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  EXPECT_EQ(DAT_GET_TYPE(dat_ep_create(ia, ia, ia, ia, ia, nullptr, &ep)), DAT_INVALID_HANDLE);
  EXPECT_EQ(DAT_GET_TYPE(dat_ep_free(ia)), DAT_INVALID_HANDLE);
  EXPECT_EQ(close(ia), DAT_SUCCESS);
}

}  // namespace
}  // namespace redat::test
