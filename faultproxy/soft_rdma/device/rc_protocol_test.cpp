// What the device does when the wire is slow, late or lossy.
#include "faultproxy/soft_rdma/device/rc_protocol.h"

#include <gtest/gtest.h>

#include "faultproxy/soft_rdma/device/two_host_fixture.h"

namespace moonquake::soft::testing {
namespace {

using Kind = SoftPacket::Kind;

const Settings kImpatient{.timeout = 8};  // About a millisecond for each of four tries.

/// How long the first send completion takes, to a microsecond. It is consumed.
Duration timeToComplete(Bench& bench, Rig& rig, const std::string& expected) {
  const TimePoint start = bench.env->now();
  std::string completions;
  while (completions.empty() && bench.env->now() - start < 1s) {
    rig.wait(1us);
    completions = rig.drain(rig.a, rig.a.send_cq);
  }
  EXPECT_EQ(completions, expected);
  return bench.env->now() - start;
}

TEST(Protocol, SequenceNumbersWrap) {
  EXPECT_EQ(fromWire(2, 0xfffffe), 0x1000002);
  EXPECT_EQ(fromWire(0xfffffe, 0x1000002), 0xfffffe);
  EXPECT_EQ(fromWire(0xffffff, 0), -1);
}

TEST(Protocol, RnrDelaysAreThoseOfTheVerbsTable) {
  const std::pair<std::uint8_t, Duration> table[] = {
      {1, 10us},  {2, 20us},   {3, 30us},     {4, 40us},      {5, 60us},
      {7, 120us}, {12, 640us}, {24, 40960us}, {31, 491520us}, {0, 655360us}};
  for (const auto& [code, delay] : table) EXPECT_EQ(rnrDelay(code), delay) << int{code};
}

TEST(Protocol, MemoryIsReadWhenThePacketLeavesNotWhenTheWorkIsPosted) {
  Bench bench;
  Rig rig(bench.devices(), {.buffer_bytes = 1 << 20});
  rig.a.post({rig.work(kWrite, 1 << 20)});
  rig.a.buffer[0] = 0xfd;
  rig.wait(20us);
  rig.a.buffer[1] = rig.a.buffer[900'000] = 0xfe;
  EXPECT_EQ(rig.outcome(), "sent[1:OK] moved=1048576 RTS/RTS");
  EXPECT_EQ(rig.b.buffer[0], 0xfd);
  EXPECT_EQ(rig.b.buffer[1], 2);
  EXPECT_EQ(rig.b.buffer[900'000], 0xfe);
}

TEST(Protocol, AFlushedWriteLandsInPartAndAfterItsCompletion) {
  Bench bench;
  Rig rig(bench.devices(), {.buffer_bytes = 1 << 20});
  rig.a.post({rig.work(kWrite, 1 << 20)});
  rig.wait(7us);
  rig.a.move(IBV_QPS_ERR);
  EXPECT_EQ(rig.drain(rig.a, rig.a.send_cq), "1:FLUSH");
  EXPECT_EQ(rig.moved(), 0);
  EXPECT_EQ(rig.outcome(0s), "moved=131072 ERR/RTS");
}

TEST(Protocol, AHeldWriteLandsAfterItsQpIsDestroyedUnlessTheResponderStopsIt) {
  const auto reconnect = [](std::uint32_t psn_change, bool new_qp) {
    return [=](End& b) {
      if (new_qp) {
        b.destroyQp();
        b.createQp();
      }
      b.settings.psn += psn_change;
      b.restartIn(IBV_QPS_RTS);
    };
  };
  const std::pair<std::function<void(End&)>, std::string> table[] = {
      {[](End&) {}, "moved=64 gone/RTS"},
      {[](End& b) { b.move(IBV_QPS_ERR); }, "moved=0 gone/ERR"},
      {[](End& b) { b.destroyQp(); }, "moved=0 gone/gone"},
      {reconnect(0, false), "moved=64 gone/RTS"},
      {reconnect(0, true), "moved=64 gone/RTS"},
      {reconnect(1000, true), "moved=0 gone/RTS"},
      {reconnect(-1000, true), "moved=0 gone/RTS"},
  };
  for (const auto& [act, outcome] : table) {
    Bench bench;
    Rig rig(bench.devices(), kImpatient);
    bench.holdRequests();
    ASSERT_EQ(rig.run(rig.writes(1)), "sent[1:RETRY_EXC_ERR] moved=0 ERR/RTS");
    EXPECT_EQ(bench.held.size(), 4);
    rig.a.destroyQp();
    act(rig.b);
    bench.release();
    EXPECT_EQ(rig.outcome(0s), outcome);
  }
}

TEST(Protocol, AWriteWhoseAcknowledgementsAreLostFailsButLandsOnce) {
  Bench bench;
  Rig rig(bench.devices(), kImpatient);
  bench.filter = [](SoftPacket& packet) { return packet.kind != Kind::kAck; };
  rig.a.post(rig.writes(1));
  rig.wait(100us);
  EXPECT_EQ(rig.moved(), 64);
  rig.b.buffer[0] = 0;
  EXPECT_EQ(rig.outcome(), "sent[1:RETRY_EXC_ERR] moved=63 ERR/RTS");
}

TEST(Protocol, ALateReadResponseSparesTheBufferOfAFailedQp) {
  Bench bench;
  Rig rig(bench.devices());
  rig.a.post({rig.work(kRead, 64)});
  rig.wait(7us);
  rig.a.move(IBV_QPS_ERR);
  EXPECT_EQ(rig.outcome(), "sent[1:FLUSH] moved=0 ERR/RTS");
}

TEST(Protocol, AReadStopsWhenItsRegionIsDeregistered) {
  Bench bench;
  Rig rig(bench.devices(), {.buffer_bytes = 1 << 20});
  rig.a.post({rig.work(kRead, 1 << 20)});
  rig.wait(7us);
  rig.b.deregister();
  EXPECT_EQ(rig.outcome(), "sent[1:REM_ACCESS_ERR] moved=65536 ERR/ERR b[QP_ACCESS_ERR]");
}

TEST(Protocol, PacketsFromAnotherAddressAreIgnored) {
  Bench bench;
  Rig rig(bench.devices(), kImpatient);
  bench.filter = [](SoftPacket& packet) {
    packet.source = softGid(0, 1);
    return true;
  };
  EXPECT_EQ(rig.run(rig.writes(1)), "sent[1:RETRY_EXC_ERR] moved=0 ERR/RTS");
}

TEST(Protocol, TimersTakeTheirNominalTime) {
  Bench bench;
  Rig silent(bench.devices(), kImpatient);
  silent.b.destroyQp();
  silent.a.post(silent.writes(1));
  EXPECT_EQ(timeToComplete(bench, silent, "1:RETRY_EXC_ERR") / 10us, 4 * 1048576ns / 10us);

  Rig unready(bench.devices(), {.rnr_retries = 3, .rnr_timer = 14});
  unready.a.post({unready.work(kSend, 64)});
  EXPECT_EQ(timeToComplete(bench, unready, "1:RNR_RETRY_EXC_ERR") / 100us, 3 * 1280us / 100us);
}

TEST(Protocol, OneLostPacketIsResentWithoutWaitingForTheTimer) {
  for (const ibv_wr_opcode opcode : {kWrite, kRead}) {
    Bench bench;
    Rig rig(bench.devices());
    std::vector<std::uint32_t> offsets;
    bench.filter = [&](SoftPacket& packet) {
      if (packet.payload.size() == 0) return true;
      offsets.push_back(packet.offset);
      if (offsets.size() == 1) bench.deliverAfter(10us, packet.split(3).split(1));
      return true;
    };
    rig.a.post({rig.work(opcode, 8000)});
    EXPECT_LT(timeToComplete(bench, rig, "1:OK"), 100us);
    EXPECT_EQ(offsets, (std::vector<std::uint32_t>{0, 3072}));
    EXPECT_TRUE(std::equal(&rig.a.buffer[0], &rig.a.buffer[8000], rig.b.buffer.begin()));
  }
}

TEST(Protocol, OnlyAFenceKeepsAWriteBehindAnEarlierRead) {
  for (const bool fenced : {true, false}) {
    Bench bench;
    Rig rig(bench.devices(), {.buffer_bytes = 1 << 20});
    const std::size_t last = 500'000;
    Work read = rig.work(kRead, last + 1);
    Work write = rig.work(kWrite, 1, 2, last);
    write.sges[0] = rig.a.piece(last + 1, 1);
    write.wr.send_flags |= fenced ? IBV_SEND_FENCE : 0;
    rig.a.buffer[last + 1] = 0xff;
    EXPECT_TRUE(rig.run({read, write}).starts_with("sent[1:OK 2:OK]"));
    EXPECT_EQ(rig.a.buffer[last] == 0xff, !fenced);
  }
}

TEST(Protocol, MoreReadsThanTheResponderAllowsAreAnInvalidRequest) {
  for (const std::uint8_t requester_limit : {1, 2}) {
    Bench bench;
    Rig rig(bench.devices(), {.buffer_bytes = 1 << 20, .reads = 1});
    rig.a.settings.reads = requester_limit;
    rig.a.restartIn(IBV_QPS_RTS);
    EXPECT_EQ(rig.run({rig.work(kRead, 200'000, 1), rig.work(kRead, 200'000, 2)}),
              requester_limit == 1
                  ? "sent[1:OK 2:OK] moved=200000 RTS/RTS"
                  : "sent[1:OK 2:REM_INV_REQ_ERR] moved=200000 ERR/ERR b[QP_REQ_ERR]");
  }
}

TEST(Protocol, EndsThatDisagreeOnTheMtuFailOnlyForLongMessages) {
  for (const auto& [opcode, failure] :
       {std::pair{kWrite, "sent[2:REM_INV_REQ_ERR]"}, {kRead, "sent[2:BAD_RESP_ERR]"}}) {
    Bench bench;
    Rig rig(bench.devices());
    rig.b.settings.mtu = IBV_MTU_512;
    rig.b.restartIn(IBV_QPS_RTS);
    EXPECT_EQ(rig.run({rig.work(opcode, 512)}), "sent[1:OK] moved=512 RTS/RTS");
    EXPECT_TRUE(rig.run({rig.work(opcode, 1000, 2)}).starts_with(failure));
  }
}

TEST(Protocol, PacketsTooLargeForEitherPortVanish) {
  for (const int narrow : {0, 1}) {
    Bench bench(
        [&](SoftRdmaOptions& options, int host) { options.mtu = host == narrow ? 512 : 4096; });
    Rig rig(bench.devices(), kImpatient);
    EXPECT_EQ(rig.run({rig.work(kWrite, 512, 1), rig.work(kWrite, 513, 2)}),
              "sent[1:OK 2:RETRY_EXC_ERR] moved=512 ERR/RTS");
  }
}

TEST(Pacing, QpsShareAPortInTurnAtItsRateAndCheaply) {
  Bench bench;
  const Settings large{.buffer_bytes = 4 << 20, .mtu = IBV_MTU_4096};
  Rig first(bench.devices(), large);
  Rig second(bench.devices(), large);
  first.a.post({first.work(kWrite, 4 << 20)});
  second.a.post({second.work(kWrite, 4 << 20)});
  // Both together are 8 MiB and 2% of framing, at 12.5 GB/s.
  const Duration elapsed = timeToComplete(bench, first, "1:OK");
  EXPECT_GT(elapsed, 680us);
  EXPECT_LT(elapsed, 700us);
  EXPECT_LT(timeToComplete(bench, second, "1:OK"), 10us);
  EXPECT_LT(bench.env->handlersRun(), 4 * 128);
}

TEST(Pacing, AcknowledgementsOvertakeOtherQpsData) {
  Bench bench;
  std::vector<std::unique_ptr<Rig>> busy;
  for (int i = 0; i < 8; ++i) {
    Rig& rig = *busy.emplace_back(
        std::make_unique<Rig>(bench.devices(), Settings{.buffer_bytes = 256 << 10}));
    rig.b.post({rig.b.work(kWrite, 256 << 10)});
  }
  Rig rig(bench.devices());
  rig.a.post(rig.writes(1));
  EXPECT_LT(timeToComplete(bench, rig, "1:OK"), 2 * Bench::kLatency + 7us);
}

TEST(Pacing, TrainsShortenOnASlowLinkSoThatNoTimerRunsOut) {
  Bench bench;
  bench.picoseconds_per_byte = 400'000;  // 20 Mb/s: 64 KiB take 28 ms.
  Rig rig(bench.devices(), {.timeout = 8, .retries = 0});
  EXPECT_EQ(rig.run({rig.work(kWrite, 1024)}), "sent[1:OK] moved=1024 RTS/RTS");
  EXPECT_EQ(rig.run({rig.work(kWrite, 60'000, 2), rig.work(kWrite, 60'000, 3)}),
            "sent[2:OK 3:OK] moved=60000 RTS/RTS");
}

TEST(Pacing, UnacknowledgedDataIsBounded) {
  Bench bench;
  Rig rig(bench.devices(), {.buffer_bytes = 1 << 20, .timeout = 0});
  std::size_t sent = 0;
  bench.filter = [&](SoftPacket& packet) {
    sent += packet.payload.size();
    return false;
  };
  rig.a.post(std::vector<Work>(40, rig.work(kWrite, 1 << 20)));
  rig.wait(1s);
  EXPECT_EQ(sent, 16 << 20);
}

/// Random work in both directions, over a wire that loses, repeats, reorders and cuts trains.
class Storm {
 public:
  explicit Storm(std::uint64_t seed) : state_(seed) {
    bench_.filter = [this](SoftPacket& packet) { return meddle(packet); };
    for (End* end : {&rig_.a, &rig_.b}) {
      for (std::uint8_t& byte : end->buffer) byte = draw(256);
    }
  }

  /// Checks the outcome, and returns a digest of every packet and its time.
  std::uint64_t run() {
    std::vector<std::uint8_t> expected[] = {rig_.a.buffer, rig_.b.buffer};
    std::string sent[2];
    std::string received[2];
    End* const ends[] = {&rig_.a, &rig_.b};
    for (int slot = 0; slot < kSlots; ++slot) {
      const int from = slot % 2;
      const ibv_wr_opcode opcode = std::array{kWrite, kRead, kSend, kWriteImm}[draw(4)];
      const std::uint32_t length = draw(4) == 0 ? draw(3) : draw(kSlotBytes);
      const std::size_t offset = slot * kSlotBytes;
      const int source = opcode == kRead ? 1 - from : from;
      std::copy_n(&expected[source][offset], length, &expected[1 - source][offset]);
      ends[from]->post({ends[from]->work(opcode, length, slot, offset)});
      append(sent[from], std::to_string(slot) + ":OK");
      if (opcode != kSend && opcode != kWriteImm) continue;
      rig_.wait(draw(30) * 1us);
      must(ends[1 - from]->tryReceive(slot, {ends[1 - from]->piece(offset, kSlotBytes)}),
           "postRecv");
      append(received[1 - from], std::to_string(slot) + ":OK");
    }
    rig_.wait(1s);
    for (const int side : {0, 1}) {
      EXPECT_EQ(rig_.drain(*ends[side], ends[side]->send_cq), sent[side]);
      EXPECT_EQ(rig_.drain(*ends[side], ends[side]->recv_cq), received[side]);
      EXPECT_TRUE(ends[side]->buffer == expected[side]);
    }
    return digest_;
  }

 private:
  static constexpr int kSlots = 14;
  static constexpr std::uint32_t kSlotBytes = 3000;

  std::uint32_t draw(std::uint32_t bound) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ >> 33) % bound;
  }

  bool meddle(SoftPacket& packet) {
    digest_ = digest_ * 31 + packet.psn + bench_.env->now().time_since_epoch().count();
    if (packet.count > 1 && draw(3) == 0) {
      SoftPacket rest = packet.split(1 + draw(packet.count - 1));
      if (meddle(rest)) bench_.deliverAfter(Bench::kLatency + 1us, rest);
    }
    if (draw(20) == 0) bench_.deliverAfter(draw(300) * 1us, packet);
    return draw(20) != 0;
  }

  std::uint64_t state_;
  std::uint64_t digest_ = 0;
  Bench bench_;
  Rig rig_{bench_.devices(),
           {.buffer_bytes = kSlots * kSlotBytes,
            .mtu = IBV_MTU_256,
            .psn = 0xffffe0,
            .timeout = 6,
            .retries = 7,
            .rnr_retries = 7,
            .reads = 2}};
};

TEST(Protocol, AllWorkCompletesOnceAndInOrderOverABadWire) {
  for (std::uint64_t seed = 1; seed <= 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Storm(seed).run();
  }
}

TEST(Protocol, TheSameInputGivesTheSamePacketsAtTheSameTimes) {
  Storm first(7);
  Storm second(7);
  const std::uint64_t digest = first.run();
  EXPECT_EQ(second.run(), digest);
  EXPECT_NE(Storm(8).run(), digest);
}

}  // namespace
}  // namespace moonquake::soft::testing
