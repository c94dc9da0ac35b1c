// Codes, the listing on a host with a device, and providers of other vendors.
#include <fstream>

#include "tests/dat12/fixture.h"

namespace redat::test12 {
namespace {

std::vector<std::string> listed() {
  std::array<DAT_PROVIDER_INFO, 8> entries{};
  std::vector<DAT_PROVIDER_INFO*> slots;
  slots.reserve(entries.size());
  for (DAT_PROVIDER_INFO& entry : entries) slots.push_back(&entry);
  DAT_COUNT count = 0;
  OK(dat_registry_list_providers(entries.size(), &count, slots.data()));
  std::vector<std::string> names(count);
  for (DAT_COUNT i = 0; i < count; ++i) names[i] = entries.at(i).ia_name;
  return names;
}

TEST(Registry, VerbsComesBeforeSoftwareAndServesTheStockLines) {
  const char* netdev = std::getenv("REDAT_TEST_NETDEV");
  if (netdev == nullptr) GTEST_SKIP() << "needs an RDMA device";
  setenv("DAT_OVERRIDE", "/dev/null", 1);
  const std::vector<std::string> names = listed();
  EXPECT_FALSE(names.empty());
  for (const std::string& name : names) EXPECT_TRUE(name.starts_with("redat-verbs-")) << name;

  const std::string path = testing::TempDir() + "dat.conf." + std::to_string(getpid());
  std::ofstream(path) << "cma u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 " << netdev << " 0\n"
                      << "gone u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 lo 0\n"
                      << "scm u1.2 nonthreadsafe default libdaplscm.so.2 dapl.1.2 " << netdev << " 1\n";
  setenv("DAT_OVERRIDE", path.c_str(), 1);
  EXPECT_EQ(listed(), (std::vector<std::string>{"cma", "scm"}));
  unsetenv("DAT_OVERRIDE");
  unlink(path.c_str());
}

TEST(Registry, EveryCodeHasItsOwnName) {
  std::ifstream facts(REDAT_ABI_FACTS);
  const char* type = nullptr;
  const char* subtype = nullptr;
  for (std::string kind, name, value; std::getline(facts >> kind >> name, value);) {
    const bool is_type = name.starts_with("DAT_RETURN_TYPE.");
    if (!is_type && !name.starts_with("DAT_RETURN_SUBTYPE.")) continue;
    const auto code = static_cast<DAT_RETURN>(std::stoul(value, nullptr, 0));
    OK(dat_strerror(DAT_CLASS_ERROR | code, &type, &subtype));
    if (code != 0) EXPECT_EQ(is_type ? type : subtype, name.substr(name.find('.') + 1));
  }
  for (const DAT_RETURN unknown : {0x80150000, 0x80010066, 0x8001ffff}) {
    SAME(dat_strerror(unknown, &type, &subtype), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1));
  }
}

TEST(Registry, OnlyVersion12Opens) {
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  const DAT_RETURN not_found = failure(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  SAME(dat_ia_openv(adapter_name().data(), 8, &evd, &ia, 2, 0, DAT_FALSE), not_found);
  SAME(dat_ia_open(const_cast<char*>("unknown"), 8, &evd, &ia), not_found);
}

TEST(Registry, AnotherVendorsProviderGetsTheArgumentsAsTheyCame) {
  static DAT_PROVIDER table{};
  static DAT_PROVIDER* object = &table;
  table.ia_open_func = [](DAT_NAME_PTR, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) -> DAT_RETURN {
    *ia = &object;
    return DAT_SUCCESS;
  };
  table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) -> DAT_RETURN { return DAT_SUCCESS; };
  table.lmr_sync_rdma_read_func = [](DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN) {
    SAME(ia, &object);
    SAME(segments->segment_length, DAT_VLEN{1} << 40);
    return failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  };
  DAT_PROVIDER_INFO info{"vendor", 1, 2, DAT_FALSE};
  OK(dat_registry_add_provider(&table, &info));
  EXPECT_EQ(listed().back(), "vendor");

  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  OK(dat_ia_open(info.ia_name, 8, &evd, &ia));
  const DAT_LMR_TRIPLET segment{1, 0, 0, DAT_VLEN{1} << 40};
  SAME(dat_lmr_sync_rdma_read(ia, &segment, 1), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  SAME(dat_lmr_sync_rdma_write(ia, &segment, 1), DAT_NOT_IMPLEMENTED);
  table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS flags) -> DAT_RETURN {
    return flags == DAT_CLOSE_ABRUPT_FLAG ? 0 : failure(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE);
  };
  SAME(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE));
  OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  OK(dat_registry_remove_provider(&table, &info));
}

}  // namespace
}  // namespace redat::test12
