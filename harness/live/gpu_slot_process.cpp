#include "harness/live/gpu_slot_process.h"

#include <moonquake/internal/soft_cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>
#include <system_error>

#include "harness/gpu/pattern_filler.h"
#include "harness/live/protocol/rpc_methods.h"
#include "harness/live/wait_timer.h"
#include "harness/process/child_exit.h"

namespace moonquake::live {
namespace {

constexpr std::size_t kKeeperOutputCapacity = 1 << 20;
// CUDA can take many seconds to start, on a machine with many GPUs and no daemon.
constexpr Duration kKeeperPatience = std::chrono::minutes(2);

/// In the keeper's process.
class Keeping {
 public:
  explicit Keeping(GpuKind kind) : kind_(kind) {}

  std::string start() {
    try {
      cuda_ = kind_ == GpuKind::kSoft ? SoftCuda::create() : Cuda::system();
      copier_.emplace(*cuda_);
      painter_ = kind_ == GpuKind::kSoft ? gpu::makeCopyingPainter(*copier_)
                                         : gpu::makeKernelPainter(*cuda_, *copier_);
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

  void adopt(const Cuda::IpcHandle& handle, std::size_t size) {
    const std::uint64_t old = base_;
    gpu::insist(cuda_->openIpc(0, handle, base_));
    if (old == 0) return;
    copier_->copy({base_, old, size});
    gpu::insist(cuda_->closeIpc(0, old));
  }

  void fill(const harness::Pattern& pattern, harness::Stamp stamp, std::size_t slot,
            std::size_t begin, std::size_t end) {
    painter_->fill(pattern, stamp, at(slot), begin, end);
  }

  std::size_t mismatch(const harness::Pattern& pattern, harness::Stamp stamp, std::size_t slot,
                       std::size_t begin, std::size_t end) {
    return painter_->mismatch(pattern, stamp, at(slot), begin, end);
  }

  std::uint64_t word(std::size_t offset) {
    std::uint64_t found = 0;
    copier_->read(&found, at(offset), sizeof found);
    return found;
  }

 private:
  std::uint64_t at(std::size_t offset) const {
    if (base_ == 0) throw std::runtime_error("the node has not allocated its slots");
    return base_ + offset;
  }

  const GpuKind kind_;
  std::shared_ptr<Cuda> cuda_;
  std::optional<gpu::Copier> copier_;
  std::unique_ptr<gpu::Painter> painter_;
  std::uint64_t base_ = 0;
};

struct KeeperMethods : Methods<&Keeping::start, &Keeping::adopt, &Keeping::fill, &Keeping::mismatch,
                               &Keeping::word> {};

[[noreturn]] void beKeeper(GpuKind kind, int socket) noexcept {
  // What it has inherited would keep other nodes' channels open.
  close_range(STDERR_FILENO + 1, socket - 1, 0);
  close_range(socket + 1, ~0U, 0);
  Channel channel(socket);
  Keeping keeping(kind);
  try {
    while (const auto call = channel.await()) {
      channel.send({.kind = Frame::Kind::kReply, .body = serve<KeeperMethods>(*call, keeping)});
    }
  } catch (const std::runtime_error& error) {
    std::fputs(error.what(), stderr);
  }
  _exit(1);
}

}  // namespace

GpuKeeper::GpuKeeper(GpuKind kind) : GpuKeeper(kind, harness::Descriptor::socketPair()) {}

GpuKeeper::GpuKeeper(GpuKind kind, std::pair<harness::Descriptor, harness::Descriptor> sockets)
    : socket_(std::move(sockets.first)),
      output_(harness::Descriptor::memory(kKeeperOutputCapacity)),
      pid_(harness::forkChild(output_, SIGKILL)) {
  if (pid_ == 0) beKeeper(kind, sockets.second.get());
}

GpuKeeper::~GpuKeeper() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

template <auto Method, typename... Args>
auto GpuKeeper::call(const Args&... args) {
  channel_.send(KeeperMethods::frame<Method>(Frame::Kind::kCall, args...));
  for (Patience waiting; waiting.spent() < kKeeperPatience;) {
    if (channel_.readable(Patience::kStep) && !channel_.receive()) break;
    if (const auto reply = channel_.take()) return decode<ResultOf<Method>>(reply->body);
  }
  throw std::system_error(std::make_error_code(std::errc::io_error),
                          "cannot reach the slots on the GPU: " + output_.written());
}

std::string GpuKeeper::start() { return call<&Keeping::start>(); }

void GpuKeeper::adopt(const Cuda::IpcHandle& handle, std::size_t size) {
  call<&Keeping::adopt>(handle, size);
}

void GpuKeeper::fill(const harness::Pattern& pattern, harness::Stamp stamp, std::size_t slot,
                     std::size_t begin, std::size_t end) {
  call<&Keeping::fill>(pattern, stamp, slot, begin, end);
}

std::size_t GpuKeeper::mismatch(const harness::Pattern& pattern, harness::Stamp stamp,
                                std::size_t slot, std::size_t begin, std::size_t end) {
  return call<&Keeping::mismatch>(pattern, stamp, slot, begin, end);
}

std::uint64_t GpuKeeper::word(std::size_t offset) { return call<&Keeping::word>(offset); }

}  // namespace moonquake::live
