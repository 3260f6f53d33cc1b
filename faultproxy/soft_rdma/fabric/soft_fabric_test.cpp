// The faults in virtual time, and then the fabric between real processes. That it carries every
// verb faithfully is in faultproxy/soft_rdma/conformance.
#include <gtest/gtest.h>
#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_fabric.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <system_error>
#include <thread>

#include "faultproxy/soft_rdma/conformance/conformance_case.h"
#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/fabric/link_fault_injector.h"
#include "faultproxy/soft_rdma/fabric/packet_socket.h"

namespace moonquake::soft::testing {
namespace {

const SoftGid kA = softGid(0, 0);
const SoftGid kB = softGid(1, 0);
const SoftGid kC = softGid(2, 0);

/// 1,000 bytes on the wire for each packet.
SoftPacket train(std::uint32_t psn, std::uint32_t count = 1, SoftGid from = kA, SoftGid to = kB) {
  constexpr std::uint32_t kMtu = 918;
  return {.source = from,
          .destination = to,
          .kind = SoftPacket::Kind::kWrite,
          .psn = psn,
          .count = count,
          .mtu = kMtu,
          .payload = SoftPayload(count * kMtu)};
}

class LinkFaults : public ::testing::Test {
 protected:
  using Psns = std::vector<std::uint32_t>;

  /// The packets delivered by then, since the last call.
  Psns at(Duration time) {
    next = arrivals.release(TimePoint(time));
    return std::exchange(delivered, {});
  }

