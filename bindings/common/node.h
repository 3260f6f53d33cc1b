#pragma once

#include <moonquake/engine.h>
#include <moonquake/internal/cuda.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bindings/common/target.h"
#include "engine/api/settings.h"
#include "engine/core/ranges.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// An engine for callers who name their peers and give addresses as numbers. Thread-safe.
class Node {
 public:
  static Status start(const std::shared_ptr<Config>& config, EngineOptions options,
                      std::unique_ptr<Node>& node);

  Node(const std::shared_ptr<Config>& config, Settings settings, EngineOptions options);

  TransferEngine& engine() { return engine_; }
  const Settings& settings() const { return settings_; }
  /// False if the settings turn it off.
  bool enables(TransportType type) const { return settings_.enabled.at(type); }
  /// An error in a forked child, where a lock may be held for good. Ask before any other call.
  Status checkProcess() const;

  /// All or none. Each must be a GPU's memory, or memory that this process may write.
  Status registerBuffers(std::span<const Range> buffers, const MemoryOptions& options);
  /// As many as it can. The error is the first.
  Status unregisterBuffers(std::span<const std::uint64_t> addresses);

  /// Blocks. The peer is looked up at its first use.
  Status transfer(const std::string& peer, std::vector<Request> requests,
                  const Interrupted& interrupted = nullptr);
  /// Asks the peer now, which also gets past a fence.
  Status probe(const std::string& peer, const Interrupted& interrupted = nullptr);
  /// Blocks. It follows a restart that came before the call. `target` must have a view.
  Status notify(Target& target, const Notification& notification);

 private:
  struct Known {
    std::shared_ptr<Target> target;
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<Target> targetNamed(const std::string& name);

  const Settings settings_;
  const std::uint32_t fork_depth_;
  const std::shared_ptr<Cuda> cuda_;
  TransferEngine engine_;
  Mutex mutex_;
  std::map<std::string, Known> known_ GUARDED_BY(mutex_);
  std::uint64_t uses_ GUARDED_BY(mutex_) = 0;
};

}  // namespace moonquake::bindings
