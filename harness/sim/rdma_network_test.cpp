// The timing of lanes, and software devices on the wire that is made of them.
#include <gtest/gtest.h>

#include <algorithm>
#include <cerrno>
#include <deque>

#include "harness/sim/link_direction.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {
namespace {

using namespace std::chrono_literals;

// A byte takes a nanosecond, and there is no latency and so no jitter.
class LaneTest : public testing::Test {
 protected:
  using Times = std::vector<Duration>;
  static constexpr Duration kLost{-1};

  Lane& lane(HostId from, HostId to, Times& arrivals) {
    return lanes.emplace_back(
        room, ports.at(from), ports.at(to), Traffic::kRdma, Random(1),
        [this, &arrivals](const Rules::Fate& fate) {
          gaps.insert(gaps.end(), fate.gaps.begin(), fate.gaps.end());
          arrivals.push_back(fate.lost ? kLost : room.now().time_since_epoch());
        });
  }

  void runTo(Duration time) { room.scheduler().runUntil(TimePoint(time)); }

  Room room{{.bits_per_second = 8'000'000'000, .latency = 0s}};
  std::array<Port, 3> ports{{{{0, 0}}, {{1, 0}}, {{2, 0}}}};
  std::deque<Lane> lanes;
  Times first;
  Times second;
  std::vector<std::uint32_t> gaps;
};

TEST_F(LaneTest, SenderSharesItsPort) {
  EXPECT_EQ(lane(0, 1, first).send(1000, 1), TimePoint(1us));
  EXPECT_EQ(lane(0, 2, second).send(1000, 1), TimePoint(2us));
  runTo(1s);
  EXPECT_EQ(first, Times{1us});
  EXPECT_EQ(second, Times{2us});
}

TEST_F(LaneTest, ReceiverSharesItsPortAndSendsMeanwhile) {
  lane(1, 0, first).send(1000, 1);
  lane(2, 0, first).send(1000, 1);
  lane(0, 1, second).send(1000, 1);
  runTo(1s);
  EXPECT_EQ(first, (Times{1us, 2us}));
  EXPECT_EQ(second, Times{1us});
}

TEST_F(LaneTest, OneSendersBacklogHoldsUpNoOther) {
  lane(0, 2, first).send(1'000'000, 1);
  lane(0, 1, first).send(1000, 1);
  lane(2, 1, second).send(1000, 1);
  runTo(1s);
  EXPECT_EQ(second, Times{1us});
}

TEST_F(LaneTest, DelaysAddUpOverlapAndKeepOrder) {
  const RuleId id = room.rules().add({.effect = Effect::kDelay, .delay = 10us});
  room.rules().add({.effect = Effect::kDelay, .delay = 20us});
  Lane& link = lane(0, 1, first);
  for (int i = 0; i < 3; ++i) link.send(1000, 1);
  runTo(2us);
  room.rules().remove(id);
  runTo(1s);
  EXPECT_EQ(first, (Times{31us, 32us, 32us}));
  EXPECT_EQ(room.rules().hits(id), 2U);
}

TEST_F(LaneTest, JitterComesFromTheRulesOwnStream) {
  room.rules().add({.effect = Effect::kDelay, .delay = 1ms, .jitter = 1ms, .random = Random(9)});
  lane(0, 1, first).send(0, 1);
  runTo(1s);
  EXPECT_EQ(first, Times{Random(9).between(1ms, 2ms)});
}

TEST_F(LaneTest, PartitionLosesWhatArrivesButNotWhatAHoldKeepsThroughIt) {
  Lane& link = lane(0, 1, first);
  const RuleId hold = room.rules().add({.effect = Effect::kHold});
  link.send(1000, 1);
  runTo(1ms);
  const RuleId cut = room.rules().add({});
  link.send(1000, 1);
  runTo(2ms);
  room.rules().remove(room.rules().add({.effect = Effect::kDelay}));
  runTo(3ms);
  room.rules().remove(cut);
  runTo(4ms);
  room.rules().remove(hold);
  link.send(1000, 1);
  runTo(1s);
  EXPECT_EQ(first, (Times{4ms, kLost, 4001us}));
  EXPECT_EQ(room.rules().hits(hold), 2U);
}

TEST_F(LaneTest, PartitionCatchesWhatADelayIsKeeping) {
  room.rules().add({.effect = Effect::kDelay, .delay = 1ms});
  lane(0, 1, first).send(1000, 1);
  runTo(500us);
  const RuleId cut = room.rules().add({});
  runTo(1s);
  EXPECT_EQ(first, Times{kLost});
  EXPECT_EQ(room.rules().hits(cut), 1U);
}

TEST_F(LaneTest, LossTakesItsShareOfATrainUpToItsLimit) {
  const RuleId id = room.rules().add(
      {.effect = Effect::kLoss, .chance = 0.25, .most_lost = 300, .random = Random(3)});
  Lane& link = lane(0, 1, first);
  link.send(1000, 1000);
  runTo(1ms);
  EXPECT_NEAR(static_cast<double>(gaps.size()), 250, 45);
  EXPECT_TRUE(std::ranges::is_sorted(gaps));
  link.send(1000, 1000);
  runTo(2ms);
  EXPECT_EQ(gaps.size(), 300U);
  EXPECT_EQ(room.rules().hits(id), 300U);
}

TEST_F(LaneTest, LanesShareAThrottleUntilItGoes) {
  const RuleId id =
      room.rules().add({.effect = Effect::kThrottle, .nodes = {0}, .bits_per_second = 8'000'000});
  Lane& link = lane(1, 0, first);
  link.send(1000, 1);
  lane(2, 0, second).send(1000, 1);
  link.send(1000, 1);
  runTo(2500us);
  room.rules().remove(id);
  runTo(1s);
  // Each passage is rounded up to the next nanosecond.
  EXPECT_EQ(first, (Times{1001us + 1ns, 2500us}));
  EXPECT_EQ(second, Times{2001us + 2ns});
}

// One QP of one process, with a buffer that anyone may write.
class Endpoint {
 public:
  Endpoint(Host& host, int nic, std::size_t size = 4096)
      : process(host.startProcess()), memory(size), verbs_(process->makeVerbs()) {
    context_ = verbs_->openDevice(verbs_->deviceNames().at(nic));
    pd_ = verbs_->allocPd(context_);
    cq_ = verbs_->createCq(context_, 16);
    mr_ = verbs_->regMr(pd_, memory.data(), size, kAccess);
    ibv_qp_init_attr init{
        .send_cq = cq_, .recv_cq = cq_, .cap = {8, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    qp_ = verbs_->createQp(pd_, &init);
    while (verbs_->queryGid(context_, 1, gid_index_, &gid_) != 0 ||
           gid_.gid_type != IBV_GID_TYPE_ROCE_V2 || gid_.gid.raw[12] != 10) {
      if (++gid_index_ == 64) std::abort();
    }
  }

  ~Endpoint() {
    verbs_->destroyQp(qp_);
    verbs_->deregMr(mr_);
    verbs_->destroyCq(cq_);
    verbs_->deallocPd(pd_);
    verbs_->closeDevice(context_);
  }

  // With no timeout, so each packet is sent once.
  void connect(const Endpoint& peer) {
    peer_ = &peer;
    ibv_qp_attr attr{.path_mtu = IBV_MTU_4096, .dest_qp_num = peer.qp_->qp_num};
    attr.qp_access_flags = kAccess;
    attr.port_num = 1;
    attr.ah_attr = {.grh = {.dgid = peer.gid_.gid, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    attr.ah_attr.grh.sgid_index = gid_index_;
    const auto move = [&](ibv_qp_state state, int mask) {
      attr.qp_state = state;
      EXPECT_EQ(verbs_->modifyQp(qp_, &attr, IBV_QP_STATE | mask), 0);
    };
    move(IBV_QPS_RESET, 0);
    move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC);
  }

  void write(char letter) {
    std::fill(memory.begin(), memory.end(), letter);
    ibv_sge part{reinterpret_cast<std::uintptr_t>(memory.data()),
                 static_cast<std::uint32_t>(memory.size()), mr_->lkey};
    ibv_send_wr work{.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
    work.send_flags = IBV_SEND_SIGNALED;
    work.wr.rdma = {reinterpret_cast<std::uintptr_t>(peer_->memory.data()), peer_->mr_->rkey};
    ibv_send_wr* refused = nullptr;
    EXPECT_EQ(verbs_->postSend(qp_, &work, &refused), 0);
  }

  bool completed() {
    ibv_wc completion{};
    return verbs_->pollCq(cq_, 1, &completion) == 1 && completion.status == IBV_WC_SUCCESS;
  }

  std::unique_ptr<Watch> watch(Executor& executor) {
    return verbs_->watchCq(cq_, executor, [] {});
  }

  std::shared_ptr<Process> process;
  std::vector<char> memory;

 private:
  static constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

  std::shared_ptr<Verbs> verbs_;
  ibv_context* context_;
  ibv_pd* pd_;
  ibv_cq* cq_;
  ibv_mr* mr_;
  ibv_qp* qp_;
  int gid_index_ = 0;
  ibv_gid_entry gid_{};
  const Endpoint* peer_ = nullptr;
};

struct Rail {
  Rail(Host& from, int from_nic, Host& to, int to_nic, std::size_t size = 4096)
      : sender(from, from_nic, size), receiver(to, to_nic, size) {
    sender.connect(receiver);
    receiver.connect(sender);
  }

  Endpoint sender;
  Endpoint receiver;
};

class WireTest : public testing::Test {
 protected:
  void pass() { room.scheduler().runFor(1s); }

  Room room;
  Host& a = room.addHost("a", {.nics = 2});
  Host& b = room.addHost("b", {.nics = 2});
};

TEST_F(WireTest, WriteRunsAtLineRateIntoAFrozenProcess) {
  Rail rail(a, 0, b, 1, 12'500'000);
  rail.receiver.process->freeze();
  rail.sender.write('x');
  while (!rail.sender.completed()) ASSERT_TRUE(room.scheduler().step());
  EXPECT_TRUE(rail.receiver.memory == rail.sender.memory);
  EXPECT_GT(room.now(), TimePoint(1010us));
  EXPECT_LT(room.now(), TimePoint(1060us));
}

TEST_F(WireTest, RuleOnANicCutsItsRailsAlone) {
  const RuleId id = room.rules().add({.nodes = {b.id()}, .nic = 1});
  for (int from = 0; from < 2; ++from) {
    for (int to = 0; to < 2; ++to) {
      Rail rail(a, from, b, to);
      rail.sender.write('x');
      pass();
      EXPECT_EQ(rail.sender.completed(), to == 0) << from << " to " << to;
    }
  }
  EXPECT_EQ(room.rules().hits(id), 2U);
}

TEST_F(WireTest, OneWayPartitionLetsAWriteLandAndLosesItsAcknowledgement) {
  Rail rail(a, 0, b, 0);
  room.rules().add({.nodes = {b.id()}, .one_way = true});
  rail.sender.write('x');
  pass();
  EXPECT_EQ(rail.receiver.memory.back(), 'x');
  EXPECT_FALSE(rail.sender.completed());
}

TEST_F(WireTest, HeldWriteLandsAfterItsSendersDeath) {
  Rail rail(a, 0, b, 0);
  const RuleId id = room.rules().add({.effect = Effect::kHold});
  rail.sender.write('x');
  pass();
  rail.sender.process->kill();
  pass();
  EXPECT_EQ(rail.receiver.memory.back(), 0);
  room.rules().remove(id);
  pass();
  EXPECT_EQ(rail.receiver.memory.back(), 'x');
}

TEST_F(WireTest, KilledProcessNeitherSendsNorReceives) {
  Rail rail(a, 0, b, 0);
  rail.sender.process->kill();
  rail.receiver.write('r');
  pass();
  EXPECT_EQ(rail.sender.memory.back(), 0);
  rail.sender.connect(rail.receiver);
  rail.sender.write('s');
  pass();
  EXPECT_EQ(rail.receiver.memory.back(), 'r');
}

TEST_F(WireTest, CountsWatchesAndListsNoDeviceWithoutANic) {
  Endpoint endpoint(a, 0);
  const auto executor = endpoint.process->makeExecutor("watcher");
  auto watch = endpoint.watch(*executor);
  EXPECT_EQ(endpoint.process->census().watches, 1U);
  watch.reset();
  EXPECT_EQ(endpoint.process->census().watches, 0U);

  const auto verbs = room.addHost("plain").startProcess()->makeVerbs();
  EXPECT_TRUE(verbs->deviceNames().empty());
  EXPECT_EQ(verbs->openDevice("soft0"), nullptr);
  EXPECT_EQ(errno, ENODEV);
}

}  // namespace
}  // namespace moonquake::sim
