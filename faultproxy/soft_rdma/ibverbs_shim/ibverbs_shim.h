// Stands in for libibverbs: the ibv_ functions, and the calls that its header makes through a
// context, over any `Verbs`.
//
// The program or preloaded library that links this defines those functions ahead of the real ones.
// It passes each call on to them unless the call is about a StandIn's objects, so `Verbs::system()`
// works beside a StandIn, and under one.
#pragma once

#include <moonquake/verbs.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "faultproxy/soft_rdma/device/srq_verbs.h"

namespace moonquake {

namespace standin {
class Library;
}

/// Each kind may depend on those after it.
enum class VerbsObject : std::uint8_t { kQp, kSrq, kAh, kMr, kCq, kChannel, kPd, kContext };

/// "3 QPs".
inline std::string countOf(std::size_t count, VerbsObject kind) {
  constexpr std::array kNames = {"QP", "SRQ",    "AH", "MR", "CQ", "completion channel",
                                 "PD", "context"};
  const char* name = kNames.at(static_cast<std::size_t>(kind));
  return std::to_string(count) + " " + name + (count == 1 ? "" : "s");
}

/// The callbacks are optional. They run on any thread, and must not call an ibv_ function.
struct StandInOptions {
  std::shared_ptr<Verbs> verbs;
  /// The program asked for something that `Verbs` lacks. Each is named once.
  std::function<void(const std::string& what)> on_unsupported{};
  std::function<void(const std::string& what)> on_misuse{};
  /// An object was made (1) or destroyed (-1). One that goes only because its context is closed
  /// stays counted; without this callback, that is misuse.
  std::function<void(VerbsObject kind, int change)> on_count{};
  /// The calling thread is about to sleep until an asynchronous event comes.
  Closure on_event_wait{};
  /// Of the device under `verbs`. Without it there are no shared receive queues.
  std::shared_ptr<SharedReceives> shared_receives{};
};

/// While one exists, the devices of its `verbs` are this process's. There is one at a time. A
/// forked child has none, and the objects that it inherits give EIO.
class StandIn {
 public:
  explicit StandIn(StandInOptions options);
  /// No ibv_ call may be in progress. What is left stays in `verbs`, and gives EIO.
  ~StandIn();

  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  /// `start` then runs when a process that has no StandIn asks for a device, and should make one.
  static void startOnDemand(void (*start)());

 private:
  standin::Library& library_;
};

}  // namespace moonquake
