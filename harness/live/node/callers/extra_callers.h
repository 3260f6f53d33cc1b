// Threads that call a node's engine on their own account, as the other parts of an application do.
//
// The harness makes one call at a time, so only submissions and polls would ever overlap. These
// threads make nearly every call of the API, on buffers, handles and batches that they share. They
// know nothing of the faults, so they check only what the engine promises under every fault.
#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/util/random.h"
#include "harness/live/node/callers/caller_buffers.h"
#include "harness/live/node/callers/caller_context.h"
#include "harness/live/node/callers/caller_handles.h"
#include "harness/live/node/callers/caller_notifications.h"

namespace moonquake::live {

/// The engine may use the callers' buffers and callbacks until it is destroyed. So call `stop`,
/// destroy the engine, and only then destroy this.
class ExtraCallers {
 public:
  ExtraCallers(TransferEngine& engine, std::size_t threads, std::uint64_t seed,
               BreachHandler on_breach);
  ~ExtraCallers();
  ExtraCallers(const ExtraCallers&) = delete;
  ExtraCallers& operator=(const ExtraCallers&) = delete;

  /// Has each thread make a few calls within `interval`, or once it has finished its earlier ones.
  void wake(Duration interval);
  /// The callers open only the segments that the harness has opened.
  void addPeer(const std::string& name) { handles_.addPeer(name); }
  Status receiveForHarness(std::vector<Notification>& notifications) {
    return notifications_.receiveForHarness(notifications);
  }
  /// Returns the name of a call that has not ended, or "". A submission ends with its tasks, and
  /// may be the harness's.
  std::string unfinishedCall() const;

  /// Shuts the engine down while each thread makes a few more calls.
  void shutDownEngine(StatusCallback done);
  void stop();

 private:
  class Caller;
  struct Step;

  void drawSteps();

  CallerContext context_;
  CallerBuffers buffers_{context_};
  CallerHandles handles_{context_};
  CallerNotifications notifications_{context_, handles_};

  Random random_;
  /// How often a thread uses the first thread's batch, and not its own.
  const int percent_shared_;
  /// A step is repeated to make it more likely.
  std::vector<const Step*> steps_;
  std::vector<std::unique_ptr<Caller>> callers_;
};

}  // namespace moonquake::live
