// A fixture of two real engines whose memory is on GPUs, either software CUDA's or the machine's
// own.
#pragma once

#include <moonquake/forwarding_verbs.h>
#include <moonquake/internal/soft_cuda.h>
#include <unistd.h>

#include <condition_variable>
#include <set>

#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {

using CudaCall = SoftCuda::Call;

/// Counts the calls to software CUDA, and can block or fail those of one kind.
class CudaFaultControls {
 public:
  SoftCuda::Hook hook() {
    return [this](CudaCall call) {
      std::unique_lock lock(mutex_);
      ++counts_[call];
      changed_.wait(lock, [&] { return !held_.contains(call); });
      return failing_.contains(call) ? Status::Unavailable("the GPU is broken") : Status();
    };
  }

  /// `hold` and `fail` last until `reset`. Each restarts the count of such calls.
  void hold(CudaCall call) { change(held_, call); }
  void fail(CudaCall call) { change(failing_, call); }
  void reset() {
    const std::lock_guard lock(mutex_);
    held_.clear();
    failing_.clear();
    changed_.notify_all();
  }

  int operator[](CudaCall call) {
    const std::lock_guard lock(mutex_);
    return counts_[call];
  }
  bool awaitCall(CudaCall call) {
    return eventually([&] { return (*this)[call] > 0; });
  }

 private:
  void change(std::set<CudaCall>& calls, CudaCall call) {
    const std::lock_guard lock(mutex_);
    calls.insert(call);
    counts_[call] = 0;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<CudaCall> held_, failing_;
  std::map<CudaCall, int> counts_;
};

/// A buffer on a GPU, or on the host if `gpu` is -1. A test accesses it only by copying.
class TestBuffer {
 public:
  TestBuffer(Cuda& cuda, int gpu, const std::string& content)
      : cuda_(cuda), gpu_(gpu), host_(content) {
    base_ = addressOf(host_.data());
    if (gpu < 0) return;
    EXPECT_OK(cuda.allocate(gpu, size(), base_));
    copy({base_, addressOf(host_.data()), size()});
  }
  ~TestBuffer() {
    if (gpu_ < 0) return;
    EXPECT_OK(cuda_.free(gpu_, base_));
  }
  TestBuffer(const TestBuffer&) = delete;
  TestBuffer& operator=(const TestBuffer&) = delete;

  std::uint64_t at(std::size_t offset = 0) const { return base_ + offset; }
  void* pointer(std::size_t offset = 0) const { return reinterpret_cast<void*>(at(offset)); }
  std::size_t size() const { return host_.size(); }

  const std::string& read() {
    if (gpu_ >= 0) copy({addressOf(host_.data()), base_, size()});
    return host_;
  }
  bool allZero() { return read().find_first_not_of('\0') == std::string::npos; }

 private:
  void copy(const CudaCopy& what) {
    std::unique_ptr<CudaStream> stream;
    ASSERT_OK(cuda_.makeStream(gpu_, stream));
    EXPECT_OK(stream->copy({&what, 1}));
    EXPECT_OK(stream->synchronize());
  }

  Cuda& cuda_;
  const int gpu_;
  std::string host_;
  std::uint64_t base_ = 0;
};

/// A driver without dmabuf support. If `peermem` is set, its `regMr` accepts GPU addresses.
class NoDmabufVerbs final : public ForwardingVerbs {
 public:
  NoDmabufVerbs(std::shared_ptr<Verbs> inner, Cuda& cuda, bool peermem)
      : ForwardingVerbs(std::move(inner)), cuda_(cuda), peermem_(peermem) {}

  ibv_mr* regDmabufMr(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int) override {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  ibv_mr* regMr(ibv_pd* pd, void* address, std::size_t length, int access) override {
    const auto allocation = peermem_ ? cuda_.find(addressOf(address)) : std::nullopt;
    if (!allocation) return inner().regMr(pd, address, length, access);
    int fd = -1;
    EXPECT_OK(cuda_.exportDmabuf(allocation->device, allocation->base, allocation->length, fd));
    ibv_mr* mr = inner().regDmabufMr(pd, addressOf(address) - allocation->base, length,
                                     addressOf(address), fd, access);
    close(fd);
    return mr;
  }

 private:
  Cuda& cuda_;
  const bool peermem_;
};

/// One way of moving GPU memory between two engines: a transport, and what its NIC supports.
struct GpuTransferPath {
  enum GpuDirectMode : std::uint8_t { kDmabuf, kPeermem, kNeither, kHardware };

  const char* name;
  TransportType transport;
  GpuDirectMode nic = kNeither;
  bool real_gpu = false;
};

inline void PrintTo(const GpuTransferPath& path, std::ostream* out) { *out << path.name; }
inline std::string nameOfPath(const testing::TestParamInfo<GpuTransferPath>& info) {
  return info.param.name;
}

inline constexpr GpuTransferPath kOverTcp{"tcp", TCP};
inline constexpr GpuTransferPath kStagedRdma{"rdma_staged", RDMA};
inline constexpr GpuTransferPath kDmabufRdma{"rdma_dmabuf", RDMA, GpuTransferPath::kDmabuf};
inline constexpr GpuTransferPath kOverIpc{"ipc", NVLINK};

struct GpuEngineNode {
  CudaFaultControls controls;
  std::shared_ptr<SoftCuda> soft;  ///< Null on a real GPU.
  std::shared_ptr<Cuda> cuda;
  std::shared_ptr<Env> env;  ///< If set, it replaces the system's Env.
  std::shared_ptr<SoftRdma> device;
  std::shared_ptr<Verbs> verbs;  ///< If set, it replaces `device`.
  EventCounts events;
  std::vector<std::unique_ptr<TestBuffer>> buffers;
  std::unique_ptr<TransferEngine> engine;
  decltype(EngineOptions::wrap_transport) wrap;

