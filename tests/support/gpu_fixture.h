// Two real engines whose memory is on GPUs: the stand-in's, or the machine's own.
#pragma once

#include <moonquake/forwarding_verbs.h>
#include <moonquake/internal/soft_cuda.h>
#include <unistd.h>

#include <condition_variable>
#include <set>

#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {

using CudaCall = SoftCuda::Call;

/// Counts the stand-in's calls, and holds up or fails those of a kind.
class CudaControls {
 public:
  SoftCuda::Hook hook() {
    return [this](CudaCall call) {
      std::unique_lock lock(mutex_);
      ++counts_[call];
      changed_.wait(lock, [&] { return !held_.contains(call); });
      return failing_.contains(call) ? Status::Unavailable("the GPU is broken") : Status();
    };
  }

  /// Until `mend`. The count of such calls starts again.
  void hold(CudaCall call) { change(held_, call); }
  void fail(CudaCall call) { change(failing_, call); }
  void mend() {
    const std::lock_guard lock(mutex_);
    held_.clear();
    failing_.clear();
    changed_.notify_all();
  }

  int operator[](CudaCall call) {
    const std::lock_guard lock(mutex_);
    return counts_[call];
  }
  bool reaches(CudaCall call) {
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

/// Memory on a GPU, or for -1 on the host, which a test reaches only by copying.
class Patch {
 public:
  Patch(Cuda& cuda, int gpu, const std::string& content) : cuda_(cuda), gpu_(gpu), host_(content) {
    base_ = addressOf(host_.data());
    if (gpu < 0) return;
    EXPECT_OK(cuda.allocate(gpu, size(), base_));
    copy({base_, addressOf(host_.data()), size()});
  }
  ~Patch() {
    if (gpu_ < 0) return;
    EXPECT_OK(cuda_.free(gpu_, base_));
  }
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;

  std::uint64_t at(std::size_t offset = 0) const { return base_ + offset; }
  void* pointer(std::size_t offset = 0) const { return reinterpret_cast<void*>(at(offset)); }
  std::size_t size() const { return host_.size(); }

  const std::string& read() {
    if (gpu_ >= 0) copy({addressOf(host_.data()), base_, size()});
    return host_;
  }
  bool blank() { return read().find_first_not_of('\0') == std::string::npos; }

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

/// A driver with no dmabuf, whose ordinary registration takes a GPU's address if `peermem`.
class OlderVerbs final : public ForwardingVerbs {
 public:
  OlderVerbs(std::shared_ptr<Verbs> inner, Cuda& cuda, bool peermem)
      : ForwardingVerbs(std::move(inner)), cuda_(cuda), peermem_(peermem) {}

  ibv_mr* regDmabufMr(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int) override {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  ibv_mr* regMr(ibv_pd* pd, void* address, std::size_t length, int access) override {
    const auto whole = peermem_ ? cuda_.find(addressOf(address)) : std::nullopt;
    if (!whole) return inner().regMr(pd, address, length, access);
    int fd = -1;
    EXPECT_OK(cuda_.exportDmabuf(whole->device, whole->base, whole->length, fd));
    ibv_mr* mr = inner().regDmabufMr(pd, addressOf(address) - whole->base, length,
                                     addressOf(address), fd, access);
    close(fd);
    return mr;
  }

 private:
  Cuda& cuda_;
  const bool peermem_;
};

struct GpuPath {
  enum Nic : std::uint8_t { kDmabuf, kPeermem, kNeither, kHardware };

  const char* name;
  TransportType transport;
  Nic nic = kNeither;
  bool real_gpu = false;
};

inline void PrintTo(const GpuPath& path, std::ostream* out) { *out << path.name; }
inline std::string nameOfPath(const testing::TestParamInfo<GpuPath>& info) {
  return info.param.name;
}

inline constexpr GpuPath kOverTcp{"tcp", TCP};
inline constexpr GpuPath kStagedRdma{"rdma_staged", RDMA};
inline constexpr GpuPath kDmabufRdma{"rdma_dmabuf", RDMA, GpuPath::kDmabuf};
inline constexpr GpuPath kOverIpc{"ipc", NVLINK};

struct GpuNode {
  CudaControls controls;
  std::shared_ptr<SoftCuda> soft;  ///< Null on a real GPU.
  std::shared_ptr<Cuda> cuda;
  std::shared_ptr<Env> env;  ///< In place of the system's, if set.
  std::shared_ptr<SoftRdma> device;
  std::shared_ptr<Verbs> verbs;  ///< In place of the device, if set.
  EventCounts events;
  std::vector<std::unique_ptr<Patch>> patches;
  std::unique_ptr<TransferEngine> engine;
  decltype(EngineOptions::wrap_transport) wrap;

  TransferEngine* operator->() const { return engine.get(); }
};

/// Only the path's transport is enabled.
class GpuPeers : public testing::TestWithParam<GpuPath> {
 protected:
  static constexpr int kHost = -1;

  void SetUp() override {
    if (GetParam().real_gpu) {
      Cuda::Device description;
      const Status status = Cuda::system()->describe(0, description);
      if (!status.ok()) GTEST_SKIP() << "it needs a GPU: " << status.message();
    }
    if (GetParam().nic == GpuPath::kHardware && Verbs::system()->deviceNames().empty()) {
      GTEST_SKIP() << "it needs an RDMA device";
    }
    std::uint16_t host = 0;
    for (GpuNode* node : {&near, &far}) {
      node->device =
          network->addHost({.gids = {softGid(host, 0), softGid(host, 1)}, .on_misuse = misuse});
      ++host;
      plugIn(*node, Cuda::NicWrites::kNeedFlush);
    }
  }

  void TearDown() override {
    for (GpuNode* node : {&near, &far}) node->controls.mend();
    for (GpuNode* node : {&near, &far}) node->engine.reset();
    for (GpuNode* node : {&near, &far}) {
      node->patches.clear();
      if (!node->soft) continue;
      EXPECT_EQ(node->device->counts(), VerbsCounts{});
      EXPECT_EQ(node->soft->counts(), SoftCudaCounts{});
    }
  }

  static void misuse(const std::string& what) { ADD_FAILURE() << "misuse: " << what; }

  /// Gives it two GPUs, and starts it. It must have no memory yet.
  void plugIn(GpuNode& node, Cuda::NicWrites writes) {
    node.engine.reset();
    node.cuda = Cuda::system();
    if (!GetParam().real_gpu) {
      node.cuda = node.soft =
          SoftCuda::create({{{"0000:01:00.0", writes}, {"0000:02:00.0", writes}}, misuse});
      node.soft->setHook(node.controls.hook());
    }
    start(node);
  }

  void start(GpuNode& node, const Settings& settings = {}) {
    Settings defaults = {{"transports/rdma/watchdog", "1s"},
                         {"transfer_timeout", "60s"},
                         {"control_timeout", "30s"},
                         {"log_level", "off"}};
    for (const TransportType type : {RDMA, TCP, NVLINK}) {
      defaults["transports/" + std::string(toString(type)) + "/enable"] =
          type == GetParam().transport ? "true" : "false";
    }
    std::shared_ptr<Verbs> verbs = node.verbs ? node.verbs : node.device;
    if (GetParam().nic == GpuPath::kHardware) {
      verbs = Verbs::system();
    } else if (GetParam().nic != GpuPath::kDmabuf) {
      verbs = std::make_shared<OlderVerbs>(verbs, *node.cuda, GetParam().nic == GpuPath::kPeermem);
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

  static Patch& allocate(GpuNode& node, int gpu, const std::string& content) {
    return *node.patches.emplace_back(std::make_unique<Patch>(*node.cuda, gpu, content));
  }
  static Patch& offer(GpuNode& node, int gpu, const std::string& content,
                      Permission perm = kGlobalReadWrite) {
    Patch& patch = allocate(node, gpu, content);
    EXPECT_OK(node->registerLocalMemory(patch.pointer(), patch.size(), perm));
    return patch;
  }
  static std::string zeros(std::size_t size) {
    std::string bytes(size, 0);
    return bytes;
  }

  void open() { ASSERT_OK(near->openSegment(segment, far->getSegmentName())); }

  Request whole(Request::OpCode opcode, const Patch& local, const Patch& remote) const {
    return {opcode, local.pointer(), segment, remote.at(), local.size()};
  }

  BatchID submit(const std::vector<Request>& requests) {
    const BatchID batch = near->allocateBatch(requests.size());
    EXPECT_OK(near->submitTransfer(batch, requests));
    return batch;
  }

  TransferStatusEnum poll(BatchID batch) {
    TransferStatus status;
    EXPECT_OK(near->getTransferStatus(batch, status));
    return status.s;
  }

  /// Of its first task, once the batch has ended.
  TaskReport finish(BatchID batch) {
    const bool completed = near->waitTransferCompletion(batch).ok();
    TaskReport report;
    EXPECT_OK(near->getTaskReport(batch, 0, report));
    EXPECT_OK(near->freeBatch(batch));
    EXPECT_EQ(completed, report.reason == Reason::kNone) << toString(report);
    return report;
  }
  Reason run(const Request& request) { return finish(submit({request})).reason; }

  std::shared_ptr<SoftSwitch> network = SoftSwitch::create(Env::system());
  GpuNode near, far;
  SegmentID segment = 0;
};

}  // namespace moonquake::test
