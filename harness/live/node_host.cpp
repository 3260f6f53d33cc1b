#include "harness/live/node_host.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <moonquake/verbs.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <new>
#include <utility>

#include "harness/live/node_process.h"
#include "harness/live/wait_timer.h"
#include "harness/process/child_exit.h"
#include "harness/process/folder.h"
#include "harness/process/stack_traces.h"

namespace moonquake::live {
namespace {

using harness::Descriptor;
using harness::throwErrno;

constexpr std::size_t kOutputCapacity = 16 << 20;

// Bound and never listening, it refuses connections and lets the node's engine bind the port, and
// meanwhile the kernel gives that port to nobody who asks for a free one.
Descriptor reservePort() {
  Descriptor holder(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  const int on = 1;
  const sockaddr_in any{.sin_family = AF_INET};
  if (setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(holder.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0) {
    throwErrno("cannot reserve a port");
  }
  return holder;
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

Host::Host(std::string address, Inheritance inheritance)
    : address_(std::move(address)), inheritance_(std::move(inheritance)), port_(reservePort()) {}

Host::~Host() {
  if (!process_) return;
  kill(process_->pid, SIGKILL);
  waitpid(process_->pid, nullptr, 0);
}

HostFacts Host::facts() const {
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  getsockname(port_.get(), reinterpret_cast<sockaddr*>(&bound), &size);

  std::array<char, 37> boot_id{};
  const Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), "boot_id");
  struct stat network{};
  if (read(file.get(), boot_id.data(), boot_id.size() - 1) < 0 ||
      stat("/proc/self/ns/net", &network) != 0) {
    throwErrno("cannot read /proc");
  }
  return {address_, ntohs(bound.sin_port), fmt::format("{} {}", boot_id.data(), network.st_ino)};
}

std::vector<std::string> Host::realDevices() const { return Verbs::system()->deviceNames(); }

std::span<std::byte> Host::map(std::size_t size) {
  try {
    return arena_.emplace(size, harness::Arena::kShared).memory();
  } catch (const std::bad_alloc&) {
    return {};
  }
}

std::string Host::useGpu(GpuKind kind) {
  keeper_ = std::make_unique<GpuKeeper>(kind);
  return keeper_->start();
}

void Host::adoptSlots(const Cuda::IpcHandle& handle) {
  keeper_->adopt(handle, arena_->memory().size());
}

void Host::fill(const harness::Pattern& pattern, harness::Stamp stamp, std::span<std::byte> memory,
                std::size_t begin, std::size_t end) const {
  if (keeper_) return keeper_->fill(pattern, stamp, offsetOf(memory.data()), begin, end);
  pattern.fill(stamp, annex_.find(memory), begin, end);
}

std::size_t Host::mismatch(const harness::Pattern& pattern, harness::Stamp stamp,
                           std::span<const std::byte> memory, std::size_t begin,
                           std::size_t end) const {
  if (keeper_) return keeper_->mismatch(pattern, stamp, offsetOf(memory.data()), begin, end);
  return pattern.mismatch(stamp, annex_.find(memory), begin, end);
}

std::uint64_t Host::word(const std::byte* at) const {
  return keeper_ ? keeper_->word(offsetOf(at)) : harness::Pattern::wordAt(annex_.find(at));
}

void Host::spawn(const Boot& boot) {
  auto [main, its_main] = Descriptor::socketPair();
  auto [answers, its_answers] = Descriptor::socketPair();
  Process process{std::move(main), std::move(answers), Descriptor::memory(kOutputCapacity)};
  process.pid = harness::forkChild(process.output, SIGKILL);
  if (process.pid == 0) beNode(boot, inheritance_, its_main.get(), its_answers.get());
  process_ = std::move(process);
}

void Host::freeze() {
  kill(process_->pid, SIGSTOP);
  siginfo_t info{};
  TEMP_FAILURE_RETRY(waitid(P_PID, process_->pid, &info, WSTOPPED | WEXITED | WNOWAIT));
}

void Host::thaw() { kill(process_->pid, SIGCONT); }

Remains Host::end(Ending ending, Duration patience) {
  if (ending == Ending::kExit) {
    shutdown(process_->main.get(), SHUT_WR);
    if (!awaitExit(patience)) ending = Ending::kHung;
  } else if (ending == Ending::kKill && dying()) {
    thaw();
    awaitExit(patience);  // It is dying already, and has yet to print the stack.
  }
  if (ending == Ending::kHung) dumpStacks(patience);

  Remains remains{.ending = ending};
  kill(process_->pid, SIGKILL);  // Changes no status that an exit has set.
  TEMP_FAILURE_RETRY(waitpid(process_->pid, &remains.status, 0));
  annex_.vacate();  // Only now: a peer's write may complete until the process has died.
  Channel& channel = process_->channel;
  while (channel.readable(Duration(0)) && channel.receive()) {
  }
  while (auto frame = channel.take()) remains.last_words.push_back(std::move(*frame));
  remains.output = harness::withoutMiddle(process_->output.written());
  process_.reset();
  return remains;
}

void Host::send(const Frame& frame) {
  if (!process_) return;
  if (frame.kind == Frame::Kind::kAnswer) {
    Channel(process_->answers.get()).send(frame);
  } else {
    process_->channel.sendReceiving(frame);
  }
}

bool Host::dying() const {
  return !harness::firstSignOfDeath(process_->output.written()).empty() ||
         harness::hasChildren(process_->pid);
}

bool Host::awaitExit(Duration patience) {
  Channel& channel = process_->channel;
  for (Patience waiting; waiting.spent() < patience;) {
    if (channel.readable(Patience::kStep) && !channel.receive()) return true;
  }
  return false;
}

// One at a time, so that the stacks do not mix. A thread may be past taking a signal.
void Host::dumpStacks(Duration patience) {
  const pid_t pid = process_->pid;
  for (const int thread : harness::numbersIn(fmt::format("/proc/{}/task", pid))) {
    if (blocksSignal(pid, thread, harness::kPrintStackSignal)) continue;
    const std::size_t before = process_->output.written().size();
    if (tgkill(pid, thread, harness::kPrintStackSignal) != 0) continue;
    for (Patience waiting; waiting.spent() < patience / 3; usleep(10'000)) {
      if (process_->output.written().find(harness::kEndOfStack, before) != std::string::npos) break;
    }
  }
}

}  // namespace moonquake::live
