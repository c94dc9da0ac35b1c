// Gives each test a dat.conf and an environment of its own.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <dat2/redat.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "tests/support/providers.h"

namespace redat::test {

constexpr DAT_RETURN failure(DAT_UINT32 type, DAT_UINT32 subtype = 0) {
  return DAT_CLASS_ERROR | type | subtype;
}
inline constexpr DAT_RETURN kNotFound = 0x800a0064;

inline std::string library_path(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib" / name;
}

class RegistryTest : public testing::Test {
 protected:
  RegistryTest() {
    for (const char* name :
         {"REDAT_ADAPTER", "REDAT_ADAPTERS", "REDAT_STOCK", "REDAT_LOG", "DAT_DBG_TYPE", "DAT_DBG_DEST"}) {
      unsetenv(name);
    }
    configure("");
  }
  ~RegistryTest() override { unlink(path_.c_str()); }

  // Each file has a new name, which makes the registry read it.
  void configure(const std::string& text) {
    static int serial = 0;
    unlink(path_.c_str());
    path_ = testing::TempDir() + "dat.conf." + std::to_string(getpid()) + '.' + std::to_string(++serial);
    std::ofstream(path_) << text;
    setenv("DAT_OVERRIDE", path_.c_str(), 1);
  }

  static DAT_RETURN try_open(std::string name, DAT_IA_HANDLE* ia, DAT_BOOLEAN thread_safe = DAT_FALSE,
                             DAT_UINT32 major = 2, DAT_UINT32 minor = 0) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    return dat_ia_openv(name.data(), 8, &async_evd, ia, major, minor, thread_safe);
  }

  static DAT_IA_HANDLE open(const std::string& name, DAT_BOOLEAN thread_safe = DAT_FALSE) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    EXPECT_EQ(try_open(name, &ia, thread_safe), DAT_SUCCESS) << redat_open_failure();
    return ia;
  }

  static DAT_RETURN close(DAT_IA_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG); }

  static DAT_IA_ATTR query(DAT_IA_HANDLE ia) {
    DAT_IA_ATTR attr = {};
    EXPECT_EQ(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr), DAT_SUCCESS);
    return attr;
  }

  // Opens, queries and closes.
  static DAT_IA_ATTR visit(const std::string& name, DAT_BOOLEAN thread_safe = DAT_FALSE) {
    DAT_IA_HANDLE ia = open(name, thread_safe);
    const DAT_IA_ATTR attr = query(ia);
    EXPECT_EQ(close(ia), DAT_SUCCESS);
    return attr;
  }

  static std::string why_not(const std::string& name, DAT_RETURN expected = kNotFound) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    EXPECT_EQ(try_open(name, &ia), expected) << name;
    EXPECT_EQ(ia, DAT_HANDLE_NULL);
    return redat_open_failure();
  }

  static std::vector<std::string> list(DAT_COUNT capacity = 512) {
    std::vector<std::string> names;
    for (const DAT_PROVIDER_INFO& entry : listed_providers(capacity)) names.emplace_back(entry.ia_name);
    return names;
  }

  std::string path_;
};

}  // namespace redat::test
