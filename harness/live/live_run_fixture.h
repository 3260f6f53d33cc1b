// What the tests of whole runs share, live and in lockstep. Bugs are planted in a transport, which
// each forked node inherits.
#pragma once

#include <gtest/gtest.h>
#include <moonquake/fault_proxy_transport.h>
#include <sys/wait.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/live/live_run.h"
#include "harness/process/posix_util.h"
#include "harness/scenario/load.h"

namespace moonquake::live {

using harness::Scenario;
using reports::RunResult;
using reports::Verdict;

/// It is exported, so that a stack trace names it in every build.
[[gnu::noinline]] inline void plantedAbort() { std::abort(); }

inline Scenario unwrap(const harness::ScenarioOrErrors& loaded) {
  if (!loaded.scenario) throw std::invalid_argument(loaded.errors.front());
  return *loaded.scenario;
}

/// By default the workload is ten ticks from a to b, none of which is dropped. `flow` can change
/// that.
inline Scenario scenarioOf(const std::string& extra_yaml,
                           const std::string& flow = "inflight: 10") {
  return unwrap(harness::parseScenario(
      "duration: 100ms\nnodes: {a: {}, b: {}}\nworkload: [{from: a, to: b, size: 4KiB, " + flow +
          "}]\n" + extra_yaml,
      "test.yaml"));
}

inline std::string describeRun(const RunResult& run) {
  std::string text = std::string(toString(run.verdict)) + ": " + run.reason;
  for (const auto& [promise, message] : run.violations) {
    text.append("\n").append(promise).append(": ").append(message);
  }
  for (const std::string& event : run.events) text.append("\n").append(event);
  return text + "\n" + run.output;
}

inline testing::AssertionResult outcomeContains(const RunResult& run, std::string_view expected) {
  if (describeRun(run).find(expected) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << expected << "\" in:\n" << describeRun(run);
}

/// Returns options by which each engine calls `bug` at each submission.
inline harness::RunOptions withBug(const Closure& bug) {
  struct PlantedBugTransport : FaultProxyTransport {
    PlantedBugTransport(std::shared_ptr<Transport> inner, Closure planted_bug)
        : FaultProxyTransport(std::move(inner)), bug(std::move(planted_bug)) {}
    Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
      bug();
      return FaultProxyTransport::submitTransferTasks(batch, requests);
    }
    Closure bug;
  };
  harness::RunOptions options;
  options.wrap_transport = [bug](std::shared_ptr<Transport> inner) {
    return std::make_shared<PlantedBugTransport>(std::move(inner), bug);
  };
  return options;
}

/// The fixture checks that a run leaves no process and no descriptor behind, however it ends.
class LiveRunTest : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
    EXPECT_EQ(harness::numericEntries("/proc/self/fd"), descriptors_);
  }

 private:
  std::vector<int> descriptors_ = harness::numericEntries("/proc/self/fd");
};

}  // namespace moonquake::live
