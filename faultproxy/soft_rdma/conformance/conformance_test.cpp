// Runs one table of cases on the software device and on the kernel's Soft-RoCE.
#include <gtest/gtest.h>
#include <moonquake/soft_fabric.h>
#include <moonquake/soft_rdma.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "faultproxy/soft_rdma/conformance/all_cases.h"
#include "faultproxy/soft_rdma/conformance/rxe_deviations.h"
#include "faultproxy/soft_rdma/conformance/virtual_time_env.h"

namespace moonquake::soft::testing {
namespace {

void sleepFor(Duration time) { std::this_thread::sleep_for(time); }

/// Returns the case's outcome with the deviation applied, or "" if the deviation does not apply.
std::string applyDeviation(const ConformanceCase& test, const RxeDeviation& deviation) {
  const std::size_t at = test.outcome.rfind(deviation.expected);
  const bool listed = std::ranges::count(deviation.cases, test.name) > 0;
  if (!listed || at == std::string::npos) return "";
  return std::string(test.outcome).replace(at, deviation.expected.size(), deviation.instead);
}

TEST(Conformance, SoftwareDevice) {
  for (const ConformanceCase& test : allCases()) {
    const auto env = std::make_shared<VirtualTimeEnv>();
    const auto network = SoftSwitch::create(env);
    const auto a = network->addHost({.gids = {softGid(0, 0)}, .seed = 1});
    const auto b = network->addHost({.gids = {softGid(1, 0)}, .seed = 2});
    const DevicePair devices{*a, "soft0", *b, "soft0", [&](Duration time) { env->runFor(time); }};
    EXPECT_EQ(runCase(devices, test), test.outcome) << test.name;
    EXPECT_EQ(a->counts(), VerbsCounts{}) << test.name;
    EXPECT_EQ(b->counts(), VerbsCounts{}) << test.name;
  }
}

/// Runs in real time, with threads and sockets, in such a way that a loaded machine changes no
/// outcome.
std::string outcomeOverTheFabric(const ConformanceCase& test, const std::string& name) {
  const auto a = SoftFabric::join(Env::system(), name, {.gids = {softGid(0, 0)}, .seed = 1});
  const auto b = SoftFabric::join(Env::system(), name, {.gids = {softGid(1, 0)}, .seed = 2});
  DevicePair devices{*a->device(), "soft0", *b->device(), "soft0", sleepFor};
  QpPairFixture echo(devices, {.timeout = 0});
  // The throttle lets a case that polls for a large write catch it half delivered.
  const std::uint64_t rate = test.settings.buffer_bytes > (1 << 20) ? 1'000'000 : 1'000'000'000;
  const auto throttle = b->add({.effect = LinkFault::kThrottle, .bytes_per_second = rate});
  devices.wait = [&](Duration time) {
    sleepFor(time);
    if (time < 1ms) return;
    b->remove(throttle);
    // Links deliver in order, so once this write completes, all earlier packets have been answered.
    echo.a.post(echo.writes(1));
    while (echo.drain(echo.a, echo.a.send_cq).empty()) sleepFor(200us);
  };
  return runCase(devices, test);
}

TEST(Conformance, SoftwareDeviceOverTheFabric) {
  const ConformanceCases cases = allCases();
  std::atomic<std::size_t> next = 0;
  const auto run_some = [&] {
    for (std::size_t index = next++; index < cases.size(); index = next++) {
      const std::string name = std::to_string(getpid()) + "-" + std::to_string(index);
      EXPECT_EQ(outcomeOverTheFabric(cases[index], name), cases[index].outcome)
          << cases[index].name;
    }
  };
  std::array<std::jthread, 8> threads;  // The cases spend most of their time asleep.
  for (std::jthread& thread : threads) thread = std::jthread(run_some);
}

// Runs only in the VM of ci/softroce, whose two devices are known to be wired only to each other.
TEST(Conformance, SoftRoce) {
  if (std::getenv("SOFTROCE") == nullptr) {
    GTEST_SKIP() << "needs two rxe devices: run this program through ci/softroce";
  }
  const auto verbs = Verbs::system();
  const DevicePair devices{*verbs, "rxe0", *verbs, "rxe1", sleepFor};
  const std::vector<RxeDeviation> deviations = rxeDeviations();
  const ConformanceCases cases = allCases();
  std::size_t agreed = 0;
  for (const ConformanceCase& test : cases) {
    const std::string outcome = runCase(devices, test);
    const auto known = std::ranges::find_if(deviations, [&](const RxeDeviation& deviation) {
      return applyDeviation(test, deviation) == outcome;
    });
    if (known != deviations.end() && !outcome.empty()) {
      std::cout << test.name << ": " << known->what << "\n";
      continue;
    }
    EXPECT_EQ(outcome, test.outcome) << test.name;
    agreed += outcome == test.outcome ? 1 : 0;
  }
  std::cout << agreed << " of " << cases.size() << " cases are as on the software device\n";
}

TEST(Conformance, EachDeviationAppliesToEachOfItsCases) {
  const ConformanceCases cases = allCases();
  for (const RxeDeviation& deviation : rxeDeviations()) {
    const auto applies = [&](const ConformanceCase& test) {
      return !applyDeviation(test, deviation).empty();
    };
    EXPECT_EQ(std::ranges::count_if(cases, applies), std::ssize(deviation.cases)) << deviation.what;
  }
}

}  // namespace
}  // namespace moonquake::soft::testing
