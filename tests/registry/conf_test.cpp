// dat.conf as people save it.
#include <utility>

#include "conf/dat_conf.h"
#include "tests/registry/fixture.h"

namespace redat::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Strings = std::vector<std::string>;

constexpr const char* kClean =
    "# adapters\n"
    "ib u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"ib0 0\" \"\"\n"
    "lab u2.0 threadsafe default libredat.so.2 redat.1.0 \"eth0 0\" \"transport=soft\"\n";

Strings offered(const conf::File& file) {
  Strings lines;
  for (const conf::Entry& e : file.entries) {
    if (!e.offered()) continue;
    lines.push_back(e.name + '|' + std::to_string(e.version.minor) + '|' +
                    (e.thread_safe ? "safe" : "unsafe") + '|' + e.library + '|' + e.ia_params + '|' +
                    e.platform_params);
  }
  return lines;
}

const Strings& clean_result() {
  static const Strings lines = {"ib|0|unsafe|libdaplofa.so.2|ib0 0|",
                                "lab|0|safe|libredat.so.2|eth0 0|transport=soft"};
  return lines;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, HasSubstr(from));
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST(Conf, EveryWayOfSavingGivesTheCleanResult) {
  const std::pair<const char*, const char*> edits[] = {
      {"\n", "\n"},
      {"\n", "\r\n"},
      {"\n", "\r"},
      {"\n", " \t\n\n  "},
      {"\"\n", "\" # why \"\n"},
      {"\"\n", "\"# why\n"},
      {"# adapters\n", "\ufeff"},
      {"lab", "\ufefflab"},
      {"# adapters", "# caf\xe9 \\"},
      {" ", "\t"},
      {" ", "   "},
      {" ", "\u00a0"},
      {"u2.0", "U2.0"},
      {"nonthreadsafe default", "NonThreadSafe DEFAULT"},
      {" 0\"", "\""},
      {"\"ib0 0\"", "ib0"},
      {"\"ib0 0\"", "ib0 0"},
      {"\"ib0 0\" \"\"", "ib0 0"},
      {"\"ib0 0\"", "\" ib0 0 \""},
      {"\"ib0 0\"", "\u201cib0 0\u201d"},
      {"\"", "'"},
      {" \"\"", ""},
      {"\"transport=soft\"", "transport=soft"},
      {"soft\"\n", "soft\""},
      {"default lib", "default \\\n    lib"},
      {"lab ", "\"lab\" "},
      {"lab ", "old u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 \"ib0 0\" \"\"\nlab "},
      {"lab ", "k k2.0 nonthreadsafe default kdapl dapl.2.0 \"\" \"\"\nlab "},
      {"lab ", "lab u2.0 threadsafe nondefault libx.so x.1.0 \"\" \"\"\nlab "},
  };
  for (const auto& [from, to] : edits) {
    const conf::File file = conf::parse(replaced(kClean, from, to));
    EXPECT_EQ(offered(file), clean_result()) << conf::quote(from) << " as " << conf::quote(to);
    EXPECT_EQ(file.problems.size(), 0U) << conf::quote(from) << " as " << conf::quote(to);
  }
}

TEST(Conf, ABadLineIsSkippedAndItsFieldNamed) {
  const std::string good = "x u2.0 threadsafe default libx.so x.1.0 \"a 1\" \"b\"";
  const struct {
    std::string from, to, field, message;
  } cases[] = {
      {"x u", std::string(256, 'n') + " u", "ia_name", "1 to 255 bytes"},
      {"x u", "\"\" u", "ia_name", "1 to 255 bytes"},
      {"x u", std::string("x\0y u", 5), "ia_name", "found \"x\\x00y\""},
      {"x u", "\x1b[2J u", "ia_name", "found \"\\x1b[2J\""},
      {"u2.0", "2.0", "api_version", "found \"2.0\""},
      {"u2.0", "u2", "api_version", "such as u2.0"},
      {"u2.0", "u4294967298.0", "api_version", "such as u2.0"},
      {"threadsafe", "safe", "threadsafety", "threadsafe or nonthreadsafe"},
      {"default ", "", "default", "found \"libx.so\""},
      {"libx.so", "\"\"", "lib_path", "a library"},
      {"x.1.0 ", "", "provider_version", "found \"a 1\""},
      {" \"a 1\" \"b\"", "", "ia_params", "ends before"},
      {"\"a 1\" \"b\"", "\"a 1", "ia_params", "not closed"},
      {"\"b\"", "\"b\\\"", "platform_params", "not closed"},
      {"\"b\"", "b c", "platform_params", "end of the line"},
  };
  for (const auto& bad : cases) {
    SCOPED_TRACE(conf::quote(bad.to));
    const conf::File file =
        conf::parse(replaced(kClean, "lab ", replaced(good, bad.from, bad.to) + "\r\nlab "));
    EXPECT_EQ(offered(file), clean_result());
    EXPECT_EQ(file.entries.back().line, 4);
    ASSERT_EQ(file.problems.size(), 1U);
    EXPECT_EQ(file.problems[0].line, 3);
    EXPECT_EQ(file.problems[0].field, bad.field);
    EXPECT_THAT(file.problems[0].message, HasSubstr(bad.message));
  }
}

TEST(Conf, OnlyOurOwnDevicesAreTidied) {
  const conf::File file = conf::parse(
      "a u2.0 threadsafe default /opt/x.so/libredat.so.2 r.1.0 fe80::1%ib0\n"
      "b u2.0 threadsafe default libdaploucm.so dapl.2.0 \"node-1.example\t2\"\n"
      "c u2.0 threadsafe default libredat.so.2 r.1.0 \"\" transport=shm\n"
      "d#1 u2.1 threadsafe default libdaplofa2.so v.2.0 \" a  \\\"#\\\\\"\n");
  EXPECT_THAT(offered(file),
              ElementsAre("a|0|safe|/opt/x.so/libredat.so.2|fe80::1%ib0 0|",
                          "b|0|safe|libdaploucm.so|node-1.example 2|",
                          "c|0|safe|libredat.so.2||transport=shm", "d#1|1|safe|libdaplofa2.so| a  \"#\\|"));
}

using ConfFile = RegistryTest;

TEST_F(ConfFile, OverrideIsReadAndNeverFallsBack) {
  configure(kClean);
  EXPECT_EQ(conf::load().path, path_);
  EXPECT_EQ(offered(conf::load()), clean_result());

  configure(std::string("\xff\xfe#\0", 4));
  const std::pair<std::string, const char*> unreadable[] = {
      {path_, "UTF-16"}, {path_ + ".gone", "No such file"}, {"/", "Is a directory"}, {"/dev/zero", "1 MiB"}};
  for (const auto& [path, why] : unreadable) {
    setenv("DAT_OVERRIDE", path.c_str(), 1);
    const conf::File file = conf::load();
    EXPECT_EQ(file.entries.size(), 0U);
    ASSERT_EQ(file.problems.size(), 1U);
    EXPECT_EQ(file.problems[0].line, 0);
    EXPECT_THAT(file.problems[0].message, HasSubstr(why));
  }
}

}  // namespace
}  // namespace redat::test
