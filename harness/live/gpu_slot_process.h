// A process that fills and checks a node's slots while they are on a GPU. It maps the node's
// allocation by IPC, so it works while the node is frozen or dead. The harness cannot do that
// itself: a process that has started CUDA can fork no child that uses it.
#pragma once

#include <moonquake/internal/cuda.h>
#include <sys/types.h>

#include <cstdint>
#include <string>

#include "harness/live/protocol/node_config.h"
#include "harness/live/protocol/rpc_socket.h"
#include "harness/process/checked_fd.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::live {

/// Each call waits for the process, and throws std::system_error if that has failed. A slot is
/// named by its offset in the node's memory.
class GpuKeeper {
 public:
  /// Forks, so the caller must have no other threads.
  explicit GpuKeeper(GpuKind kind);
  ~GpuKeeper();
  GpuKeeper(const GpuKeeper&) = delete;
  GpuKeeper& operator=(const GpuKeeper&) = delete;

  /// First of all. Why there is no GPU to use, or "".
  std::string start();
  /// Takes up the allocation of a node's new life, and gives it the bytes of the last.
  void adopt(const Cuda::IpcHandle& handle, std::size_t size);

  void fill(const harness::Pattern& pattern, harness::Stamp stamp, std::size_t slot,
            std::size_t begin, std::size_t end);
  std::size_t mismatch(const harness::Pattern& pattern, harness::Stamp stamp, std::size_t slot,
                       std::size_t begin, std::size_t end);
  std::uint64_t word(std::size_t offset);

 private:
  GpuKeeper(GpuKind kind, std::pair<harness::Descriptor, harness::Descriptor> sockets);

  template <auto Method, typename... Args>
  auto call(const Args&... args);

  harness::Descriptor socket_;
  harness::Descriptor output_;
  Channel channel_{socket_.get()};
  pid_t pid_ = -1;
};

}  // namespace moonquake::live
