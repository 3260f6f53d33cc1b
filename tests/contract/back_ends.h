// The transports that the contract suite runs on. To add one, add a row to `backEnds`.
#pragma once

#include <moonquake/engine.h>
#include <moonquake/internal/soft_cuda.h>
#include <moonquake/soft_rdma.h>

#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/testing/engine_fixture.h"
#include "engine/testing/files.h"

namespace moonquake::test {

/// The devices that one test's two engines run on. Each test gets a new instance.
class BackEndEnvironment {
 public:
  virtual ~BackEndEnvironment() = default;

  /// Returns why the back end cannot run on this machine, or "".
  virtual std::string skipReason() { return ""; }
  /// This is called each time an engine starts. Host 0 is the initiator, and host 1 its target.
  virtual void configure(std::uint16_t /*host*/, EngineOptions& /*options*/) {}
  /// Copies to or from a test buffer. One side of the copy is always host memory.
  virtual void copy(void* to, const void* from, std::size_t size) { std::memcpy(to, from, size); }
  /// This is called once the engines have been destroyed.
  virtual void expectNoLeaks() {}
};

class SoftRdmaEnvironment : public BackEndEnvironment {
 public:
  void configure(std::uint16_t host, EngineOptions& options) override {
    const auto fail = [](const std::string& what) { ADD_FAILURE() << "misuse: " << what; };
    std::shared_ptr<SoftRdma>& device = devices_[host];
    if (!device) {
      device = network_->addHost({.gids = {softGid(host, 0), softGid(host, 1)}, .on_misuse = fail});
    }
    options.verbs = device;
  }

  void expectNoLeaks() override {
    for (const auto& [host, device] : devices_) EXPECT_EQ(device->counts(), VerbsCounts{});
  }

 private:
  std::shared_ptr<SoftSwitch> network_ = SoftSwitch::create(Env::system());
  std::map<std::uint16_t, std::shared_ptr<SoftRdma>> devices_;
};

/// Gives each engine a software CUDA as well.
class SoftCudaEnvironment final : public SoftRdmaEnvironment {
 public:
  void configure(std::uint16_t host, EngineOptions& options) override {
    SoftRdmaEnvironment::configure(host, options);
    const auto fail = [](const std::string& what) { ADD_FAILURE() << "misuse: " << what; };
    if (!cudas_[host]) cudas_[host] = SoftCuda::create({.on_misuse = fail});
    options.cuda = cudas_[host];
  }

  void copy(void* to, const void* from, std::size_t size) override {
    const CudaCopy what{addressOf(to), addressOf(from), size};
    for (const auto& [host, cuda] : cudas_) {
      if (!cuda->find(what.to) && !cuda->find(what.from)) continue;
      std::unique_ptr<CudaStream> stream;
      ASSERT_OK(cuda->makeStream(0, stream));
      EXPECT_OK(stream->copy({&what, 1}));
      EXPECT_OK(stream->synchronize());
      return;
    }
    std::memcpy(to, from, size);
  }

  void expectNoLeaks() override {
    SoftRdmaEnvironment::expectNoLeaks();
    for (const auto& [host, cuda] : cudas_) EXPECT_EQ(cuda->counts(), SoftCudaCounts{});
  }

 private:
  std::map<std::uint16_t, std::shared_ptr<SoftCuda>> cudas_;
};

class FileEnvironment final : public BackEndEnvironment {
 public:
  std::string skipReason() override { return whyNoFileSegments(); }
};

template <typename Environment>
std::unique_ptr<BackEndEnvironment> makeEnvironment() {
  return std::make_unique<Environment>();
}

struct TransportBackEnd {
  std::string name;
  TransportType type;  ///< The only transport that is enabled. With IOURING, the target is a file.
  std::unique_ptr<BackEndEnvironment> (*make_environment)() = makeEnvironment<BackEndEnvironment>;
  std::string initiator_location = "*";  ///< These are passed to `allocateLocalMemory`.
  std::string target_location = "*";
  SettingsMap settings{};
  /// Whether the buffers are on the heap, and do not come from `allocateLocalMemory`.
  bool on_heap = false;
};

inline std::vector<TransportBackEnd> backEnds() {
  return {
      {"rdma", RDMA, makeEnvironment<SoftRdmaEnvironment>},
      {"tcp", TCP},
      {"shm", SHM},
      {.name = "shm_ring",
       .type = SHM,
       .settings = {{"transports/shm/ring", "true"}},
       .on_heap = true},
      {"file", IOURING, makeEnvironment<FileEnvironment>},
      {"cuda_ipc", NVLINK, makeEnvironment<SoftCudaEnvironment>, "cuda:0", "cuda:0"},
      {"cuda_direct", RDMA, makeEnvironment<SoftCudaEnvironment>, "cuda:0", "cuda:0"},
      {"cuda_staged",
       RDMA,
       makeEnvironment<SoftCudaEnvironment>,
       "cuda:0",
       "cuda:0",
       {{"transports/rdma/gpu_direct", "false"}}},
      {"cuda_tcp", TCP, makeEnvironment<SoftCudaEnvironment>, "cuda:0", "cuda:0"},
  };
}

}  // namespace moonquake::test