  Psns delivered;
  TimePoint next;
  Arrivals arrivals{[this](const SoftPacket& packet) {
    for (std::uint32_t i = 0; i < packet.count; ++i) delivered.push_back(packet.psn + i);
  }};
};

TEST_F(LinkFaults, PartitionLosesJustWhatItSelects) {
  const std::vector<std::pair<LinkFault, Psns>> cases = {
      {{}, {4}},
      {{.nics = {kC}}, {0, 1, 4}},
      {{.nics = {kA}, .peers = {kB}}, {2, 3, 4}},
      {{.nics = {kA}, .one_way = true}, {1, 3, 4}},
      {{.nics = {kC, kB}, .peers = {kA}, .one_way = true}, {0, 2, 3, 4}},
  };
  for (const auto& [fault, spared] : cases) {
    const auto id = arrivals.add(fault);
    std::uint32_t psn = 0;
    for (const auto& [from, to] : {std::pair(kA, kB), {kB, kA}, {kA, kC}, {kC, kB}, {kA, kA}}) {
      arrivals.arrive(train(psn++, 1, from, to), {});
    }
    arrivals.remove(id);
    Psns got = at(0s);
    std::ranges::sort(got);
    EXPECT_EQ(got, spared) << id;
    EXPECT_EQ(arrivals.hits(id), 5 - spared.size()) << id;
  }
}

TEST_F(LinkFaults, HoldKeepsOrderAndOnlyAPartitionThatOutlastsItLosesWhatItKept) {
  const auto hold = arrivals.add({.effect = LinkFault::kHold});
  arrivals.arrive(train(0, 2), {});
  const auto brief = arrivals.add({});
  arrivals.arrive(train(2), {});
  EXPECT_EQ(at(1s), Psns{});
  EXPECT_EQ(next, kNever);
  arrivals.remove(brief);
  arrivals.remove(hold);
  arrivals.arrive(train(3), TimePoint(1s));
  EXPECT_EQ(at(1s), (Psns{0, 1, 3}));
  EXPECT_EQ(arrivals.hits(hold), 2U);

  const auto again = arrivals.add({.effect = LinkFault::kHold});
  arrivals.arrive(train(4), TimePoint(1s));
  const auto lasting = arrivals.add({});
  arrivals.remove(again);
  EXPECT_EQ(at(2s), Psns{});
  arrivals.remove(lasting);
  EXPECT_EQ(at(3s), Psns{});
  EXPECT_EQ(arrivals.hits(lasting), 1U);
}

TEST_F(LinkFaults, DelaysAddUpAndJitterKeepsOrder) {
  arrivals.add({.effect = LinkFault::kDelay, .delay = 10ms});
  arrivals.add({.effect = LinkFault::kDelay, .delay = 5ms, .jitter = 4ms});
  Psns all;
  for (std::uint32_t psn = 0; psn < 50; ++psn) arrivals.arrive(train(all.emplace_back(psn)), {});
  EXPECT_EQ(at(15ms - 1ns), Psns{});
  Psns got = at(17ms);
  EXPECT_LT(got.size(), all.size());
  EXPECT_LE(next, TimePoint(19ms));
  for (const std::uint32_t psn : at(19ms)) got.push_back(psn);
  EXPECT_EQ(got, all);
}

TEST_F(LinkFaults, LossTakesSinglePacketsOutOfTrains) {
  const auto limited = arrivals.add({.effect = LinkFault::kLoss, .limit = 2});
  arrivals.arrive(train(0, 4), {});
  EXPECT_EQ(at(0s), (Psns{2, 3}));
  EXPECT_EQ(arrivals.hits(limited), 2U);

  const auto id = arrivals.add({.effect = LinkFault::kLoss, .chance = 0.25});
  for (std::uint32_t psn = 0; psn < 2000; psn += 20) arrivals.arrive(train(psn, 20), {});
  const Psns got = at(0s);
  EXPECT_NEAR(arrivals.hits(id), 500, 80);
  EXPECT_EQ(got.size(), 2000 - arrivals.hits(id));
  EXPECT_EQ(std::ranges::adjacent_find(got, std::greater_equal()), got.end());
}

TEST_F(LinkFaults, TightestThrottlePacesPacketsAndAHoldEarnsNoCredit) {
  arrivals.add({.effect = LinkFault::kThrottle, .bytes_per_second = 1'000'000'000});
  const auto id = arrivals.add({.effect = LinkFault::kThrottle, .bytes_per_second = 100'000});
  arrivals.arrive(train(0, 6), {});
  EXPECT_EQ(at(25ms), (Psns{0, 1}));
  EXPECT_EQ(next, TimePoint(30ms));
  const auto hold = arrivals.add({.effect = LinkFault::kHold});
  EXPECT_EQ(at(30ms), Psns{});
  arrivals.remove(hold);
  EXPECT_EQ(at(1s), Psns{});
  EXPECT_EQ(at(1010ms), Psns{2});
  arrivals.remove(id);
  EXPECT_EQ(at(1011ms), (Psns{3, 4, 5}));
  EXPECT_THROW(arrivals.add({.effect = LinkFault::kThrottle}), std::invalid_argument);
}

TEST_F(LinkFaults, KeepOnlySoMuch) {
  const auto hold = arrivals.add({.effect = LinkFault::kHold});
  for (std::uint32_t i = 0; i < 600; ++i) arrivals.arrive(train(i * 70, 70), {});
  arrivals.remove(hold);
  EXPECT_EQ(arrivals.overflows(), 80U);
  EXPECT_EQ(at(0s).size(), 520U * 70);
}

void sleepFor(Duration time) { std::this_thread::sleep_for(time); }

/// Half of a connection. Both halves have the same seed, and so the same QP number and key.
struct Half {
  Half(const std::string& name, SoftGid own, SoftGid other, const Settings& settings)
      : fabric(SoftFabric::join(Env::system(), name, {.gids = {own}})),
        end(*fabric->device(), "soft0", settings) {
    end.peer = &end;
    std::ranges::copy(other, end.address.gid.raw);
    end.climbTo(IBV_QPS_RTS);
  }

  std::string run(ibv_wr_opcode opcode, std::uint64_t remote, std::uint32_t length) {
    Work work = end.work(opcode, length);
    work.wr.wr.rdma.remote_addr = remote;
    end.post({work});
    ibv_wc wc{};
    while (end.verbs.pollCq(end.send_cq, 1, &wc) == 0) sleepFor(200us);
    return nameOf(wc.status);
  }

  void restart(std::uint8_t timeout) {
    end.settings.timeout = timeout;
    end.restartIn(IBV_QPS_RTS);
  }

  std::shared_ptr<SoftFabric> fabric;
  End end;
};

constexpr std::uint8_t kPatient = 21;  // 8.6 s a try.
constexpr Settings kSettings{.buffer_bytes = 4 << 20, .psn = 0, .timeout = kPatient, .retries = 7};

/// A process that answers at kB. Make it before any thread, and start it when it is wanted.
class Target {
 public:
  explicit Target(const std::string& name) {
    std::array<int, 2> ends{};
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 ? 0 : errno, "socketpair");
    line_ = OwnedFd(ends[0]);
    const OwnedFd far(ends[1]);
    pid_ = fork();
    must(pid_ < 0 ? errno : 0, "fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(far.get(), &memory, 1) != 1) _exit(1);
    const Half half(name, kB, kA, kSettings);
    memory = half.end.addressOf(0);
    if (write(far.get(), &memory, sizeof memory) < 0) _exit(1);
    while (true) pause();
  }
  ~Target() { signal(SIGKILL); }

  void start() {
    ASSERT_EQ(write(line_.get(), "", 1), 1);
    ASSERT_EQ(read(line_.get(), &memory, sizeof memory), ssize_t{sizeof memory});
  }

  void signal(int number) {
    if (pid_ == 0) return;
    kill(pid_, number);
    waitpid(pid_, nullptr, WUNTRACED | WCONTINUED);
    if (number == SIGKILL) pid_ = 0;
  }

  std::uint64_t memory = 0;

 private:
  OwnedFd line_;
  pid_t pid_ = 0;
};

class Fabric : public ::testing::Test {
 protected:
  static void expectRoundTrip(Half& half, std::uint64_t remote) {
    half.end.fill();
    const std::vector<std::uint8_t> sent = half.end.buffer;
    EXPECT_EQ(half.run(kWrite, remote, 1 << 20), "OK");
    std::fill_n(half.end.buffer.begin(), 1 << 20, 0);
    EXPECT_EQ(half.run(kRead, remote, 1 << 20), "OK");
    EXPECT_TRUE(half.end.buffer == sent);
  }

  const std::string name = "test-" + std::to_string(getpid());
};

TEST_F(Fabric, ReachesTheSuccessorOfAKilledPeer) {
  Target first(name);
  Target second(name);
  Target third(name);
  Half half(name, kA, kB, kSettings);
  first.start();
  expectRoundTrip(half, first.memory);

  first.signal(SIGKILL);
  half.restart(8);
  EXPECT_EQ(half.run(kWrite, first.memory, 64), "RETRY_EXC_ERR");
  second.start();
  half.restart(kPatient);
  expectRoundTrip(half, second.memory);

  // With no timeout there is no retry, so not one packet may go to the old connection.
  second.signal(SIGKILL);
  third.start();
  half.restart(0);
  expectRoundTrip(half, third.memory);
}

TEST_F(Fabric, StoppedPeerBlocksNobodyAndCostsOnlySoMuch) {
  Target target(name);
  Half half(name, kA, kB, kSettings);
  target.start();
  target.signal(SIGSTOP);
  half.end.fill();
  for (int round = 0; round < 100 && half.fabric->overflows() == 0; ++round) {
    half.restart(11);
    ASSERT_EQ(half.run(kWrite, target.memory, 4 << 20), "RETRY_EXC_ERR");
  }
  EXPECT_GT(half.fabric->overflows(), 0U);

  const auto other = SoftFabric::join(Env::system(), name, {.gids = {kC}});
  Rig rig({*half.fabric->device(), "soft0", *other->device(), "soft0", sleepFor});
  EXPECT_EQ(rig.run(rig.writes(1), 20s), "sent[1:OK] moved=64 RTS/RTS");

  target.signal(SIGCONT);
  half.restart(18);
  EXPECT_EQ(half.run(kWrite, target.memory, 4 << 20), "OK");
}

TEST_F(Fabric, DeadSendersTrainsComeBeforeItsSuccessorsAndNonsenseEndsOnlyItsConnection) {
  constexpr std::uint32_t kEach = 40;
  Target target(name);
  Settings settings = kSettings;
  settings.psn = 2 * kEach;
  Half half(name, kA, kB, settings);
  target.start();
  target.signal(SIGSTOP);

  const OwnedFd nonsense = connectTo(name, kB);
  SoftPacket lying = train(0, 2);
  lying.count = 9;
  ASSERT_TRUE(sendTrain(nonsense, lying));
  OwnedFd sender;
  for (std::uint32_t psn = 0; psn < 2 * kEach; ++psn) {
    if (psn % kEach == 0) sender = connectTo(name, kB);
    ASSERT_TRUE(sendTrain(sender, {.source = kA,
                                   .destination = kB,
                                   .destination_qp = half.end.qp->qp_num,
                                   .kind = SoftPacket::Kind::kWrite,
                                   .psn = psn,
                                   .mtu = 1024}));
  }
  sender = OwnedFd();
  target.signal(SIGCONT);
  // The target takes this only if it has taken every number before it.
  half.restart(17);
  EXPECT_EQ(half.run(kWrite, target.memory, 64), "OK");
  SoftPacket none;
  EXPECT_EQ(TrainReader().read(nonsense, none), TrainReader::kEnd);
}

TEST_F(Fabric, HeldWriteLandsAfterItsSenderHasGone) {
  Half target(name, kB, kA, kSettings);
  target.end.receive(100);
  const auto hold = target.fabric->add({.effect = LinkFault::kHold});
  {
    Half sender(name, kA, kB, kSettings);
    sender.end.fill();
    sender.end.post({sender.end.work(kSend, 64)});
    while (target.fabric->hits(hold) == 0) sleepFor(200us);
  }
  ibv_wc wc{};
  EXPECT_EQ(target.end.verbs.pollCq(target.end.recv_cq, 1, &wc), 0);
  target.fabric->remove(hold);
  while (target.end.verbs.pollCq(target.end.recv_cq, 1, &wc) == 0) sleepFor(200us);
  EXPECT_EQ(target.end.buffer[63], 64);
}

TEST_F(Fabric, AFaultThatJudgesWhatIsSentKeepsItInTheSender) {
  Half target(name, kB, kA, kSettings);
  Half sender(name, kA, kB, kSettings);
  target.end.receive(100);
  const auto hold = sender.fabric->add(
      {.effect = LinkFault::kHold, .nics = {kA}, .one_way = true, .also_sent = true});
  sender.end.fill();
  sender.end.post({sender.end.work(kSend, 64)});
  while (sender.fabric->hits(hold) == 0) sleepFor(200us);
  EXPECT_FALSE(sender.fabric->drain(20ms));
  ibv_wc wc{};
  EXPECT_EQ(target.end.verbs.pollCq(target.end.recv_cq, 1, &wc), 0);

  sender.fabric->remove(hold);
  EXPECT_TRUE(sender.fabric->drain(60s));
  while (target.end.verbs.pollCq(target.end.recv_cq, 1, &wc) == 0) sleepFor(200us);
  EXPECT_EQ(target.end.buffer[63], 64);
  EXPECT_EQ(sender.fabric->hits(hold), 1U);
}

TEST_F(Fabric, BytesStayWholeWhileAnotherThreadChangesFaults) {
  Half target(name, kB, kA, kSettings);
  Half half(name, kA, kB, kSettings);
  half.restart(17);
  std::atomic<std::uint64_t> hits = 0;
  const std::jthread meddler([&](const std::stop_token& stop) {
    for (unsigned i = 0; !stop.stop_requested(); ++i) {
      SoftFabric& fabric = i % 3 == 0 ? *half.fabric : *target.fabric;
      // All but a partition, which would cost a timeout each time.
      const auto id = fabric.add({.effect = static_cast<LinkFault::Effect>(1 + i % 4),
                                  .jitter = 1ms,
                                  .chance = 0.002,
                                  .bytes_per_second = 50'000'000,
                                  .seed = i});
      sleepFor(500us);
      fabric.remove(id);
      hits += fabric.hits(id);
    }
  });
  while (hits < 200 && !HasFailure()) expectRoundTrip(half, target.end.addressOf(0));
}

TEST_F(Fabric, FollowsANicToAnotherNetwork) {
  const auto a = SoftFabric::join(Env::system(), name, {.gids = {kA}});
  const auto b = SoftFabric::join(Env::system(), name, {.gids = {kB}});
  const auto id = b->add({.effect = LinkFault::kDelay, .nics = {kB}});
  SoftGid moved = kB;
  ++moved[12];
  b->device()->changeGid(0, moved);
  Rig rig({*a->device(), "soft0", *b->device(), "soft0", sleepFor}, kSettings);
  EXPECT_EQ(rig.run(rig.writes(1), 20s), "sent[1:OK] moved=64 RTS/RTS");
  EXPECT_EQ(b->hits(id), 1U);
}

TEST_F(Fabric, AGidHasOneOwnerInEachFabric) {
  const auto join = [](const std::string& which) {
    return SoftFabric::join(Env::system(), which, {.gids = {kA, kB}});
  };
  auto owner = join(name);
  EXPECT_NE(join(name + "-other"), nullptr);
  try {
    join(name);
    ADD_FAILURE() << "joined twice";
  } catch (const std::system_error& error) {
    EXPECT_EQ(error.code(), std::errc::address_in_use);
  }
  const auto device = owner->device();
  owner = nullptr;
  EXPECT_NE(join(name), nullptr);
  Rig rig({*device, "soft0", *device, "soft1", sleepFor}, {.timeout = 8});
  EXPECT_EQ(rig.run(rig.writes(1), 20s), "sent[1:RETRY_EXC_ERR] moved=0 ERR/RTS");
  EXPECT_THROW(join(std::string(41, 'x')), std::invalid_argument);
}

TEST_F(Fabric, RefusesAnotherUser) {
  const OwnedFd listener = listenAs(name, kA);
  const OwnedFd first = connectTo(name, kA);
  const OwnedFd second = connectTo(name, kA);
  EXPECT_TRUE(acceptFrom(listener));
  if (geteuid() != 0 || seteuid(65534) != 0) GTEST_SKIP() << "only root can be two users";
  const bool accepted = static_cast<bool>(acceptFrom(listener));
  const int reason = errno;
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_FALSE(accepted);
  EXPECT_EQ(reason, EACCES);
}

}  // namespace
}  // namespace moonquake::soft::testing
