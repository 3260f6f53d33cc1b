// A helper process that fills and checks a node's slots while they are on a GPU. It maps the node's
// allocation by CUDA IPC, so it works while the node is frozen or dead. The harness cannot do that
// itself, since a process that has started CUDA cannot fork a child that uses CUDA.
#pragma once

#include <moonquake/internal/cuda.h>

#include <cstdint>
#include <string>

#include "engine/util/child_process.h"
#include "faultproxy/rpc/socket.h"
#include "harness/live/protocol/node_config.h"
#include "harness/process/file_io.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::live {

/// Each call waits for the helper process, and throws std::system_error if that has failed. A slot
/// is identified by its offset in the node's memory.
class GpuSlotProcess {
 public:
  /// This forks, so the caller must have no other threads.
  explicit GpuSlotProcess(GpuKind kind);
  GpuSlotProcess(const GpuSlotProcess&) = delete;
  GpuSlotProcess& operator=(const GpuSlotProcess&) = delete;

  /// Must be called first. Returns why there is no usable GPU, or "".
  std::string start();
  /// Maps the allocation of a node's new incarnation, and copies the previous incarnation's bytes
  /// into it.
  void attach(const Cuda::IpcHandle& handle, std::size_t size);

  void fill(const harness::DataPattern& pattern, harness::PatternTag tag, std::size_t slot,
            std::size_t begin, std::size_t end);
  std::size_t mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                       std::size_t slot, std::size_t begin, std::size_t end);
  std::uint64_t word(std::size_t offset);

 private:
  GpuSlotProcess(GpuKind kind, std::pair<FileDescriptor, FileDescriptor> sockets);

  template <auto Method, typename... Args>
  auto call(const Args&... args);

  FileDescriptor socket_;
  FileDescriptor output_;
  rpc::Socket rpc_socket_{socket_.fd()};
  ChildProcess child_;
};

}  // namespace moonquake::live
