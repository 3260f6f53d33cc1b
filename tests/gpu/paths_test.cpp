// Tests that hold for GPU memory on every transfer path. ci/gpu runs those whose names start with
// RealGpu.
#include <moonquake/fault_proxy_transport.h>

#include "engine/control/task_route.h"
#include "tests/support/gpu_fixture.h"

namespace moonquake::test {
namespace {

class GpuPathsTest : public GpuEnginePairTest {};
INSTANTIATE_TEST_SUITE_P(SoftGpu, GpuPathsTest,
                         testing::Values(kOverIpc, kOverTcp, kStagedRdma, kDmabufRdma,
                                         GpuTransferPath{"rdma_peermem", RDMA,
                                                         GpuTransferPath::kPeermem}),
                         nameOfPath);
INSTANTIATE_TEST_SUITE_P(
    RealGpu, GpuPathsTest,
    testing::Values(GpuTransferPath{"tcp", TCP, GpuTransferPath::kNeither, true},
                    GpuTransferPath{"rdma_staged", RDMA, GpuTransferPath::kNeither, true},
                    GpuTransferPath{"rdma_nic", RDMA, GpuTransferPath::kHardware, true}),
    nameOfPath);

TEST_P(GpuPathsTest, BytesMoveBothWaysWithAGpuAtEitherEnd) {
  constexpr std::size_t kLength = (1 << 20) + 13;
  for (const auto& [local_gpu, remote_gpu] : {std::pair{0, 0}, {0, kHost}, {kHost, 0}}) {
    if (GetParam().transport == NVLINK && local_gpu != remote_gpu) continue;
    const std::string bytes = pattern(kLength, local_gpu + 2 * remote_gpu + 3);
    TestBuffer& source = allocateAndRegister(initiator, local_gpu, bytes);
    TestBuffer& echo = allocateAndRegister(initiator, local_gpu, zeros(kLength + 8));
    TestBuffer& destination = allocateAndRegister(target, remote_gpu, zeros(kLength + 8));
    open();
    ASSERT_EQ(run({Request::WRITE, source.pointer(), segment, destination.at(3), kLength}),
              Reason::kNone);
    EXPECT_TRUE(destination.read() == zeros(3) + bytes + zeros(5))
        << local_gpu << " to " << remote_gpu;
    ASSERT_EQ(run({Request::READ, echo.pointer(7), segment, destination.at(3), kLength}),
              Reason::kNone);
    EXPECT_TRUE(echo.read() == zeros(7) + bytes + zeros(1)) << local_gpu << " from " << remote_gpu;
  }
}

TEST_P(GpuPathsTest, LargeAndSmallReadsAndWritesTogetherOutgrowABounceBuffer) {
  constexpr std::size_t kLarge = (9 << 20) + 1;
  constexpr std::size_t kPages = 1500;
  constexpr std::size_t kPitch = 700;
  const std::string local_bytes = pattern(kLarge + kPages * kPitch, 1);
  const std::string remote_bytes = pattern(local_bytes.size(), 2);
  TestBuffer& local = allocateAndRegister(initiator, 0, local_bytes);
  TestBuffer& remote = allocateAndRegister(target, 0, remote_bytes);
  open();
  std::string local_after = local_bytes;
  std::string remote_after = remote_bytes;
  std::vector<Request> requests;
  const auto add = [&](bool write, std::size_t offset, std::size_t length) {
    requests.push_back({write ? Request::WRITE : Request::READ, local.pointer(offset), segment,
                        remote.at(offset), length});
    (write ? remote_after : local_after)
        .replace(offset, length, write ? local_bytes : remote_bytes, offset, length);
  };
  for (std::size_t page = 0; page < kPages; ++page) {
    add(page % 3 != 0, kLarge + page * kPitch, 1 + page % (kPitch - 1));
    if (page == 100) add(true, 0, kLarge);
  }
  ASSERT_OK(initiator->transferSync(requests));
  EXPECT_TRUE(local.read() == local_after);
  EXPECT_TRUE(remote.read() == remote_after);
}

TEST_P(GpuPathsTest, ARangeInsideAnAllocationIsServedAndNamesItsGpu) {
  TestBuffer& source = allocateAndRegister(initiator, 0, pattern(5000, 0));
  TestBuffer& pool = allocate(target, 0, zeros(20'000));
  ASSERT_OK(
      target->registerLocalMemory(pool.pointer(9001), 5000, MemoryOptions{.location = "cpu:0"}));
  open();
  SegmentInfo info;
  ASSERT_OK(initiator->getSegmentInfo(segment, info));
  EXPECT_EQ(info.buffers.at(0).location, "cuda:0");
  ASSERT_EQ(run({Request::WRITE, source.pointer(), segment, pool.at(9001), 5000}), Reason::kNone);
  EXPECT_TRUE(pool.read() == zeros(9001) + pattern(5000, 0) + zeros(5999));
}

TEST_P(GpuPathsTest, TheLocalSegmentCopiesToFromAndOnAGpu) {
  start(initiator, {{"verify_checksums", "true"}, {"transports/tcp/enable", "true"}});
  const std::string bytes = pattern(70'001, 4);
  TestBuffer& first = allocateAndRegister(initiator, kHost, bytes);
  TestBuffer& second = allocateAndRegister(initiator, 0, zeros(bytes.size()));
  TestBuffer& third = allocateAndRegister(initiator, 0, zeros(bytes.size()));
  TestBuffer& last = allocateAndRegister(initiator, kHost, zeros(bytes.size()));
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, first, second)), Reason::kNone);
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, second, second)), Reason::kNone);
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, second, third)), Reason::kNone);
  EXPECT_EQ(run(wholeBufferRequest(Request::READ, last, third)), Reason::kNone);
  EXPECT_TRUE(last.read() == bytes);
}

