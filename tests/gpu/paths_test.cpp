// What holds for device memory on every path. Those named RealGpu are the tests that ci/gpu runs.
#include <moonquake/fault_proxy_transport.h>

#include "engine/control/task_route.h"
#include "tests/support/gpu_fixture.h"

namespace moonquake::test {
namespace {

class GpuPaths : public GpuPeers {};
INSTANTIATE_TEST_SUITE_P(StandIn, GpuPaths,
                         testing::Values(kOverIpc, kOverTcp, kStagedRdma, kDmabufRdma,
                                         GpuPath{"rdma_peermem", RDMA, GpuPath::kPeermem}),
                         nameOfPath);
INSTANTIATE_TEST_SUITE_P(RealGpu, GpuPaths,
                         testing::Values(GpuPath{"tcp", TCP, GpuPath::kNeither, true},
                                         GpuPath{"rdma_staged", RDMA, GpuPath::kNeither, true},
                                         GpuPath{"rdma_nic", RDMA, GpuPath::kHardware, true}),
                         nameOfPath);

TEST_P(GpuPaths, BytesMoveBothWaysWithAGpuAtEitherEnd) {
  constexpr std::size_t kLength = (1 << 20) + 13;
  for (const auto& [here, there] : {std::pair{0, 0}, {0, kHost}, {kHost, 0}}) {
    if (GetParam().transport == NVLINK && here != there) continue;
    const std::string bytes = pattern(kLength, here + 2 * there + 3);
    Patch& source = offer(near, here, bytes);
    Patch& echo = offer(near, here, zeros(kLength + 8));
    Patch& target = offer(far, there, zeros(kLength + 8));
    open();
    ASSERT_EQ(run({Request::WRITE, source.pointer(), segment, target.at(3), kLength}),
              Reason::kNone);
    EXPECT_TRUE(target.read() == zeros(3) + bytes + zeros(5)) << here << " to " << there;
    ASSERT_EQ(run({Request::READ, echo.pointer(7), segment, target.at(3), kLength}), Reason::kNone);
    EXPECT_TRUE(echo.read() == zeros(7) + bytes + zeros(1)) << here << " from " << there;
  }
}

TEST_P(GpuPaths, LargeAndSmallReadsAndWritesTogetherOutgrowAStage) {
  constexpr std::size_t kLarge = (9 << 20) + 1;
  constexpr std::size_t kPages = 1500;
  constexpr std::size_t kPitch = 700;
  const std::string ours = pattern(kLarge + kPages * kPitch, 1);
  const std::string theirs = pattern(ours.size(), 2);
  Patch& local = offer(near, 0, ours);
  Patch& remote = offer(far, 0, theirs);
  open();
  std::string local_after = ours;
  std::string remote_after = theirs;
  std::vector<Request> requests;
  const auto add = [&](bool write, std::size_t offset, std::size_t length) {
    requests.push_back({write ? Request::WRITE : Request::READ, local.pointer(offset), segment,
                        remote.at(offset), length});
    (write ? remote_after : local_after)
        .replace(offset, length, write ? ours : theirs, offset, length);
  };
  for (std::size_t page = 0; page < kPages; ++page) {
    add(page % 3 != 0, kLarge + page * kPitch, 1 + page % (kPitch - 1));
    if (page == 100) add(true, 0, kLarge);
  }
  ASSERT_OK(near->transferSync(requests));
  EXPECT_TRUE(local.read() == local_after);
  EXPECT_TRUE(remote.read() == remote_after);
}

TEST_P(GpuPaths, ARangeInsideAnAllocationIsServedAndNamesItsGpu) {
  Patch& source = offer(near, 0, pattern(5000, 0));
  Patch& pool = allocate(far, 0, zeros(20'000));
  ASSERT_OK(far->registerLocalMemory(pool.pointer(9001), 5000, MemoryOptions{.location = "cpu:0"}));
  open();
  SegmentInfo info;
  ASSERT_OK(near->getSegmentInfo(segment, info));
  EXPECT_EQ(info.buffers.at(0).location, "cuda:0");
  ASSERT_EQ(run({Request::WRITE, source.pointer(), segment, pool.at(9001), 5000}), Reason::kNone);
  EXPECT_TRUE(pool.read() == zeros(9001) + pattern(5000, 0) + zeros(5999));
}

TEST_P(GpuPaths, TheLocalSegmentCopiesToFromAndOnAGpu) {
  start(near, {{"verify_checksums", "true"}, {"transports/tcp/enable", "true"}});
  const std::string bytes = pattern(70'001, 4);
  Patch& first = offer(near, kHost, bytes);
  Patch& second = offer(near, 0, zeros(bytes.size()));
  Patch& third = offer(near, 0, zeros(bytes.size()));
  Patch& last = offer(near, kHost, zeros(bytes.size()));
  EXPECT_EQ(run(whole(Request::WRITE, first, second)), Reason::kNone);
  EXPECT_EQ(run(whole(Request::WRITE, second, second)), Reason::kNone);
  EXPECT_EQ(run(whole(Request::WRITE, second, third)), Reason::kNone);
  EXPECT_EQ(run(whole(Request::READ, last, third)), Reason::kNone);
  EXPECT_TRUE(last.read() == bytes);
}

/// Alters each request after the engine has checked it, as a faulty initiator might.
class Meddler final : public FaultProxyTransport {
 public:
  Meddler(std::shared_ptr<Transport> inner, std::function<void(Request&)> alter)
      : FaultProxyTransport(std::move(inner), {}), alter_(std::move(alter)) {}

  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
    std::vector<Request> altered = requests;
    std::ranges::for_each(altered, alter_);
    return FaultProxyTransport::submitTransferTasks(batch, altered);
  }

  static auto wrapper(const std::function<void(Request&)>& alter) {
    return [alter](TransportType, std::shared_ptr<Transport> inner) {
      return std::make_shared<Meddler>(std::move(inner), alter);
    };
  }

 private:
  std::function<void(Request&)> alter_;
};

TEST_P(GpuPaths, ChecksumsPassTheRightBytesAndCatchAMissingOne) {
  bool shorten = false;
  near.wrap = Meddler::wrapper([&shorten](Request& request) { request.length -= shorten ? 1 : 0; });
  start(near, {{"verify_checksums", "true"}});
  Patch& source = offer(near, 0, pattern(5000, 0));
  Patch& target = offer(far, 0, zeros(5000));
  Patch& other = offer(far, 0, zeros(5000));
  open();
  EXPECT_EQ(run(whole(Request::WRITE, source, target)), Reason::kNone);
  shorten = true;
  EXPECT_EQ(run(whole(Request::WRITE, source, other)), Reason::kCorrupt);
}

TEST_P(GpuPaths, TheTargetItselfKeepsWritesOutOfReadOnlyMemory) {
  near.wrap = Meddler::wrapper([](Request& request) { request.opcode = Request::WRITE; });
  start(near);
  Patch& source = offer(near, 0, pattern(5000, 0));
  Patch& target = offer(far, 0, zeros(5000), kGlobalReadOnly);
  open();
  Request read = whole(Request::READ, source, target);
  read.timeout = std::chrono::milliseconds(300);  // A NIC's refusal is retried as a rail's fault.
  EXPECT_NE(run(read), Reason::kNone);
  EXPECT_TRUE(target.blank());
}

TEST_P(GpuPaths, NothingLandsPastTheRegisteredPartOfAnAllocation) {
  near.wrap = Meddler::wrapper([](Request& request) { request.target_offset += 4096; });
  start(near);
  Patch& source = offer(near, 0, pattern(4096, 0));
  Patch& pool = allocate(far, 0, zeros(8192));
  ASSERT_OK(far->registerLocalMemory(pool.pointer(), 4096));
  open();
  Request write = whole(Request::WRITE, source, pool);
  write.timeout = std::chrono::milliseconds(300);
  EXPECT_NE(run(write), Reason::kNone);
  EXPECT_TRUE(pool.blank());
}

class TcpToGpu : public GpuPeers {};
INSTANTIATE_TEST_SUITE_P(StandIn, TcpToGpu, testing::Values(kOverTcp), nameOfPath);

TEST_P(TcpToGpu, ARequestThatSkipsTheStageIsDenied) {
  Route direct;
  near.wrap = Meddler::wrapper([&direct](Request& request) {
    direct = *std::exchange(request.route, &direct);
    direct.staged_there = 0;
  });
  start(near, {{"transfer_timeout", "10s"}});
  const Patch& source = offer(near, kHost, pattern(100, 0));
  const Patch& target = offer(far, 0, zeros(100));
  open();
  EXPECT_EQ(run(whole(Request::WRITE, source, target)), Reason::kDenied);
  near.engine.reset();
}

TEST_P(GpuPaths, AReplacedBufferIsStaleAndThenGivesItsNewBytes) {
  Patch& local = offer(near, 0, zeros(5000));
  const Patch& old = offer(far, 0, pattern(5000, 1));
  open();
  const Request read = whole(Request::READ, local, old);
  ASSERT_EQ(run(read), Reason::kNone);

  ASSERT_OK(far->unregisterLocalMemory(old.pointer()));
  far.patches.clear();
  const Patch& fresh = offer(far, 0, pattern(5000, 2));
  EXPECT_EQ(run(read), Reason::kStale);
  open();
  ASSERT_EQ(run(whole(Request::READ, local, fresh)), Reason::kNone);
  EXPECT_TRUE(local.read() == pattern(5000, 2));
}

TEST_P(GpuPaths, AFencedPeerWritesNothing) {
  Patch& source = offer(near, 0, pattern(5000, 0));
  Patch& first = offer(far, 0, zeros(5000));
  Patch& second = offer(far, 0, zeros(5000));
  open();
  ASSERT_EQ(run(whole(Request::WRITE, source, first)), Reason::kNone);
  ASSERT_OK(far->fencePeer(near->getSegmentName()));
  EXPECT_EQ(run(whole(Request::WRITE, source, second)), Reason::kFenced);
  EXPECT_TRUE(second.blank());
}

TEST_P(GpuPaths, EitherEndCanGoAndFreeItsMemoryWithWorkInFlight) {
  for (GpuNode* leaver : {&far, &near}) {
    const Patch& source = offer(near, 0, pattern(1 << 20, 0));
    const Patch& target = offer(far, 0, zeros(1 << 20));
    open();
    ASSERT_EQ(run(whole(Request::WRITE, source, target)), Reason::kNone);
    const BatchID batch = submit(std::vector(64, whole(Request::WRITE, source, target)));
    leaver->engine.reset();
    leaver->patches.clear();
    if (leaver == &far) {
      EXPECT_TRUE(eventually([&] { return isTerminal(poll(batch)); }));
    }
    start(*leaver);
  }
}

TEST_P(GpuPaths, TheEngineAllocatesOnAGpuThatExists) {
  void* memory = nullptr;
  ASSERT_OK(near->allocateLocalMemory(&memory, 5000, "cuda:0"));
  EXPECT_TRUE(near.cuda->find(addressOf(memory) + 4999));
  EXPECT_OK(near->freeLocalMemory(memory));
  EXPECT_TRUE(failsWith(near->allocateLocalMemory(&memory, 5000, "cuda:999"), "on cuda:999: "));
}

TEST_P(GpuPaths, ARangeThatLeavesItsAllocationIsRefused) {
  Patch& patch = allocate(near, 0, zeros(4096));
  EXPECT_TRUE(failsWith(near->registerLocalMemory(patch.pointer(), std::size_t{1} << 40),
                        "in one allocation on cuda:0"));
  Patch& host = allocate(near, kHost, zeros(64));
  EXPECT_TRUE(failsWith(
      near->registerLocalMemory(host.pointer(), host.size(), MemoryOptions{.location = "cuda:0"}),
      "names a GPU"));
}

}  // namespace
}  // namespace moonquake::test
