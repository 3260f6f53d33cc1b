// A shim for libibverbs. It implements the ibv_ functions, and the ops that the header calls
// through a context, on top of any `Verbs`.
//
// The program or preloaded library that links this defines those functions ahead of the real ones.
// Each call is forwarded to the real library unless it concerns the shim's objects, so
// `Verbs::system()` works both beside the shim and as its inner `Verbs`.
#pragma once

#include <moonquake/env.h>
#include <moonquake/verbs.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "faultproxy/soft_rdma/cm/cm_router.h"
#include "faultproxy/soft_rdma/device/extra_verbs.h"

namespace moonquake {

namespace shim {
class ShimRuntime;
}

/// Each kind may depend on those after it, so this is the order of destruction.
enum class VerbsObjectKind : std::uint8_t {
  kQp,
  kSrq,
  kAh,
  kMw,
  kMr,
  kCq,
  kCompChannel,
  kPd,
  kContext
};

/// Returns a text such as "3 QPs".
inline std::string formatCount(std::size_t count, VerbsObjectKind kind) {
  constexpr std::array kNames = {"QP", "SRQ",    "AH", "MW", "MR", "CQ", "completion channel",
                                 "PD", "context"};
  const char* name = kNames.at(static_cast<std::size_t>(kind));
  return std::to_string(count) + " " + name + (count == 1 ? "" : "s");
}

/// The callbacks are optional. They run on any thread, and must not call an ibv_ function.
struct IbverbsShimOptions {
  std::shared_ptr<Verbs> verbs;
  /// Called when the program asks for a feature that `Verbs` lacks, once for each feature.
  std::function<void(const std::string& what)> on_unsupported{};
  std::function<void(const std::string& what)> on_misuse{};
  /// Called when an object is created (1) or destroyed (-1). An object that is destroyed only
  /// because its context is closed stays counted; without this callback, that is reported as
  /// misuse.
  std::function<void(VerbsObjectKind kind, int change)> on_count{};
  /// Called when the calling thread is about to block until an asynchronous event arrives.
  Closure on_event_wait{};
  /// The other calls of the device behind `verbs`. It may be null if `verbs` itself has them.
  std::shared_ptr<ExtraVerbs> extra_verbs{};
  /// The software device behind `verbs`, from which its sysfs attributes are read. Such reads are
  /// not the program's calls, so this should have no faults. It is null for real devices.
  std::shared_ptr<Verbs> sysfs_verbs{};
  /// With a software device here, librdmacm reaches its connection manager and not the kernel's.
  soft::CmNetwork cm_network{};
  /// It makes the executor that delivers events and runs the connection manager.
  std::shared_ptr<Env> env = Env::system();
};

/// While a shim exists, the process sees the devices of its `verbs`. Only one may exist at a time.
/// A forked child has none, and the objects that it inherits give EIO.
class IbverbsShim {
 public:
  explicit IbverbsShim(IbverbsShimOptions options);
  /// No ibv_ call may be in progress. Objects that remain stay alive in `verbs`, and their handles
  /// give EIO.
  ~IbverbsShim();

  IbverbsShim(const IbverbsShim&) = delete;
  IbverbsShim& operator=(const IbverbsShim&) = delete;

  /// Counts the open contexts that are librdmacm's, which it never closes. Each has one watch.
  std::size_t contextsOfLibrdmacm() const;

  /// From now on, `start` runs when a process that has no shim asks for a device. It should create
  /// one.
  static void startOnDemand(void (*start)());

 private:
  shim::ShimRuntime& runtime_;
};

}  // namespace moonquake
