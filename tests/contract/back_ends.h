// The transports that the contract suite runs on. To add one, add a row.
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

/// What one test's two engines run on, made anew for each test.
class Ground {
 public:
  virtual ~Ground() = default;

  /// Why the back end cannot run on this machine, or "".
  virtual std::string lack() { return ""; }
  /// For each start of an engine: 0 is the initiator, and 1 its target.
  virtual void equip(std::uint16_t /*host*/, EngineOptions& /*options*/) {}
  /// How the test reaches a buffer. One end is host memory.
  virtual void copy(void* to, const void* from, std::size_t size) { std::memcpy(to, from, size); }
  /// Once the engines are gone.
  virtual void expectNothingLeft() {}
};

class SoftRdmaGround : public Ground {
 public:
  void equip(std::uint16_t host, EngineOptions& options) override {
    const auto fail = [](const std::string& what) { ADD_FAILURE() << "misuse: " << what; };
    std::shared_ptr<SoftRdma>& device = devices_[host];
    if (!device) {
      device = network_->addHost({.gids = {softGid(host, 0), softGid(host, 1)}, .on_misuse = fail});
    }
    options.verbs = device;
  }

  void expectNothingLeft() override {
    for (const auto& [host, device] : devices_) EXPECT_EQ(device->counts(), VerbsCounts{});
  }

 private:
  std::shared_ptr<SoftSwitch> network_ = SoftSwitch::create(Env::system());
  std::map<std::uint16_t, std::shared_ptr<SoftRdma>> devices_;
};

/// Each engine also has a stand-in for CUDA.
class SoftCudaGround final : public SoftRdmaGround {
 public:
  void equip(std::uint16_t host, EngineOptions& options) override {
    SoftRdmaGround::equip(host, options);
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

  void expectNothingLeft() override {
    SoftRdmaGround::expectNothingLeft();
    for (const auto& [host, cuda] : cudas_) EXPECT_EQ(cuda->counts(), SoftCudaCounts{});
  }

 private:
  std::map<std::uint16_t, std::shared_ptr<SoftCuda>> cudas_;
};

class FileGround final : public Ground {
 public:
  std::string lack() override { return whyNoFileSegments(); }
};

template <typename Kind>
std::unique_ptr<Ground> makeGround() {
  return std::make_unique<Kind>();
}

struct BackEnd {
  std::string name;
  TransportType type;  ///< The only one that is enabled. With IOURING the target is a file.
  std::unique_ptr<Ground> (*ground)() = makeGround<Ground>;
  std::string near_memory = "*";  ///< Locations, for `allocateLocalMemory`.
  std::string far_memory = "*";
  Settings settings{};
};

inline std::vector<BackEnd> backEnds() {
  return {
      {"rdma", RDMA, makeGround<SoftRdmaGround>},
      {"tcp", TCP},
      {"shm", SHM},
      {"file", IOURING, makeGround<FileGround>},
      {"cuda_ipc", NVLINK, makeGround<SoftCudaGround>, "cuda:0", "cuda:0"},
      {"cuda_direct", RDMA, makeGround<SoftCudaGround>, "cuda:0", "cuda:0"},
      {"cuda_staged",
       RDMA,
       makeGround<SoftCudaGround>,
       "cuda:0",
       "cuda:0",
       {{"transports/rdma/gpu_direct", "false"}}},
      {"cuda_tcp", TCP, makeGround<SoftCudaGround>, "cuda:0", "cuda:0"},
  };
}

}  // namespace moonquake::test