  TransferEngine* operator->() const { return engine.get(); }
};

/// Only the transport of the test's GpuTransferPath is enabled.
class GpuEnginePairTest : public testing::TestWithParam<GpuTransferPath> {
 protected:
  static constexpr int kHost = -1;

  void SetUp() override {
    if (GetParam().real_gpu) {
      Cuda::Device description;
      const Status status = Cuda::system()->describe(0, description);
      if (!status.ok()) GTEST_SKIP() << "it needs a GPU: " << status.message();
    }
    if (GetParam().nic == GpuTransferPath::kHardware && Verbs::system()->deviceNames().empty()) {
      GTEST_SKIP() << "it needs an RDMA device";
    }
    std::uint16_t host = 0;
    for (GpuEngineNode* node : {&initiator, &target}) {
      node->device =
          network->addHost({.gids = {softGid(host, 0), softGid(host, 1)}, .on_misuse = misuse});
      ++host;
      installGpus(*node, Cuda::GpuDirectWriteSupport::kNeedFlush);
    }
  }

  void TearDown() override {
    for (GpuEngineNode* node : {&initiator, &target}) node->controls.reset();
    for (GpuEngineNode* node : {&initiator, &target}) node->engine.reset();
    for (GpuEngineNode* node : {&initiator, &target}) {
      node->buffers.clear();
      if (!node->soft) continue;
      EXPECT_EQ(node->device->counts(), VerbsCounts{});
      EXPECT_EQ(node->soft->counts(), SoftCudaCounts{});
    }
  }

  static void misuse(const std::string& what) { ADD_FAILURE() << "misuse: " << what; }

  /// Gives the node two GPUs, and starts its engine. The node must have no buffers yet.
  void installGpus(GpuEngineNode& node, Cuda::GpuDirectWriteSupport writes) {
    node.engine.reset();
    node.cuda = Cuda::system();
    if (!GetParam().real_gpu) {
      node.cuda = node.soft =
          SoftCuda::create({{{"0000:01:00.0", writes}, {"0000:02:00.0", writes}}, misuse});
      node.soft->setHook(node.controls.hook());
    }
    start(node);
  }

  void start(GpuEngineNode& node, const SettingsMap& settings = {}) {
    SettingsMap defaults = {{"transports/rdma/watchdog", "1s"},
                            {"transfer_timeout", "60s"},
                            {"control_timeout", "30s"},
                            {"log_level", "off"}};
    for (const TransportType type : {RDMA, TCP, NVLINK}) {
      defaults["transports/" + std::string(toString(type)) + "/enable"] =
          type == GetParam().transport ? "true" : "false";
    }
    std::shared_ptr<Verbs> verbs = node.verbs ? node.verbs : node.device;
    if (GetParam().nic == GpuTransferPath::kHardware) {
      verbs = Verbs::system();
    } else if (GetParam().nic != GpuTransferPath::kDmabuf) {
      verbs = std::make_shared<NoDmabufVerbs>(verbs, *node.cuda,
                                              GetParam().nic == GpuTransferPath::kPeermem);
    }
    node.engine.reset();
    node.engine = std::make_unique<TransferEngine>(makeConfig(settings, defaults),
                                                   EngineOptions{.env = node.env,
                                                                 .verbs = verbs,
                                                                 .observer = node.events.observer(),
                                                                 .wrap_transport = node.wrap,
                                                                 .cuda = node.cuda});
    ASSERT_OK(node->startStatus());
  }

  static TestBuffer& allocate(GpuEngineNode& node, int gpu, const std::string& content) {
    return *node.buffers.emplace_back(std::make_unique<TestBuffer>(*node.cuda, gpu, content));
  }
  static TestBuffer& allocateAndRegister(GpuEngineNode& node, int gpu, const std::string& content,
                                         Permission perm = kGlobalReadWrite) {
    TestBuffer& buffer = allocate(node, gpu, content);
    EXPECT_OK(node->registerLocalMemory(buffer.pointer(), buffer.size(), perm));
    return buffer;
  }
  static std::string zeros(std::size_t size) {
    std::string bytes(size, 0);
    return bytes;
  }

  void open() { ASSERT_OK(initiator->openSegment(segment, target->getSegmentName())); }

  Request wholeBufferRequest(Request::OpCode opcode, const TestBuffer& local,
                             const TestBuffer& remote) const {
    return {opcode, local.pointer(), segment, remote.at(), local.size()};
  }

  BatchID submit(const std::vector<Request>& requests) {
    const BatchID batch = initiator->allocateBatch(requests.size());
    EXPECT_OK(initiator->submitTransfer(batch, requests));
    return batch;
  }

  TransferStatusEnum poll(BatchID batch) {
    TransferStatus status;
    EXPECT_OK(initiator->getTransferStatus(batch, status));
    return status.s;
  }

  /// Waits for the batch, frees it, and returns the report of its first task.
  TaskReport finish(BatchID batch) {
    const bool completed = initiator->waitTransferCompletion(batch).ok();
    TaskReport report;
    EXPECT_OK(initiator->getTaskReport(batch, 0, report));
    EXPECT_OK(initiator->freeBatch(batch));
    EXPECT_EQ(completed, report.reason == Reason::kNone) << toString(report);
    return report;
  }
  Reason run(const Request& request) { return finish(submit({request})).reason; }

  std::shared_ptr<SoftSwitch> network = SoftSwitch::create(Env::system());
  GpuEngineNode initiator, target;
  SegmentID segment = 0;
};

}  // namespace moonquake::test
