#include <gtest/gtest.h>
#include <moonquake/engine.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <set>

#include "engine/testing/expect.h"

namespace moonquake {
namespace {

using test::failsWith;
using Values = std::map<std::string, std::string>;

class ConfigSources : public testing::Test {
 protected:
  void SetUp() override {
    // Those of whoever runs the tests.
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string line = *entry;
      if (line.starts_with("MOONQUAKE_")) variables_.push_back(line.substr(0, line.find('=')));
    }
    clearVariables();
  }
  void TearDown() override {
    clearVariables();
    unlink(path_.c_str());
  }

  const std::string& write(const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    return path_;
  }
  void setVariable(const std::string& name, const std::string& value) {
    setenv(name.c_str(), value.c_str(), 1);
    variables_.push_back(name);
  }
  void clearVariables() {
    for (const std::string& name : variables_) unsetenv(name.c_str());
  }

 private:
  const std::string path_ = testing::TempDir() + "settings-" + std::to_string(getpid()) + ".yaml";
  std::vector<std::string> variables_;
};

std::string inUtf16(const std::string& ascii) {
  std::string wide = "\xff\xfe";
  for (const char c : ascii) wide += {c, '\0'};
  return wide;
}

TEST_F(ConfigSources, AFileMeansTheSameHoweverItIsWrittenOrSaved) {
  const std::string flat =
      "transfer_timeout: 3s\ncontrol_timeout: 3s\ntransports/rdma/devices: a,b\n";
  const std::string nested =
      "---\ntransfer_timeout: &t 3s\ncontrol_timeout: *t\n"
      "transports:\n  rdma:\n    devices: [a, b]\n  tcp:\n    # port: 1\n";
  const std::vector<std::string> files = {
      flat,
      "\xef\xbb\xbf" + flat,
      inUtf16(flat),
      "version: 1\r\ntransfer_timeout: 3s\r\ncontrol_timeout: 3s\r\ntransports/rdma/devices: a,b",
      nested,
      R"({"transfer_timeout": "3s", "control_timeout": "3s", "transports": {"rdma/devices": "a,b"}})",
  };
  const Values expected = {
      {"transfer_timeout", "3s"}, {"control_timeout", "3s"}, {"transports/rdma/devices", "a,b"}};
  for (const std::string& file : files) {
    Config config;
    EXPECT_OK(config.loadFile(write(file))) << file;
    EXPECT_EQ(config.values(), expected) << file;
  }
}

TEST_F(ConfigSources, AnEmptyFileSetsNothing) {
  for (const char* file : {"", "# log_level: debug\n", "---\n"}) {
    Config config;
    EXPECT_OK(config.loadFile(write(file)));
    EXPECT_TRUE(config.values().empty());
  }
}

std::string aliasBomb() {
  std::string file = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    const std::string name = "a" + std::to_string(level);
    file.append(name).append(": &").append(name).append(" [");
    for (int i = 0; i < 8; ++i) file += "*a" + std::to_string(level - 1) + ", ";
    file += "]\n";
  }
  return file;
}

TEST_F(ConfigSources, AWrongFileIsRefusedWithItsLineAndChangesNothing) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"transports:\n  rdma:\n    wachdog: 5ms\n",
       R"(.yaml:4:5: unknown setting "transports/rdma/wachdog"; did you mean "transports/rdma/watchdog"?)"},
      {"transfer_timout:\n", R"(.yaml:2:1: unknown setting "transfer_timout"; did you mean)"},
      {"transfer_timeout: 10\n", R"(.yaml:2:19: transfer_timeout: "10" needs a unit)"},
      {"transfer_timeout:\n", ".yaml:2:1: transfer_timeout: the value is missing"},
      {"transfer_timeout: {a: 1}\n", "transfer_timeout: expected one value, not a map"},
      {"transports: rdma\n", ".yaml:2:1: \"transports\" takes no value; it is a group"},
      {"log_level: off\n", ".yaml:2:1: duplicate key \"log_level\"; it is also on line 1"},
      {"transports/tcp/port: 1\ntransports: {tcp: {port: 2}}\n",
       "duplicate setting \"transports/tcp/port\"; it is also on line 2"},
      {"transports:\n\ttcp: {port: 1}\n", "indent with spaces"},
      {"version: 2\nnew_key: 1\n", ".yaml:2:10: version 2 is newer than this release"},
      {"version: one\n", "version: write 1"},
      {"---\nlog_level: off\n", "a second YAML document"},
      {std::string("\0", 1), "the file is not text"},
      {aliasBomb(), "with its aliases written out, the file is past the limit"},
      {std::string(1 << 20, '#'), ".yaml: the file is larger than the limit of 1MiB"},
  };
  for (const auto& [rest, cause] : cases) {
    Config config;
    config.set("log_level", "error");
    EXPECT_TRUE(failsWith(config.loadFile(write("log_level: debug\n" + rest)), cause));
    EXPECT_EQ(config.values(), (Values{{"log_level", "error"}})) << cause;
  }
  EXPECT_TRUE(failsWith(Config().loadFile(write("log_level=debug")), "as keys and values"));
  EXPECT_TRUE(failsWith(Config().loadFile("/"), "/: cannot be read: Is a directory"));
}

