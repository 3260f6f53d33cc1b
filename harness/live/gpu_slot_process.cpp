#include "harness/live/gpu_slot_process.h"

#include <moonquake/internal/soft_cuda.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <system_error>

#include "engine/util/wait_timer.h"
#include "faultproxy/rpc/methods.h"
#include "harness/gpu/pattern_filler.h"

namespace moonquake::live {
namespace {

constexpr std::size_t kGpuProcessOutputBytes = 1 << 20;
// CUDA can take many seconds to start, on a machine with many GPUs and no persistence daemon.
constexpr Duration kGpuCallTimeout = std::chrono::minutes(2);

/// Implements GpuSlotProcess's calls, in the helper process.
class GpuSlotServer {
 public:
  explicit GpuSlotServer(GpuKind kind) : kind_(kind) {}

  std::string start() {
    try {
      cuda_ = kind_ == GpuKind::kSoft ? SoftCuda::create() : Cuda::system();
      copier_.emplace(*cuda_);
      filler_ = kind_ == GpuKind::kSoft ? gpu::makeCopyingFiller(*copier_)
                                        : gpu::makeKernelFiller(*cuda_, *copier_);
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

  void attach(const Cuda::IpcHandle& handle, std::size_t size) {
    const std::uint64_t old = base_;
    gpu::throwIfError(cuda_->openIpc(0, handle, base_));
    if (old == 0) return;
    copier_->copy({base_, old, size});
    gpu::throwIfError(cuda_->closeIpc(0, old));
  }

  void fill(const harness::DataPattern& pattern, harness::PatternTag tag, std::size_t slot,
            std::size_t begin, std::size_t end) {
    filler_->fill(pattern, tag, addressOf(slot), begin, end);
  }

  std::size_t mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                       std::size_t slot, std::size_t begin, std::size_t end) {
    return filler_->mismatch(pattern, tag, addressOf(slot), begin, end);
  }

  std::uint64_t word(std::size_t offset) {
    std::uint64_t found = 0;
    copier_->read(&found, addressOf(offset), sizeof found);
    return found;
  }

 private:
  std::uint64_t addressOf(std::size_t offset) const {
    if (base_ == 0) throw std::runtime_error("the node has not allocated its slots");
    return base_ + offset;
  }

  const GpuKind kind_;
  std::shared_ptr<Cuda> cuda_;
  std::optional<gpu::BlockingCopier> copier_;
  std::unique_ptr<gpu::PatternFiller> filler_;
  std::uint64_t base_ = 0;
};

struct GpuSlotRpcMethods
    : rpc::MethodTable<&GpuSlotServer::start, &GpuSlotServer::attach, &GpuSlotServer::fill,
                       &GpuSlotServer::mismatch, &GpuSlotServer::word> {};

[[noreturn]] void runGpuSlotServer(GpuKind kind, int socket) noexcept {
  // Inherited descriptors would keep other nodes' RPC sockets open.
  close_range(STDERR_FILENO + 1, socket - 1, 0);
  close_range(socket + 1, ~0U, 0);
  rpc::Socket rpc_socket(socket);
  GpuSlotServer server(kind);
  try {
    while (const auto call = rpc_socket.waitForFrame()) {
      rpc_socket.send({.kind = rpc::Frame::Kind::kReply,
                       .body = rpc::dispatchCall<GpuSlotRpcMethods>(*call, server)});
    }
  } catch (const std::runtime_error& error) {
    std::fputs(error.what(), stderr);
  }
  _exit(1);
}

}  // namespace

GpuSlotProcess::GpuSlotProcess(GpuKind kind) : GpuSlotProcess(kind, harness::makeSocketPair()) {}

GpuSlotProcess::GpuSlotProcess(GpuKind kind, std::pair<FileDescriptor, FileDescriptor> sockets)
    : socket_(std::move(sockets.first)),
      output_(harness::makeMemoryFile(kGpuProcessOutputBytes)),
      child_(ChildProcess::fork([&]() -> int { runGpuSlotServer(kind, sockets.second.fd()); },
                                {.output = output_.fd()})) {}

template <auto Method, typename... Args>
auto GpuSlotProcess::call(const Args&... args) {
  rpc_socket_.send(GpuSlotRpcMethods::makeFrame<Method>(rpc::Frame::Kind::kCall, args...));
  for (SuspendTolerantStopwatch timer; timer.elapsed() < kGpuCallTimeout;) {
    if (rpc_socket_.readable(SuspendTolerantStopwatch::kPollInterval) && !rpc_socket_.receive())
      break;
    if (const auto reply = rpc_socket_.nextFrame())
      return rpc::decode<rpc::ResultOf<Method>>(reply->body);
  }
  throw std::system_error(std::make_error_code(std::errc::io_error),
                          "cannot reach the slots on the GPU: " + harness::readWritten(output_));
}

std::string GpuSlotProcess::start() { return call<&GpuSlotServer::start>(); }

void GpuSlotProcess::attach(const Cuda::IpcHandle& handle, std::size_t size) {
  call<&GpuSlotServer::attach>(handle, size);
}

void GpuSlotProcess::fill(const harness::DataPattern& pattern, harness::PatternTag tag,
                          std::size_t slot, std::size_t begin, std::size_t end) {
  call<&GpuSlotServer::fill>(pattern, tag, slot, begin, end);
}

std::size_t GpuSlotProcess::mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                                     std::size_t slot, std::size_t begin, std::size_t end) {
  return call<&GpuSlotServer::mismatch>(pattern, tag, slot, begin, end);
}

std::uint64_t GpuSlotProcess::word(std::size_t offset) {
  return call<&GpuSlotServer::word>(offset);
}

}  // namespace moonquake::live
