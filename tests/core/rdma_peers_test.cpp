// Two real engines on the software RDMA device, which misbehaves.
#include <moonquake/forwarding_verbs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>

#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class RdmaPeers : public Peers {};
INSTANTIATE_TEST_SUITE_P(Over, RdmaPeers, testing::Values(RDMA),
                         [](const auto&) { return "rdma"; });

TEST_P(RdmaPeers, TrafficMovesToAnotherRailWhenAPortGoesDown) {
  start(near, {{"transports/rdma/watchdog", "50ms"}, {"max_failover_attempts", "0"}});
  reopen();
  const BatchID batch = flood();
  near.device->setPortUp(0, false);
  EXPECT_OK(near->waitTransferCompletion(batch));
  EXPECT_TRUE(far.memory == near.memory);
}

TEST_P(RdmaPeers, TrafficMovesToTcpWhenTheWireIsCut) {
  start(far, {{"transports/tcp/enable", "true"}});
  start(near, {{"transports/tcp/enable", "true"}, {"transports/rdma/watchdog", "20ms"}});
  reopen();
  network->setFilter([](SoftPacket&) { return false; });
  const BatchID batch = near->allocateBatch(1);
  ASSERT_OK(near->submitTransfer(batch, {request(Request::WRITE, 0, kSize)}));
  EXPECT_OK(near->waitTransferCompletion(batch));
  TaskReport report;
  ASSERT_OK(near->getTaskReport(batch, 0, report));
  EXPECT_EQ(report.transport, TCP);
  EXPECT_TRUE(far.memory == near.memory);
}

TEST_P(RdmaPeers, ATinyWriteGoesInlineIfTheDeviceTakesThat) {
  struct Choosy : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
      if (attr->cap.max_inline_data <= most) return ForwardingVerbs::createQp(pd, attr);
      errno = EINVAL;
      return nullptr;
    }
    int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) override {
      if ((work->send_flags & IBV_SEND_INLINE) != 0) ++inlined;
      return ForwardingVerbs::postSend(qp, work, refused);
    }
    std::uint32_t most = 0;
    std::atomic<int> inlined{0};
  };
  for (const std::uint32_t most : {64, 48}) {
    const auto verbs = std::make_shared<Choosy>(near.device);
    verbs->most = most;
    start(near, {}, verbs);
    reopen();
    const std::size_t at = std::size_t{1000} * most;
    EXPECT_EQ(run(request(Request::WRITE, at, 64)), Reason::kNone);
    EXPECT_EQ(run(request(Request::WRITE, at + 64, 65)), Reason::kNone);
    EXPECT_EQ(run(request(Request::READ, at, 8)), Reason::kNone);
    EXPECT_EQ(far.memory.substr(at, 129), pattern(kSize, 0).substr(at, 129));
    EXPECT_EQ(verbs->inlined, most == 64 ? 1 : 0);
  }
}

TEST_P(RdmaPeers, EachEndMarksItsOwnPackets) {
  struct Marks : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
      if ((mask & IBV_QP_AV) != 0) {
        traffic_class = attr->ah_attr.grh.traffic_class;
        service_level = attr->ah_attr.sl;
      }
      return ForwardingVerbs::modifyQp(qp, attr, mask);
    }
    std::atomic<int> traffic_class{-1}, service_level{-1};
  };
  const auto initiator = std::make_shared<Marks>(near.device);
  const auto target = std::make_shared<Marks>(far.device);
  start(near, {{"transports/rdma/traffic_class", "106"}}, initiator);
  start(far, {{"transports/rdma/service_level", "3"}}, target);
  reopen();
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_EQ(initiator->traffic_class, 106);
  EXPECT_EQ(initiator->service_level, 0);
  EXPECT_EQ(target->traffic_class, 0);
  EXPECT_EQ(target->service_level, 3);
}

