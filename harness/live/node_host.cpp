#include "harness/live/node_host.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <moonquake/verbs.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <new>
#include <utility>

#include "engine/util/wait_timer.h"
#include "harness/live/node_process.h"
#include "harness/lockstep/lockstep.h"
#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"
#include "harness/process/stack_traces.h"

namespace moonquake::live {
namespace {

using harness::throwErrno;

// The socket is bound but never listens. So it refuses connections and lets the node's engine bind
// the same port, while the kernel does not hand that port out as a free one.
FileDescriptor reservePort() {
  FileDescriptor reserved =
      harness::checkFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  const int on = 1;
  const sockaddr_in any{.sin_family = AF_INET};
  if (setsockopt(reserved.fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(reserved.fd(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0) {
    throwErrno("cannot reserve a port");
  }
  return reserved;
}

bool blocksSignal(pid_t pid, int thread, int signal) {
  std::ifstream status(fmt::format("/proc/{}/task/{}/status", pid, thread));
  std::uint64_t mask = 0;
  for (std::string word; status >> word;) {
    if (word == "SigBlk:") status >> std::hex >> mask;
  }
  return (mask >> (signal - 1) & 1) != 0;
}

}  // namespace

NodeHost::NodeHost(std::string address, NodeForkHooks fork_hooks)
    : address_(std::move(address)),
      fork_hooks_(std::move(fork_hooks)),
      reserved_port_(reservePort()) {}

NodeHostInfo NodeHost::info() const {
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  getsockname(reserved_port_.fd(), reinterpret_cast<sockaddr*>(&bound), &size);

  std::array<char, 37> boot_id{};
  const FileDescriptor file =
      harness::checkFd(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), "boot_id");
  struct stat network{};
  if (read(file.fd(), boot_id.data(), boot_id.size() - 1) < 0 ||
      stat("/proc/self/ns/net", &network) != 0) {
    throwErrno("cannot read /proc");
  }
  return {address_, ntohs(bound.sin_port), fmt::format("{} {}", boot_id.data(), network.st_ino)};
}

std::vector<std::string> NodeHost::realDevices() const { return Verbs::system()->deviceNames(); }

std::span<std::byte> NodeHost::map(std::size_t size) {
  try {
    return arena_.emplace(size, harness::Arena::kShared).memory();
  } catch (const std::bad_alloc&) {
    return {};
  }
}

std::string NodeHost::useGpu(GpuKind kind) {
  gpu_slots_ = std::make_unique<GpuSlotProcess>(kind);
  return gpu_slots_->start();
}

void NodeHost::attachGpuSlots(const Cuda::IpcHandle& handle) {
  gpu_slots_->attach(handle, arena_->memory().size());
}

void NodeHost::fill(const harness::DataPattern& pattern, harness::PatternTag tag,
                    std::span<std::byte> memory, std::size_t begin, std::size_t end) const {
  if (gpu_slots_) return gpu_slots_->fill(pattern, tag, offsetOf(memory.data()), begin, end);
  pattern.fill(tag, external_slots_.resolve(memory), begin, end);
}

std::size_t NodeHost::mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                               std::span<const std::byte> memory, std::size_t begin,
                               std::size_t end) const {
  if (gpu_slots_) return gpu_slots_->mismatch(pattern, tag, offsetOf(memory.data()), begin, end);
  return pattern.mismatch(tag, external_slots_.resolve(memory), begin, end);
}

std::uint64_t NodeHost::word(const std::byte* at) const {
  return gpu_slots_ ? gpu_slots_->word(offsetOf(at))
                    : harness::DataPattern::wordAt(external_slots_.resolve(at));
}

void NodeHost::spawn(const LiveNodeConfig& node_config) {
  auto [main_socket, child_main] = harness::makeSocketPair();
  auto [reply_socket, child_replies] = harness::makeSocketPair();
  NodeProcess process{std::move(main_socket), std::move(reply_socket), node_config.in_lockstep};
  process.child = ChildProcess::fork(
      [&, main_fd = child_main.fd(), reply_fd = child_replies.fd()]() -> int {
        runNodeProcess(node_config, fork_hooks_, main_fd, reply_fd);
      },
      {.output = process.log.fd()});
  process_ = std::move(process);
}

void NodeHost::freeze() { process_->child.freeze(); }

void NodeHost::thaw() { process_->child.thaw(); }

NodeExitReport NodeHost::endProcess(ProcessEndMode mode, Duration timeout) {
  if (mode == ProcessEndMode::kExit) {
    shutdown(process_->main_socket.fd(), SHUT_WR);
    if (!awaitExit(timeout)) mode = ProcessEndMode::kHung;
  } else if (mode == ProcessEndMode::kKill && isCrashing()) {
    thaw();
    awaitExit(timeout);  // The process is already crashing, and has yet to print its stack.
  }
  if (mode == ProcessEndMode::kHung) dumpStacks(timeout);

  NodeExitReport exit_report{.mode = mode};
  exit_report.status = process_->child.kill();
  // A peer's write may complete until the process has died, so this must come after that.
  external_slots_.moveBack();
  rpc::Socket& rpc_socket = process_->rpc_socket;
  while (rpc_socket.readable(Duration(0)) && rpc_socket.receive()) {
  }
  while (auto frame = rpc_socket.nextFrame())
    exit_report.unread_frames.push_back(std::move(*frame));
  exit_report.output = process_->log.text();
  process_.reset();
  return exit_report;
}

void NodeHost::send(const rpc::Frame& frame) {
  if (!process_) return;
  if (frame.kind == rpc::Frame::Kind::kUpcallReply) {
    rpc::Socket(process_->reply_socket.fd()).send(frame);
  } else {
    process_->rpc_socket.sendWhileReceiving(frame);
  }
}

bool NodeHost::isCrashing() {
  return !harness::firstCrashLine(process_->log.text()).empty() ||
         harness::hasChildren(process_->child.pid());
}

bool NodeHost::awaitExit(Duration timeout) {
  rpc::Socket& rpc_socket = process_->rpc_socket;
  for (SuspendTolerantStopwatch timer; timer.elapsed() < timeout; collectOutput()) {
    if (rpc_socket.readable(SuspendTolerantStopwatch::kPollInterval) && !rpc_socket.receive())
      return true;
  }
  return false;
}

// Signals one thread at a time, so that the stacks do not interleave. A thread may no longer be
// able to take the signal, so each wait has a timeout.
void NodeHost::dumpStacks(Duration timeout) {
  const pid_t pid = process_->child.pid();
  if (process_->in_lockstep) return lockstep::printStacks(pid);
  for (const int thread : harness::numericEntries(fmt::format("/proc/{}/task", pid))) {
    if (blocksSignal(pid, thread, harness::kPrintStackSignal)) continue;
    collectOutput();
    std::string printed;
    if (tgkill(pid, thread, harness::kPrintStackSignal) != 0) continue;
    for (SuspendTolerantStopwatch timer; timer.elapsed() < timeout / 3; usleep(10'000)) {
      // The end of the stack may be split between two reads.
      printed = (printed.ends_with('\n') ? "\n" : "") + process_->log.collect();
      if (printed.find(harness::kEndOfStack) != std::string::npos) break;
    }
  }
}

}  // namespace moonquake::live
