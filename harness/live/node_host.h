// A node's machine. It owns the node's memory and port, which outlive the node's processes, and the
// process that is currently running. It lives in the harness's own process or, with a launcher, in
// the agent's.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/util/child_process.h"
#include "faultproxy/rpc/methods.h"
#include "faultproxy/rpc/socket.h"
#include "harness/live/external_slots.h"
#include "harness/live/gpu_slot_process.h"
#include "harness/live/protocol/node_config.h"
#include "harness/process/file_io.h"
#include "harness/process/process_log.h"
#include "harness/workload/arena.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::live {

struct NodeHostInfo {
  std::string address;
  std::uint16_t control_port = 0;
  std::string kernel_id;  ///< It is equal for hosts whose software devices can reach each other.

  auto fields() { return std::tie(address, control_port, kernel_id); }
};

enum class ProcessEndMode : std::uint8_t {
  kKill,
  kExit,  ///< The process gets no more calls, and is given time to exit.
  kHung,  ///< Each of its threads prints its stack, and then it is killed.
};

/// How a node's process ended, and what it left unread.
struct NodeExitReport {
  ProcessEndMode mode{};  ///< It is kHung if the process did not exit in time.
  int status = 0;         ///< The status from `waitpid`.
  std::string output;
  std::vector<rpc::Frame> unread_frames;

  auto fields() { return std::tie(mode, status, output, unread_frames); }
};

/// A failed system call throws std::system_error.
class NodeHost {
 public:
  explicit NodeHost(std::string address, NodeForkHooks fork_hooks = {});
  NodeHost(const NodeHost&) = delete;
  NodeHost& operator=(const NodeHost&) = delete;

  NodeHostInfo info() const;
  std::vector<std::string> realDevices() const;

  /// Maps the node's slots; call it only once. Returns an empty span if there is not enough address
  /// space.
  std::span<std::byte> map(std::size_t size);
  /// Puts the slots on a GPU, so that the addresses from `map` are only logical ones. Returns why
  /// that is impossible, or "".
  std::string useGpu(GpuKind kind);
  /// Must be called for each incarnation of a node whose slots are on a GPU.
  void attachGpuSlots(const Cuda::IpcHandle& handle);
  // These three implement SlotMemory for this node.
  void fill(const harness::DataPattern& pattern, harness::PatternTag tag,
            std::span<std::byte> memory, std::size_t begin, std::size_t end) const;
  std::size_t mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                       std::span<const std::byte> memory, std::size_t begin, std::size_t end) const;
  std::uint64_t word(const std::byte* at) const;

  // These three forward to ExternalSlots. `endProcess` also moves the slots back.
  void moveSlotsToEngineMemory(std::span<std::byte> original, std::uint64_t address) {
    if (process_) external_slots_.moveToEngineMemory(original, process_->child.pid(), address);
  }
  void moveSlotsToFile(std::span<std::byte> original, const std::string& path) {
    external_slots_.moveToFile(original, path);
  }
  void moveSlotsBack() { external_slots_.moveBack(); }

  /// This forks, so the caller must have no other threads. The node's process dies with the
  /// caller's.
  void spawn(const LiveNodeConfig& node_config);
  /// Returns once all of the process's threads have stopped.
  void freeze();
  void thaw();
  NodeExitReport endProcess(ProcessEndMode mode, Duration timeout);

  /// Returns null while there is no process.
  rpc::Socket* rpcSocket() { return process_ ? &process_->rpc_socket : nullptr; }
  void send(const rpc::Frame& frame);
  /// Frees the memory of what the process has printed. Call it while waiting for the process.
  void collectOutput() {
    if (process_) process_->log.collect();
  }

 private:
  struct NodeProcess {
    FileDescriptor main_socket;
    FileDescriptor reply_socket;
    bool in_lockstep = false;
    harness::ProcessLog log{};
    rpc::Socket rpc_socket{main_socket.fd()};
    ChildProcess child{};
  };

  bool isCrashing();
  std::size_t offsetOf(const std::byte* at) const { return at - arena_->memory().data(); }
  bool awaitExit(Duration timeout);
  void dumpStacks(Duration timeout);

  std::string address_;
  NodeForkHooks fork_hooks_;
  FileDescriptor reserved_port_;
  std::optional<harness::Arena> arena_;
  ExternalSlots external_slots_;
  std::unique_ptr<GpuSlotProcess> gpu_slots_;
  /// It is last, so that the process is killed before its memory is released.
  std::optional<NodeProcess> process_;
};

struct HostRpcMethods
    : rpc::MethodTable<&NodeHost::info, &NodeHost::realDevices, &NodeHost::map, &NodeHost::useGpu,
                       &NodeHost::attachGpuSlots, &NodeHost::fill, &NodeHost::mismatch,
                       &NodeHost::word, &NodeHost::moveSlotsToEngineMemory,
                       &NodeHost::moveSlotsToFile, &NodeHost::moveSlotsBack, &NodeHost::spawn,
                       &NodeHost::freeze, &NodeHost::thaw, &NodeHost::endProcess> {};

}  // namespace moonquake::live
