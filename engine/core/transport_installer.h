#pragma once

#include <moonquake/engine.h>

#include <memory>
#include <vector>

#include "engine/core/memory_registry.h"
#include "engine/core/transport_set.h"
#include "engine/transports/common/control_service.h"
#include "engine/util/backoff.h"

namespace moonquake {

/// Brings the built-in transports up, and keeps trying what failed: an install, or a transport's
/// taking of a buffer. So a fault at start-up costs the user no restart. Belongs to the network
/// executor, but for `retrySoon`.
class Installer {
 public:
  Installer(ControlService& control, TransportSet& transports, Registry& registry);

  void installBuiltIns(const std::shared_ptr<Config>& config, const EngineOptions& options);
  void retrySoon();
  /// The first error. A later call tries only the transports that failed.
  Status uninstallAll();

 private:
  struct Uninstalled {
    TransportType type;
    std::shared_ptr<Transport> transport;
  };

  /// False if it is worth trying again.
  bool settle(const Uninstalled& candidate, LogLevel failure_level);
  void armRetry();
  void retry();
  void onOffered(bool all_taken);

  ControlService& control_;
  const Runtime& runtime_;
  TransportSet& transports_;
  Registry& registry_;
  std::shared_ptr<Config> config_;
  std::vector<Uninstalled> uninstalled_;
  std::vector<std::shared_ptr<Transport>> to_uninstall_;
  Backoff spacing_;
  bool armed_ = false;            ///< Until the round that it starts has ended.
  bool asked_again_ = false;      ///< Since this round began.
  std::unique_ptr<Timer> timer_;  ///< Null after `uninstallAll`.
  Lifetime lifetime_;
};

}  // namespace moonquake