TEST_P(RdmaPeers, UsesThePortAndThePartitionThatItIsGiven) {
  // The software device has only port 1 and index 0, which this presents as port 2 and index 3.
  struct SecondPort : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    int queryPort(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
      return ForwardingVerbs::queryPort(context, port - 1, attr);
    }
    int queryGid(ibv_context* context, std::uint8_t port, int index, ibv_gid_entry* gid) override {
      return ForwardingVerbs::queryGid(context, port - 1, index, gid);
    }
    int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
      ibv_qp_attr shifted = *attr;
      if ((mask & IBV_QP_PORT) != 0) --shifted.port_num;
      if ((mask & IBV_QP_AV) != 0) --shifted.ah_attr.port_num;
      if ((mask & IBV_QP_PKEY_INDEX) != 0) shifted.pkey_index -= 3;
      return ForwardingVerbs::modifyQp(qp, &shifted, mask);
    }
  };
  for (Node* node : {&near, &far}) {
    start(*node, {{"transports/rdma/port", "2"}, {"transports/rdma/pkey_index", "3"}},
          std::make_shared<SecondPort>(node->device));
  }
  reopen();
  EXPECT_EQ(write(), Reason::kNone);
}

TEST_P(RdmaPeers, AnAddressThatIsSlowNotToResolveIsLeftAloneForAWhile) {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kBlocked{20};
  struct Unanswered : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
      const bool absent =
          (mask & IBV_QP_AV) != 0 && std::ranges::equal(attr->ah_attr.grh.dgid.raw, softGid(0, 1));
      if (!absent || calls == 2) return ForwardingVerbs::modifyQp(qp, attr, mask);
      times.at(calls++) = Clock::now();
      std::this_thread::sleep_for(kBlocked);
      return ETIMEDOUT;
    }
    std::array<Clock::time_point, 2> times;
    std::atomic<int> calls{0};
  };
  const auto verbs = std::make_shared<Unanswered>(far.device);
  start(far, {}, verbs);
  reopen();
  EXPECT_OK(near->transferSync({request(Request::WRITE, 0, kSize)}));
  ASSERT_TRUE(eventually([&] { return near.events[EventType::kRailUp] > 0; }));
  far.engine.reset();
  EXPECT_GE(verbs->times[1] - verbs->times[0], 30 * kBlocked);
}

// With RDMAV_FORK_SAFE, a child would lose whatever else lay on those pages.
TEST_P(RdmaPeers, TheEnginesOwnRegionsStartOnAPage) {
  struct Spy : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    ibv_mr* regMr(ibv_pd* pd, void* address, std::size_t length, int access) override {
      if (length != kSize) ++(addressOf(address) % getpagesize() == 0 ? aligned : others);
      return ForwardingVerbs::regMr(pd, address, length, access);
    }
    std::atomic<int> aligned{0}, others{0};
  };
  const auto verbs = std::make_shared<Spy>(near.device);
  start(near, {}, verbs);
  EXPECT_EQ(verbs->aligned, 2);
  EXPECT_EQ(verbs->others, 0);
}

TEST_P(RdmaPeers, ALargeRequestIsCutToTheSliceSizeAndSeldomSignalled) {
  struct Counting : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) override {
      for (const ibv_send_wr* each = work; each != nullptr; each = each->next) {
        const bool is_signalled = (each->send_flags & IBV_SEND_SIGNALED) != 0;
        ++(is_signalled ? signalled : silent);
        EXPECT_LE(each->sg_list->length, 5000);
        EXPECT_TRUE(is_signalled || each->next != nullptr);
      }
      return ForwardingVerbs::postSend(qp, work, refused);
    }
    std::atomic<int> signalled{0}, silent{0};
  };
  const auto verbs = std::make_shared<Counting>(near.device);
  start(near, {{"transports/rdma/slice_size", "5000"}, {"transports/rdma/watchdog", "60s"}}, verbs);
  reopen();
  EXPECT_OK(near->transferSync({request(Request::WRITE, 0, kSize)}));
  EXPECT_TRUE(far.memory == near.memory);
  EXPECT_GT(verbs->silent, 2 * verbs->signalled);
}

