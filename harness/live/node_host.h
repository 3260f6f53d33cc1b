// A node's machine: its memory and its port, which outlast its processes, and the one of them that
// runs. It is in the harness's own process or, with a launcher, in the agent's.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/live/external_slots.h"
#include "harness/live/gpu_slot_process.h"
#include "harness/live/protocol/node_config.h"
#include "harness/live/protocol/rpc_methods.h"
#include "harness/live/protocol/rpc_socket.h"
#include "harness/process/checked_fd.h"
#include "harness/workload/arena.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::live {

struct HostFacts {
  std::string address;
  std::uint16_t control_port = 0;
  std::string kernel;  ///< The same for hosts whose software devices can reach each other.

  auto fields() { return std::tie(address, control_port, kernel); }
};

enum class Ending : std::uint8_t {
  kKill,
  kExit,  ///< It gets no more calls, and is waited for.
  kHung,  ///< Each of its threads prints its stack, and then it is killed.
};

struct Remains {
  Ending ending{};  ///< kHung if it did not exit in time.
  int status = 0;   ///< As `waitpid` gives it.
  std::string output;
  std::vector<Frame> last_words;

  auto fields() { return std::tie(ending, status, output, last_words); }
};

/// Failures of the system throw std::system_error.
class Host {
 public:
  explicit Host(std::string address, Inheritance inheritance = {});
  /// Kills the process, if there is one.
  ~Host();
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  HostFacts facts() const;
  std::vector<std::string> realDevices() const;

  /// Once. Empty if there is not so much address space.
  std::span<std::byte> map(std::size_t size);
  /// Its slots are on a GPU, and the addresses from `map` only name them. Gives why not, or "".
  std::string useGpu(GpuKind kind);
  /// For each life of such a node.
  void adoptSlots(const Cuda::IpcHandle& handle);
  // As Memory's.
  void fill(const harness::Pattern& pattern, harness::Stamp stamp, std::span<std::byte> memory,
            std::size_t begin, std::size_t end) const;
  std::size_t mismatch(const harness::Pattern& pattern, harness::Stamp stamp,
                       std::span<const std::byte> memory, std::size_t begin, std::size_t end) const;
  std::uint64_t word(const std::byte* at) const;

  // As Annex's. The end of the process vacates it too.
  void follow(std::span<std::byte> home, std::uint64_t address) {
    if (process_) annex_.follow(home, process_->pid, address);
  }
  void publish(std::span<std::byte> home, const std::string& path) { annex_.publish(home, path); }
  void vacate() { annex_.vacate(); }

  /// Forks, so the caller must have no other threads. The process dies with the caller's.
  void spawn(const Boot& boot);
  /// Returns once all of its threads have stopped.
  void freeze();
  void thaw();
  Remains end(Ending ending, Duration patience);

  /// Null while there is no process.
  Channel* channel() { return process_ ? &process_->channel : nullptr; }
  void send(const Frame& frame);

 private:
  struct Process {
    harness::Descriptor main;
    harness::Descriptor answers;
    harness::Descriptor output;
    Channel channel{main.get()};
    pid_t pid = -1;
  };

  bool dying() const;
  std::size_t offsetOf(const std::byte* at) const { return at - arena_->memory().data(); }
  bool awaitExit(Duration patience);
  void dumpStacks(Duration patience);

  std::string address_;
  Inheritance inheritance_;
  harness::Descriptor port_;
  std::optional<harness::Arena> arena_;
  Annex annex_;
  std::unique_ptr<GpuKeeper> keeper_;
  std::optional<Process> process_;
};

struct HostMethods
    : Methods<&Host::facts, &Host::realDevices, &Host::map, &Host::useGpu, &Host::adoptSlots,
              &Host::fill, &Host::mismatch, &Host::word, &Host::follow, &Host::publish,
              &Host::vacate, &Host::spawn, &Host::freeze, &Host::thaw, &Host::end> {};

}  // namespace moonquake::live
