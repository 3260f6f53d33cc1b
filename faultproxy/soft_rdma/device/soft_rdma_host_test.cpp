// The device as a host sees it: misuse, reuse, faults, wake-ups and threads.
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "faultproxy/soft_rdma/device/two_host_fixture.h"

namespace moonquake::soft::testing {
namespace {

const Settings kQuickToGiveUp{.timeout = 8};

ibv_port_state portState(End& end) {
  ibv_port_attr attr{};
  must(end.verbs.queryPort(end.context, 1, &attr), "queryPort");
  return attr.state;
}

TEST(Misuse, EachKindIsReportedOnceAndDoesNoHarm) {
  using Act = std::function<void(Bench&, End&)>;
  const std::pair<const char*, Act> table[] = {
      {"destroyQp was given an object that is destroyed",
       [](Bench&, End& end) {
         ibv_qp* stale = end.qp;
         end.destroyQp();
         end.createQp();
         EXPECT_EQ(end.verbs.destroyQp(stale), EINVAL);
         EXPECT_EQ(end.state(), IBV_QPS_RESET);
       }},
      {"deregMr was given",
       [](Bench&, End& end) {
         ibv_mr* stale = end.mr;
         end.deregister();
         EXPECT_EQ(end.verbs.deregMr(stale), EINVAL);
       }},
      {"pollCq was given",
       [](Bench& bench, End& end) { EXPECT_LT(bench.b->pollCq(end.send_cq, 0, nullptr), 0); }},
      {"allocPd was given",
       [](Bench&, End& end) {
         EXPECT_EQ(end.verbs.allocPd(nullptr), nullptr);
         EXPECT_EQ(errno, EINVAL);
       }},
      {"closeDevice of an object that others still use",
       [](Bench&, End& end) { EXPECT_EQ(end.verbs.closeDevice(end.context), EBUSY); }},
      {"deallocPd of an object", [](Bench&, End& end) { end.verbs.deallocPd(end.pd); }},
      {"destroyCq of an object that others",
       [](Bench&, End& end) { end.verbs.destroyCq(end.recv_cq); }},
      {"destroyCq of an object that still has a watch",
       [](Bench& bench, End& end) {
         const auto executor = bench.env->makeExecutor("test");
         ibv_cq* cq = end.verbs.createCq(end.context, 1);
         const auto watch = end.verbs.watchCq(cq, *executor, [] {});
         EXPECT_EQ(end.verbs.destroyCq(cq), 0);
       }},
      {"has not reached RTS",
       [](Bench&, End& end) {
         end.destroyQp();
         end.createQp();
         EXPECT_EQ(end.tryPost({end.work(kWrite, 64)}), "EINVAL@1");
       }},
      {"a CQ of 4 entries was overrun",
       [](Bench& bench, End& end) {
         end.post(std::vector<Work>(9, end.work(kWrite, 64)));
         bench.env->runFor(1ms);
       }},
      {"deregMr of lkey",
       [](Bench&, End& end) {
         end.post({end.work(kRead, 64)});
         end.deregister();
       }},
      {"deregMr of lkey",
       [](Bench&, End& end) {
         end.receive(100);
         end.deregister();
       }},
      {"memory was freed while registered",
       [](Bench& bench, End& end) {
         bench.a->memoryFreed(&end.buffer[end.settings.buffer_bytes - 1], 1);
       }},
  };
  for (const auto& [report, act] : table) {
    SCOPED_TRACE(report);
    Bench bench;
    {
      Rig rig(bench.devices(), {.cq_entries = 4});
      act(bench, rig.a);
    }
    ASSERT_EQ(bench.misuses.size(), 1);
    EXPECT_NE(bench.misuses[0].find(report), std::string::npos) << bench.misuses[0];
    EXPECT_EQ(bench.a->counts(), VerbsCounts{});
  }
}

TEST(Misuse, CarefulUseIsNotReported) {
  Bench bench;
  Rig rig(bench.devices());
  bench.a->memoryFreed(&rig.a.buffer[rig.a.settings.buffer_bytes], 100);
  bench.a->memoryFreed(&rig.a.buffer[5], 0);
  const Work stale = rig.work(kWrite, 64);
  rig.b.deregister();
  EXPECT_TRUE(rig.run({stale}).starts_with("sent[1:REM_ACCESS_ERR]"));
  rig.a.move(IBV_QPS_RESET);
  EXPECT_EQ(rig.a.tryPost({stale}), "EINVAL@1");
  rig.a.climbTo(IBV_QPS_RTS);
  rig.a.post({stale});
  rig.a.move(IBV_QPS_ERR);
  rig.a.deregister();
  bench.a->memoryFreed(rig.a.buffer.data(), rig.a.buffer.size());
  EXPECT_EQ(bench.misuses, std::vector<std::string>{});
}

TEST(Misuse, FreedMemoryIsNeverTouched) {
  Bench source;
  Rig from_freed(source.devices());
  from_freed.a.post(from_freed.writes(1));
  source.a->memoryFreed(from_freed.a.buffer.data(), 64);
  EXPECT_EQ(from_freed.outcome(), "sent[1:LOC_PROT_ERR] moved=0 ERR/RTS");
  ASSERT_EQ(source.misuses.size(), 2);
  EXPECT_NE(source.misuses[0].find("freed under unfinished work"), std::string::npos);

  Bench target;
  Rig into_freed(target.devices());
  target.b->memoryFreed(into_freed.b.buffer.data(), 64);
  EXPECT_TRUE(into_freed.run(into_freed.writes(1)).starts_with("sent[1:REM_ACCESS_ERR] moved=0"));
}

TEST(Misuse, GoesToTheLogOrToACallbackThatMayCallTheDevice) {
  SoftRdma* host_b = nullptr;
  std::size_t contexts = 99;
  Bench bench([&](SoftRdmaOptions& options, int host) {
    options.on_misuse = nullptr;
    if (host == 1) options.on_misuse = [&](const auto&) { contexts = host_b->counts().contexts; };
  });
  host_b = bench.b.get();
  bench.a->destroyQp(nullptr);
  bench.b->destroyQp(nullptr);
  EXPECT_EQ(bench.env->lines().size(), 1);
  EXPECT_EQ(contexts, 0);
}

TEST(Host, CountsItsObjectsAndGivesASuccessorTheSameNumbers) {
  Bench bench;
  const auto numbers = [&](const char* device) {
    const End end(*bench.a, device, {});
    EXPECT_EQ(bench.a->counts(), (VerbsCounts{1, 1, 1, 2, 1}));
    EXPECT_NE(end.mr->lkey, end.mr->rkey);
    return std::pair(end.qp->qp_num, end.mr->rkey);
  };
  const auto first = numbers("soft0");
  EXPECT_EQ(numbers("soft0"), first);
  EXPECT_NE(numbers("soft1"), first);
  EXPECT_EQ(bench.a->counts(), VerbsCounts{});
}

TEST(Host, AStaleKeyReachesTheRegionThatInheritedIt) {
  Bench bench;
  Rig rig(bench.devices());
  const Work stale = rig.work(kWrite, 64);
  rig.b.deregister();
  rig.b.registerAgain(kAllAccess);
  EXPECT_EQ(rig.run({stale}), "sent[1:OK] moved=64 RTS/RTS");
}

TEST(Host, StatesAndKeepsItsLimits) {
  Bench bench([](SoftRdmaOptions& options, int) {
    options.mtu = 1024;
    options.max_mr_size = 64 << 10;
    options.max_cqe = 256;
  });
  Rig rig(bench.devices());
  End& end = rig.a;
  ibv_device_attr device{};
  ibv_port_attr port{};
  ASSERT_EQ(bench.a->queryDevice(end.context, &device), 0);
  ASSERT_EQ(bench.a->queryPort(end.context, 1, &port), 0);
  EXPECT_EQ(port.active_mtu, IBV_MTU_1024);
  EXPECT_EQ(device.max_mr_size, 64 << 10);
  EXPECT_EQ(device.max_cqe, 256);
  EXPECT_EQ(bench.a->deviceNames(), (std::vector<std::string>{"soft0", "soft1"}));

  const auto refusal = [](const void* made) { return errorName(made == nullptr ? errno : 0); };
  EXPECT_EQ(refusal(bench.a->openDevice("soft2")), "ENODEV");
  EXPECT_EQ(refusal(bench.a->regMr(end.pd, end.buffer.data(), (64 << 10) + 1, 0)), "EINVAL");
  EXPECT_EQ(refusal(bench.a->createCq(end.context, 257)), "EINVAL");
  ibv_qp_init_attr init{.send_cq = end.send_cq, .recv_cq = end.send_cq, .qp_type = IBV_QPT_UD};
  EXPECT_EQ(refusal(bench.a->createQp(end.pd, &init)), "EOPNOTSUPP");
  init.qp_type = IBV_QPT_RC;
  init.cap.max_send_wr = device.max_qp_wr + 1;
  EXPECT_EQ(refusal(bench.a->createQp(end.pd, &init)), "EINVAL");

  Work too_long_inline = rig.work(kWrite, 65);
  too_long_inline.wr.send_flags |= IBV_SEND_INLINE;
  EXPECT_EQ(end.tryPost({too_long_inline}), "EINVAL@1");
  EXPECT_EQ(end.tryPost({rig.work(IBV_WR_ATOMIC_FETCH_AND_ADD, 8)}), "EINVAL@1");
  EXPECT_EQ(rig.run({rig.work(kWrite, 64, 1), rig.work(kWrite, port.max_msg_sz + 1, 2)}),
            "sent[1:OK 2:LOC_LEN_ERR] moved=64 ERR/RTS");

  EXPECT_THROW(Bench([](auto& options, int) { options.mtu = 1500; }), std::invalid_argument);
  EXPECT_THROW(bench.a->setPortUp(2, false), std::out_of_range);
}

TEST(Host, PollingACompletionFreesTheUnsignalledSlotsBeforeIt) {
  Bench bench;
  Rig rig(bench.devices(), {.send_depth = 3});
  std::vector<Work> list = rig.writes(3);
  list[0].wr.send_flags = list[2].wr.send_flags = 0;
  EXPECT_EQ(rig.run(list), "sent[2:OK] moved=192 RTS/RTS");
  EXPECT_EQ(rig.a.tryPost(list), "ENOMEM@3");
}

TEST(Host, AResponderInRtrServesAndSaysSoOnce) {
  Bench bench;
  Rig rig(bench.devices());
  rig.b.restartIn(IBV_QPS_RTR);
  EXPECT_EQ(rig.run(rig.writes(2)), "sent[1:OK 2:OK] moved=128 RTS/RTR b[COMM_EST]");
}

TEST(Faults, APortThatIsDownFailsWorkThatOutlastsItsRetries) {
  Bench bench;
  Rig rig(bench.devices(), kQuickToGiveUp);
  bench.a->setPortUp(0, false);
  bench.a->setPortUp(0, false);
  EXPECT_EQ(portState(rig.a), IBV_PORT_DOWN);
  rig.a.post(rig.writes(1));
  rig.wait(2ms);
  EXPECT_EQ(rig.moved(), 0);
  bench.a->setPortUp(0, true);
  EXPECT_EQ(rig.outcome(), "sent[1:OK] moved=64 RTS/RTS a[PORT_ERR PORT_ACTIVE]");

  bench.b->setPortUp(0, false, /*silent=*/true);
  EXPECT_EQ(portState(rig.b), IBV_PORT_DOWN);
  EXPECT_EQ(rig.run(rig.writes(2)), "sent[1:RETRY_EXC_ERR 2:FLUSH] moved=64 ERR/RTS");
}

TEST(Faults, AGidMovesToAnotherIndexAndItsQpsFail) {
  Bench bench;
  Rig rig(bench.devices(), kQuickToGiveUp);
  EXPECT_EQ(rig.a.address.gid_index, 1);
  bench.a->changeGid(0, softGid(0, 0));
  EXPECT_EQ(rig.run(rig.writes(1)),
            "sent[1:LOC_QP_OP_ERR] moved=0 ERR/RTS a[GID_CHANGE GID_CHANGE]");
  rig.a.restartIn(IBV_QPS_INIT);
  EXPECT_EQ(rig.a.tryMove(IBV_QPS_RTR), ENODATA);
  rig.a.findAddress();
  EXPECT_EQ(rig.a.address.gid_index, 3);

  rig.a.climbTo(IBV_QPS_RTS);
  bench.b->changeGid(0, softGid(1, 0));
  EXPECT_EQ(rig.run(rig.writes(1)),
            "sent[1:RETRY_EXC_ERR] moved=0 ERR/RTS b[GID_CHANGE GID_CHANGE]");

  bench.b->changeGid(0, softGid(7, 7));
  rig.b.findAddress();
  rig.a.restartIn(IBV_QPS_RTS);
  rig.b.restartIn(IBV_QPS_RTS);
  EXPECT_TRUE(rig.run(rig.writes(1)).starts_with("sent[1:OK] moved=64"));
}

TEST(Faults, AnInjectedOverrunBreaksCqsAndTheirQpsAndIsNoMisuse) {
  Bench bench;
  Rig rig(bench.devices());
  EXPECT_EQ(bench.a->overrunCqs(1), 0);
  EXPECT_EQ(bench.a->overrunCqs(0), 2);
  EXPECT_EQ(bench.a->overrunCqs(0), 0);
  EXPECT_EQ(rig.outcome(), "sent[broken] moved=0 ERR/RTS a[CQ_ERR CQ_ERR QP_FATAL]");
  EXPECT_TRUE(bench.misuses.empty());

  bench.b->overrunCqs(0);
  rig.b.destroyQp();
  EXPECT_EQ(rig.b.takeEvents(), "CQ_ERR CQ_ERR");
}

TEST(Faults, AFailedDeviceFlushesItsWorkAndMustBeOpenedAgain) {
  Bench bench;
  {
    Rig rig(bench.devices());
    rig.a.post(rig.writes(2));
    bench.a->setFailed(0, true);
    EXPECT_EQ(rig.drain(rig.a, rig.a.send_cq), "1:FLUSH 2:FLUSH");
    EXPECT_EQ(rig.a.takeEvents(), "DEVICE_FATAL");
    EXPECT_EQ(bench.a->openDevice("soft0"), nullptr);
    EXPECT_NO_THROW(End(*bench.a, "soft1", {}));
    bench.a->setFailed(0, false);
    EXPECT_EQ(rig.a.tryPost(rig.writes(1)), "EIO@1");
    EXPECT_EQ(rig.a.tryMove(IBV_QPS_RESET), EIO);
    EXPECT_EQ(bench.a->allocPd(rig.a.context), nullptr);
  }
  EXPECT_EQ(bench.a->counts(), VerbsCounts{});
  Rig rig(bench.devices());
  EXPECT_EQ(rig.run(rig.writes(1)), "sent[1:OK] moved=64 RTS/RTS");
}

TEST(Watches, ACqWakesOnceForEachRequestAndNeverAfterItsWatchIsGone) {
  Bench bench;
  Rig rig(bench.devices());
  const auto executor = bench.env->makeExecutor("test");
  int wakes = 0;
  auto watch = bench.a->watchCq(rig.a.send_cq, *executor, [&] { ++wakes; });
  rig.run(rig.writes(2));
  EXPECT_EQ(wakes, 0);
  bench.a->reqNotifyCq(rig.a.send_cq);
  rig.run(rig.writes(2));
  EXPECT_EQ(wakes, 1);

  bench.a->reqNotifyCq(rig.a.send_cq);
  rig.a.post(rig.writes(1));
  rig.a.move(IBV_QPS_ERR);
  watch.reset();
  rig.wait(1ms);
  EXPECT_EQ(wakes, 1);
}

TEST(Watches, AnEventFromBeforeTheWatchWakesItAndItsHandlerMayDestroyIt) {
  Bench bench;
  Rig rig(bench.devices());
  const auto executor = bench.env->makeExecutor("test");
  bench.a->setPortUp(0, false);
  std::string events;
  std::unique_ptr<Watch> watch = bench.a->watchDevice(rig.a.context, *executor, [&] {
    watch.reset();
    events = rig.a.takeEvents();
  });
  EXPECT_EQ(events, "");
  rig.wait(1ms);
  EXPECT_EQ(events, "PORT_ERR");
}

TEST(Switch, CarriesTrafficOfSeveralThreadsWhilePortsFlapAndPacketsAreLost) {
  const auto env = Env::system();
  const auto network = SoftSwitch::create(env);
  const auto a = network->addHost({.gids = {softGid(0, 0)}});
  const auto b = network->addHost({.gids = {softGid(1, 0)}});
  std::atomic<int> packets = 0;
  network->setFilter([&](SoftPacket&) { return ++packets != 5; });
  const Devices devices{*a, "soft0", *b, "soft0"};

  const auto user = [&](ibv_wr_opcode opcode) {
    for (int round = 0; round < 10; ++round) {
      Rig rig(devices, {.timeout = 15, .retries = 7});
      std::promise<void> woken;
      const std::future<void> wake = woken.get_future();
      const auto executor = env->makeExecutor("test");
      const auto watch = a->watchCq(rig.a.send_cq, *executor, [&] { woken.set_value(); });
      executor->start();
      a->reqNotifyCq(rig.a.send_cq);
      rig.a.post({rig.work(opcode, 60'000)});
      wake.wait();
      executor->stop();
      EXPECT_EQ(rig.drain(rig.a, rig.a.send_cq), "1:OK");
      EXPECT_TRUE(std::equal(&rig.a.buffer[0], &rig.a.buffer[60'000], rig.b.buffer.begin()));
      b->setPortUp(0, false);
      b->setPortUp(0, true);
    }
  };
  {
    const std::jthread writer(user, kWrite);
    const std::jthread reader(user, kRead);
    const std::jthread other_writer(user, kWrite);
  }
  network->setFilter(nullptr);
  EXPECT_GT(packets, 2 * 30);
  EXPECT_EQ(a->counts(), VerbsCounts{});
}

TEST(Switch, HostsThatOutliveItAreCutOff) {
  const auto env = std::make_shared<VirtualEnv>();
  auto network = SoftSwitch::create(env);
  const auto host = network->addHost({.gids = {softGid(0, 0)}});
  Rig loop({*host, "soft0", *host, "soft0", [&](Duration time) { env->runFor(time); }},
           kQuickToGiveUp);
  EXPECT_EQ(loop.run(loop.writes(1)), "sent[1:OK] moved=64 RTS/RTS");
  network.reset();
  EXPECT_EQ(loop.run(loop.writes(1)), "sent[1:RETRY_EXC_ERR] moved=64 ERR/RTS");
}

}  // namespace
}  // namespace moonquake::soft::testing
