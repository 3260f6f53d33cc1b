#include "harness/run/sim_fault_verbs.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/conformance/qp_fixture.h"
#include "harness/sim/simulation.h"

namespace moonquake::harness {
namespace {

using namespace std::chrono_literals;
using soft::testing::QpFixture;

struct OneFailingCall final : VerbsFaults {
  int failCall(VerbsCall call, const VerbsSite& /*site*/) override {
    return call == failing ? EBUSY : 0;
  }

  std::optional<VerbsCall> failing;
};

class SimFaultVerbsTest : public testing::Test {
 protected:
  SimFaultVerbsTest() {
    target.deregister();
    target.mr = verbs.regMr(target.pd, lasting.data(), lasting.size(), soft::testing::kAllAccess);
    rkey = target.mr->rkey;
    initiator.peer = &target;
    target.peer = &initiator;
    initiator.advanceTo(IBV_QPS_RTS);
    target.advanceTo(IBV_QPS_RTS);
    initiator.fillWithPattern();
    write = initiator.makeWr(IBV_WR_RDMA_WRITE, 1);
    write.wr.wr.rdma = {reinterpret_cast<std::uintptr_t>(lasting.data()), rkey};
  }

  bool writeLands() {
    lasting[0] = std::byte{0};
    initiator.post({write});
    simulation.scheduler().runFor(1ms);
    return lasting[0] != std::byte{0};
  }

  void expectWritesToLandForOneSecond() {
    simulation.scheduler().runFor(998ms);
    EXPECT_TRUE(writeLands());
    simulation.scheduler().runFor(1ms);
    EXPECT_FALSE(writeLands());
  }

  sim::Simulation simulation;
  std::vector<std::byte> lasting{4096};
  std::shared_ptr<OneFailingCall> faults = std::make_shared<OneFailingCall>();
  std::shared_ptr<sim::SimProcess> process = simulation.addHost("b", {.nics = 1}).startProcess();
  SimFaultVerbs verbs{process, faults, lasting};
  QpFixture target{verbs, "soft0", {}};
  QpFixture initiator{*simulation.addHost("a", {.nics = 1}).device(), "soft0", {}};
  std::uint32_t rkey = 0;
  soft::testing::TestSendWr write;
};

TEST_F(SimFaultVerbsTest, AQpWorksUntilItsDestructionReturns) {
  process->sleepFor(1s);
  target.destroyQp();
  // A fault that begins during the call is too late to fail it.
  faults->failing = VerbsCall::kDestroyQp;
  expectWritesToLandForOneSecond();
  EXPECT_EQ(verbs.faultVerbs().counts().qps, 0);
}

TEST_F(SimFaultVerbsTest, AQpWorksUntilItsMoveToTheErrorStateReturns) {
  process->sleepFor(1s);
  target.modifyTo(IBV_QPS_ERR);
  expectWritesToLandForOneSecond();
}

TEST_F(SimFaultVerbsTest, AnMrWorksUntilItsDeregistrationReturns) {
  process->sleepFor(1s);
  target.deregister();
  expectWritesToLandForOneSecond();
}

TEST_F(SimFaultVerbsTest, UnregisteringFinishesOnlyAnEarlierDeregistrationOfThatMemory) {
  verbs.finishCallsWithin(lasting);
  process->sleepFor(1s);
  target.deregister();
  verbs.finishCallsWithin(std::vector<std::byte>(4096));
  EXPECT_TRUE(writeLands());
  verbs.finishCallsWithin(lasting);
  EXPECT_FALSE(writeLands());
}

TEST_F(SimFaultVerbsTest, ASlowCallThatAFaultFailsSaysSoAndNeverTakesEffect) {
  faults->failing = VerbsCall::kDestroyQp;
  process->sleepFor(1s);
  EXPECT_EQ(verbs.destroyQp(target.qp), EBUSY);
  faults->failing.reset();
  simulation.scheduler().runFor(2s);
  EXPECT_TRUE(writeLands());
}

TEST_F(SimFaultVerbsTest, AThreadSeesTheEffectsOfItsOwnCallsInOrder) {
  process->sleepFor(1s);
  target.modifyTo(IBV_QPS_RESET);
  target.modifyTo(IBV_QPS_INIT);
  simulation.scheduler().runFor(2s);
  EXPECT_EQ(target.state(), IBV_QPS_INIT);

  const VerbsCounts before = verbs.faultVerbs().counts();
  process->sleepFor(1s);
  {
    const QpFixture short_lived(verbs, "soft0", {});
  }
  EXPECT_EQ(verbs.faultVerbs().counts(), before);
}

}  // namespace
}  // namespace moonquake::harness