TEST_F(ConfigSources, ASecretThatHasRunIntoItsKeyIsNotShown) {
  for (const char* file :
       {"{auth_token:s3cret}", "{auth_token=s3cret}", "{auth_token s3cret}",
        "{metadata_servers:redis://me:s3cret@a}", "{authtoken:s3cret: {a: 1}}"}) {
    const Status status = Config().loadFile(write(file));
    EXPECT_TRUE(failsWith(status, "needs a colon and a space")) << file;
    EXPECT_FALSE(failsWith(status, "s3cret")) << status.message();
  }
}

TEST_F(ConfigSources, VariablesOverrideTheFileWhichOverridesWhatWasSet) {
  Config config;
  for (const char* key : {"transfer_timeout", "control_timeout", "transports/rdma/watchdog"}) {
    config.set(key, "1s");
  }
  setVariable("MOONQUAKE_CONFIG", write("control_timeout: 2s\ntransports/rdma/watchdog: 2s\n"));
  setVariable("MOONQUAKE_SET_TRANSPORTS_RDMA_WATCHDOG", "3s\r");
  setVariable("MOONQUAKE_SET_CONTROL_TIMEOUT", "");
  setVariable("MOONQUAKE_OTHER_BUILD", "not a setting");
  ASSERT_OK(config.loadEnvironment());
  EXPECT_EQ(config.values(), (Values{{"transfer_timeout", "1s"},
                                     {"control_timeout", "2s"},
                                     {"transports/rdma/watchdog", "3s"}}));
}

TEST_F(ConfigSources, AWrongVariableIsNamedAndChangesNothing) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"MOONQUAKE_SET_TRANSFER_TIMOUT", "1s", "did you mean \"MOONQUAKE_SET_TRANSFER_TIMEOUT\"?"},
      {"MOONQUAKE_SET_transfer_timeout", "1s", "did you mean \"MOONQUAKE_SET_TRANSFER_TIMEOUT\"?"},
      {"MOONQUAKE_TRANSFER_TIMEOUT", "1s", "did you mean \"MOONQUAKE_SET_TRANSFER_TIMEOUT\"?"},
      {"MOONQUAKE_CONFIG_FILE", "a.yaml", "did you mean \"MOONQUAKE_CONFIG\"?"},
      {"MOONQUAKE_SET_QQQQ", "1", "comes a setting's key"},
      {"MOONQUAKE_SET_TRANSFER_TIMEOUT", "10", "needs a unit"},
      {"MOONQUAKE_CONFIG", "/nowhere/a.yaml", "/nowhere/a.yaml: cannot be read"},
  };
  for (const auto& [name, value, cause] : cases) {
    clearVariables();
    setVariable("MOONQUAKE_SET_LOG_LEVEL", "debug");
    setVariable(name, value);
    Config config;
    const Status status = config.loadEnvironment();
    EXPECT_TRUE(failsWith(status, name));
    EXPECT_TRUE(failsWith(status, cause));
    EXPECT_TRUE(config.values().empty()) << name;
  }
}

TEST_F(ConfigSources, NoTwoSettingsShareAVariable) {
  std::set<std::string> names;
  for (const Config::Setting& setting : Config::settings()) {
    std::string name(setting.key);
    std::ranges::replace(name, '/', '_');
    EXPECT_TRUE(names.insert(name).second) << setting.key;
  }
}

TEST_F(ConfigSources, AnEngineIgnoresTheEnvironment) {
  setVariable("MOONQUAKE_SET_TRANSFER_TIMEOUT", "wrong");
  setVariable("MOONQUAKE_CONFIG", "/nowhere/a.yaml");
  EXPECT_OK(TransferEngine().startStatus());
}

}  // namespace
}  // namespace moonquake
