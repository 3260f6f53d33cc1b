#include "harness/workload/node_settings.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "harness/scenario/load.h"

namespace moonquake::harness {
namespace {

std::vector<TransportType> usableWithMemory(const std::string& memory) {
  const std::string text =
      "nodes: {a: {}, b: {}}\ntransports: [shm, tcp]\n"
      "workload: [{from: a, to: b, memory: " +
      memory + "}]";
  const Scenario scenario = parseScenario(text, "test.yaml").scenario.value();
  return usableTransports({scenario, 0}, {scenario, 1});
}

TEST(UsableTransports, SharedMemoryServesOnlyNodesWhoseSlotsAreInHostMemory) {
  EXPECT_EQ(usableWithMemory("host"), (std::vector{SHM, TCP}));
  EXPECT_EQ(usableWithMemory("cuda"), std::vector{TCP});
}

}  // namespace
}  // namespace moonquake::harness
