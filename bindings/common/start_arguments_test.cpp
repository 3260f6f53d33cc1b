#include "bindings/common/start_arguments.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "engine/testing/expect.h"

namespace moonquake::bindings {
namespace {

using StringMap = std::map<std::string, std::string>;

/// Expects the arguments to produce these settings. An empty value means that the key is not set.
void expectSettings(const StartArguments& arguments, const StringMap& expected) {
  Config config;
  ASSERT_OK(buildConfig(arguments, config));
  StringMap values = config.values();
  for (const auto& [key, value] : expected)
    EXPECT_EQ(values[key], value) << key << " of " << arguments.name;
}

TEST(StartArguments, ANameIsAHostAndPerhapsAPort) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"10.0.0.1", "10.0.0.1", ""}, {"node:7000", "node", "7000"}, {"node:0", "node", ""},
      {"fd00::1", "fd00::1", ""},   {"[fd00::1]", "fd00::1", ""},  {"[fd00::1]:7", "fd00::1", "7"},
  };
  for (const auto& [name, host, port] : cases) {
    expectSettings({"P2PHANDSHAKE", name},
                   {{"rpc_server_hostname", host}, {"rpc_server_port", port}});
  }
  expectSettings({"P2PHANDSHAKE", "a:1", "b", 2},
                 {{"rpc_server_hostname", "b"}, {"rpc_server_port", "2"}});
}

TEST(StartArguments, TheMetadataStringChoosesTheStore) {
  const StringMap stores = {{"etcd://a:1,b:1", "etcd"},
                            {"a:2379", "etcd"},
                            {"redis://a:6379", "redis"},
                            {"https://a/metadata", "http"}};
  for (const auto& [metadata, type] : stores) {
    expectSettings({metadata, "decode:1"}, {{"metadata_type", type},
                                            {"metadata_servers", metadata},
                                            {"local_segment_name", "decode:1"},
                                            {"rpc_server_hostname", "decode"},
                                            {"rpc_server_port", ""}});
  }
  Config config;
  const Status status = buildConfig({"zk://user:secret@a"}, config);
  EXPECT_TRUE(test::failsWith(status, "etcd://"));
  EXPECT_FALSE(test::failsWith(status, "secret"));
}

TEST(StartArguments, OverrideTheEnvironmentWhenGiven) {
  const StringMap variables = {{"MOONQUAKE_SET_RPC_SERVER_HOSTNAME", "set"},
                               {"MOONQUAKE_SET_TRANSPORTS_RDMA_DEVICES", "set"},
                               {"MOONQUAKE_SET_TRANSPORTS_RDMA_ENABLE", "yes"}};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  expectSettings({.protocol = "rdma"}, {{"rpc_server_hostname", "set"},
                                        {"transports/rdma/devices", "set"},
                                        {"transports/rdma/enable", "yes"}});
  expectSettings({.name = "given", .protocol = "tcp", .devices = "given"},
                 {{"rpc_server_hostname", "given"},
                  {"transports/rdma/devices", "given"},
                  {"transports/rdma/enable", "false"}});
  expectSettings({"redis://a:1", "decode-0"}, {{"rpc_server_hostname", "set"}});
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
}

TEST(StartArguments, MooncakesVariablesCompleteAStore) {
  const StringMap variables = {{"MC_REDIS_USERNAME", "me"},
                               {"MC_REDIS_PASSWORD", "a@/"},
                               {"MC_REDIS_DB_INDEX", "2"},
                               {"MC_TCP_BIND_ADDRESS", "bound"}};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  expectSettings(
      {"redis://a:1", "decode-0"},
      {{"metadata_servers", "redis://%6D%65:%61%40%2F@a:1/2"}, {"rpc_server_hostname", "bound"}});
  expectSettings({"redis://:own@a/1", "decode-0", "given"},
                 {{"metadata_servers", "redis://:own@a/1"}, {"rpc_server_hostname", "given"}});
  expectSettings({"etcd://a:1"}, {{"metadata_servers", "etcd://a:1"}});
  expectSettings({"P2PHANDSHAKE"}, {{"rpc_server_hostname", ""}});
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
}

}  // namespace
}  // namespace moonquake::bindings
