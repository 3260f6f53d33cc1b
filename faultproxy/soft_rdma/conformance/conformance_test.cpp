// One table of cases, run on the software device and on the kernel's Soft-RoCE.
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

/// The outcome that the deviation makes of the case's, or nothing if it does not apply.
std::string deviate(const Case& test, const Deviation& deviation) {
  const std::size_t at = test.outcome.rfind(deviation.expected);
  const bool listed = std::ranges::count(deviation.cases, test.name) > 0;
  if (!listed || at == std::string::npos) return "";
  return std::string(test.outcome).replace(at, deviation.expected.size(), deviation.instead);
}

TEST(Conformance, SoftwareDevice) {
  for (const Case& test : allCases()) {
    const auto env = std::make_shared<VirtualEnv>();
    const auto network = SoftSwitch::create(env);
    const auto a = network->addHost({.gids = {softGid(0, 0)}, .seed = 1});
    const auto b = network->addHost({.gids = {softGid(1, 0)}, .seed = 2});
    const Devices devices{*a, "soft0", *b, "soft0", [&](Duration time) { env->runFor(time); }};
    EXPECT_EQ(outcomeOn(devices, test), test.outcome) << test.name;
    EXPECT_EQ(a->counts(), VerbsCounts{}) << test.name;
    EXPECT_EQ(b->counts(), VerbsCounts{}) << test.name;
  }
}

/// In real time, with threads and sockets, and so that a loaded machine changes no outcome.
std::string outcomeOverTheFabric(const Case& test, const std::string& name) {
  const auto a = SoftFabric::join(Env::system(), name, {.gids = {softGid(0, 0)}, .seed = 1});
  const auto b = SoftFabric::join(Env::system(), name, {.gids = {softGid(1, 0)}, .seed = 2});
  Devices devices{*a->device(), "soft0", *b->device(), "soft0", sleepFor};
  Rig echo(devices, {.timeout = 0});
  // A case that watches a large write arrive, in short waits, must be able to catch it midway.
  const std::uint64_t rate = test.settings.buffer_bytes > (1 << 20) ? 1'000'000 : 1'000'000'000;
  const auto throttle = b->add({.effect = LinkFault::kThrottle, .bytes_per_second = rate});
  devices.wait = [&](Duration time) {
    sleepFor(time);
    if (time < 1ms) return;
    b->remove(throttle);
    // Links keep their order, so by this answer all that was on its way has had its own.
    echo.a.post(echo.writes(1));
    while (echo.drain(echo.a, echo.a.send_cq).empty()) sleepFor(200us);
  };
  return outcomeOn(devices, test);
}

TEST(Conformance, SoftwareDeviceOverTheFabric) {
  const Cases cases = allCases();
  std::atomic<std::size_t> next = 0;
  const auto run_some = [&] {
    for (std::size_t index = next++; index < cases.size(); index = next++) {
      const std::string name = std::to_string(getpid()) + "-" + std::to_string(index);
      EXPECT_EQ(outcomeOverTheFabric(cases[index], name), cases[index].outcome)
          << cases[index].name;
    }
  };
  std::array<std::jthread, 8> threads;  // Cases spend their time in waiting.
  for (std::jthread& thread : threads) thread = std::jthread(run_some);
}

// Only in the guest of ci/softroce, whose two devices are known to be wired to each other alone.
TEST(Conformance, SoftRoce) {
  if (std::getenv("SOFTROCE") == nullptr) {
    GTEST_SKIP() << "needs two rxe devices: run this program through ci/softroce";
  }
  const auto verbs = Verbs::system();
  const Devices devices{*verbs, "rxe0", *verbs, "rxe1", sleepFor};
  const std::vector<Deviation> deviations = rxeDeviations();
  const Cases cases = allCases();
  std::size_t agreed = 0;
  for (const Case& test : cases) {
    const std::string outcome = outcomeOn(devices, test);
    const auto known = std::ranges::find_if(deviations, [&](const Deviation& deviation) {
      return deviate(test, deviation) == outcome;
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
  const Cases cases = allCases();
  for (const Deviation& deviation : rxeDeviations()) {
    const auto applies = [&](const Case& test) { return !deviate(test, deviation).empty(); };
    EXPECT_EQ(std::ranges::count_if(cases, applies), std::ssize(deviation.cases)) << deviation.what;
  }
}

}  // namespace
}  // namespace moonquake::soft::testing