/// Modifies each request after the engine has validated it, as a faulty initiator might.
class RequestMutatingTransport final : public FaultProxyTransport {
 public:
  RequestMutatingTransport(std::shared_ptr<Transport> inner, std::function<void(Request&)> mutate)
      : FaultProxyTransport(std::move(inner), {}), mutate_(std::move(mutate)) {}

  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
    std::vector<Request> mutated = requests;
    std::ranges::for_each(mutated, mutate_);
    return FaultProxyTransport::submitTransferTasks(batch, mutated);
  }

  static auto wrapper(const std::function<void(Request&)>& mutate) {
    return [mutate](TransportType, std::shared_ptr<Transport> inner) {
      return std::make_shared<RequestMutatingTransport>(std::move(inner), mutate);
    };
  }

 private:
  std::function<void(Request&)> mutate_;
};

TEST_P(GpuPathsTest, ChecksumsPassTheRightBytesAndCatchAMissingOne) {
  bool shorten = false;
  initiator.wrap = RequestMutatingTransport::wrapper(
      [&shorten](Request& request) { request.length -= shorten ? 1 : 0; });
  start(initiator, {{"verify_checksums", "true"}});
  TestBuffer& source = allocateAndRegister(initiator, 0, pattern(5000, 0));
  TestBuffer& destination = allocateAndRegister(target, 0, zeros(5000));
  TestBuffer& other = allocateAndRegister(target, 0, zeros(5000));
  open();
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, source, destination)), Reason::kNone);
  shorten = true;
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, source, other)), Reason::kCorrupt);
}

TEST_P(GpuPathsTest, TheTargetItselfKeepsWritesOutOfReadOnlyMemory) {
  initiator.wrap =
      RequestMutatingTransport::wrapper([](Request& request) { request.opcode = Request::WRITE; });
  start(initiator);
  TestBuffer& source = allocateAndRegister(initiator, 0, pattern(5000, 0));
  TestBuffer& destination = allocateAndRegister(target, 0, zeros(5000), kGlobalReadOnly);
  open();
  Request read = wholeBufferRequest(Request::READ, source, destination);
  // The timeout is short because a remote access error is retried like any rail failure.
  read.timeout = std::chrono::milliseconds(300);
  EXPECT_NE(run(read), Reason::kNone);
  EXPECT_TRUE(destination.allZero());
}

TEST_P(GpuPathsTest, NothingLandsPastTheRegisteredPartOfAnAllocation) {
  initiator.wrap =
      RequestMutatingTransport::wrapper([](Request& request) { request.target_offset += 4096; });
  start(initiator);
  TestBuffer& source = allocateAndRegister(initiator, 0, pattern(4096, 0));
  TestBuffer& pool = allocate(target, 0, zeros(8192));
  ASSERT_OK(target->registerLocalMemory(pool.pointer(), 4096));
  open();
  Request write = wholeBufferRequest(Request::WRITE, source, pool);
  write.timeout = std::chrono::milliseconds(300);
  EXPECT_NE(run(write), Reason::kNone);
  EXPECT_TRUE(pool.allZero());
}