TEST_P(RdmaPeers, NoWorkRequestIsEmpty) {
  struct Counting : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) override {
      for (const ibv_send_wr* each = work; each != nullptr; each = each->next) {
        ++(each->num_sge > 0 && each->sg_list->length > 0 ? full : empty);
      }
      return ForwardingVerbs::postSend(qp, work, refused);
    }
    std::atomic<int> full{0}, empty{0};
  };
  const auto verbs = std::make_shared<Counting>(near.device);
  start(near, {}, verbs);
  reopen();
  EXPECT_OK(near->transferSync(
      {request(Request::WRITE, 0, 0), request(Request::READ, 0, 0), request(Request::WRITE)}));

  // A rail that comes back is probed.
  near.device->setPortUp(0, false);
  ASSERT_TRUE(eventually([&] { return near.events[EventType::kRailDown] > 0; }));
  near.device->setPortUp(0, true);
  ASSERT_TRUE(eventually([&] { return near.events[EventType::kRailUp] > 0; }));
  EXPECT_GE(verbs->full, 2);
  EXPECT_EQ(verbs->empty, 0);
}

TEST_P(RdmaPeers, TrafficGoesOnWhileABufferIsSlowToPinOrUnpin) {
  struct Slow : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    ibv_mr* regMr(ibv_pd* pd, void* address, std::size_t length, int access) override {
      dawdle();
      return ForwardingVerbs::regMr(pd, address, length, access);
    }
    int deregMr(ibv_mr* mr) override {
      dawdle();
      return ForwardingVerbs::deregMr(mr);
    }
    void dawdle() {
      if (!stuck) return;
      ++held;
      stuck.wait(true);
    }
    void letGo() {
      stuck = false;
      stuck.notify_all();
    }
    std::atomic<bool> stuck{false};
    std::atomic<int> held{0};
  };
  const auto verbs = std::make_shared<Slow>(near.device);
  start(near, {}, verbs);
  reopen();
  std::string first(64, 0), second(64, 0), third(64, 0);
  ASSERT_OK(near->registerLocalMemory(first.data(), first.size()));
  ASSERT_OK(near->registerLocalMemory(second.data(), second.size()));
  std::atomic<int> unregistered{0};
  const auto count = [&unregistered](const Status& status) { unregistered += status.ok() ? 1 : 0; };

  verbs->stuck = true;
  near->unregisterLocalMemory(first.data(), 0, count);
  EXPECT_TRUE(eventually([&] { return verbs->held == 1; }));
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_EQ(unregistered, 0);
  verbs->letGo();
  EXPECT_TRUE(eventually([&] { return unregistered == 1; }));

  verbs->stuck = true;
  std::thread pinning([&] { EXPECT_OK(near->registerLocalMemory(third.data(), third.size())); });
  EXPECT_TRUE(eventually([&] { return verbs->held == 2; }));
  near->unregisterLocalMemory(second.data(), 0, count);
  EXPECT_EQ(write(), Reason::kNone);
  verbs->letGo();
  pinning.join();
  EXPECT_TRUE(eventually([&] { return unregistered == 2; }));
  near.engine.reset();
}

TEST_P(RdmaPeers, OnlyTheChosenDevicesAreOpened) {
  start(near, {{"transports/rdma/devices", near.device->deviceNames().at(1)}});
  reopen();
  near.device->setPortUp(0, false);
  EXPECT_EQ(write(), Reason::kNone);
  EXPECT_EQ(near.device->counts().contexts, 1U);
}

TEST_P(RdmaPeers, DamageThatNeverEndsFailsAsCorrupt) {
  struct Short : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) override {
      --work->sg_list->length;
      return ForwardingVerbs::postSend(qp, work, refused);
    }
  };
  start(near, {{"verify_checksums", "true"}}, std::make_shared<Short>(near.device));
  reopen();
  EXPECT_EQ(write(), Reason::kCorrupt);
}

}  // namespace
}  // namespace moonquake::test