class TcpToGpuTest : public GpuEnginePairTest {};
INSTANTIATE_TEST_SUITE_P(SoftGpu, TcpToGpuTest, testing::Values(kOverTcp), nameOfPath);

TEST_P(TcpToGpuTest, ARequestThatSkipsTheBounceBufferIsDenied) {
  TaskRoute direct;
  initiator.wrap = RequestMutatingTransport::wrapper([&direct](Request& request) {
    direct = *std::exchange(request.route, &direct);
    direct.staged_remote = 0;
  });
  start(initiator, {{"transfer_timeout", "10s"}});
  const TestBuffer& source = allocateAndRegister(initiator, kHost, pattern(100, 0));
  const TestBuffer& destination = allocateAndRegister(target, 0, zeros(100));
  open();
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, source, destination)), Reason::kDenied);
  initiator.engine.reset();
}

TEST_P(GpuPathsTest, AReplacedBufferIsStaleAndThenGivesItsNewBytes) {
  TestBuffer& local = allocateAndRegister(initiator, 0, zeros(5000));
  const TestBuffer& old = allocateAndRegister(target, 0, pattern(5000, 1));
  open();
  const Request read = wholeBufferRequest(Request::READ, local, old);
  ASSERT_EQ(run(read), Reason::kNone);

  ASSERT_OK(target->unregisterLocalMemory(old.pointer()));
  target.buffers.clear();
  const TestBuffer& fresh = allocateAndRegister(target, 0, pattern(5000, 2));
  EXPECT_EQ(run(read), Reason::kStale);
  open();
  ASSERT_EQ(run(wholeBufferRequest(Request::READ, local, fresh)), Reason::kNone);
  EXPECT_TRUE(local.read() == pattern(5000, 2));
}

TEST_P(GpuPathsTest, AFencedPeerWritesNothing) {
  TestBuffer& source = allocateAndRegister(initiator, 0, pattern(5000, 0));
  TestBuffer& first = allocateAndRegister(target, 0, zeros(5000));
  TestBuffer& second = allocateAndRegister(target, 0, zeros(5000));
  open();
  ASSERT_EQ(run(wholeBufferRequest(Request::WRITE, source, first)), Reason::kNone);
  ASSERT_OK(target->fencePeer(initiator->getSegmentName()));
  EXPECT_EQ(run(wholeBufferRequest(Request::WRITE, source, second)), Reason::kFenced);
  EXPECT_TRUE(second.allZero());
}

TEST_P(GpuPathsTest, EitherEndCanGoAndFreeItsMemoryWithWorkInFlight) {
  for (GpuEngineNode* stopped_node : {&target, &initiator}) {
    const TestBuffer& source = allocateAndRegister(initiator, 0, pattern(1 << 20, 0));
    const TestBuffer& destination = allocateAndRegister(target, 0, zeros(1 << 20));
    open();
    ASSERT_EQ(run(wholeBufferRequest(Request::WRITE, source, destination)), Reason::kNone);
    const BatchID batch =
        submit(std::vector(64, wholeBufferRequest(Request::WRITE, source, destination)));
    stopped_node->engine.reset();
    stopped_node->buffers.clear();
    if (stopped_node == &target) {
      EXPECT_TRUE(eventually([&] { return isTerminal(poll(batch)); }));
    }
    start(*stopped_node);
  }
}

TEST_P(GpuPathsTest, TheEngineAllocatesOnAGpuThatExists) {
  void* memory = nullptr;
  ASSERT_OK(initiator->allocateLocalMemory(&memory, 5000, "cuda:0"));
  EXPECT_TRUE(initiator.cuda->find(addressOf(memory) + 4999));
  EXPECT_OK(initiator->freeLocalMemory(memory));
  EXPECT_TRUE(
      failsWith(initiator->allocateLocalMemory(&memory, 5000, "cuda:999"), "on cuda:999: "));
}

TEST_P(GpuPathsTest, ARangeThatLeavesItsAllocationIsRefused) {
  TestBuffer& buffer = allocate(initiator, 0, zeros(4096));
  EXPECT_TRUE(failsWith(initiator->registerLocalMemory(buffer.pointer(), std::size_t{1} << 40),
                        "in one allocation on cuda:0"));
  TestBuffer& host = allocate(initiator, kHost, zeros(64));
  EXPECT_TRUE(failsWith(initiator->registerLocalMemory(host.pointer(), host.size(),
                                                       MemoryOptions{.location = "cuda:0"}),
                        "names a GPU"));
}

}  // namespace
}  // namespace moonquake::test
