#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "engine/transports/common/builtin_transport.h"

namespace moonquake::staging {

/// The memory of one transport's stages. Pinning it and letting it go are slow, so both happen on
/// the memory executor. It must outlive the executors' work.
class StageStore {
 public:
  StageStore(const Runtime& runtime, NetTransport& transport);
  ~StageStore();

 private:
  friend class Stage;
  class Memory;

  Status add(std::uint64_t region, std::uint64_t& base);
  /// Also retries the earlier ones that failed.
  void drop(std::uint64_t region);

  const Runtime& runtime_;
  NetTransport& transport_;
  std::map<std::uint64_t, std::unique_ptr<Memory>> memory_;  ///< By region.
  std::vector<std::uint64_t> still_pinned_;  ///< Dropped, but a NIC may still write them.
};

/// `kStageBytes` of pinned host memory, which a transport serves as it does a registered buffer,
/// though no segment shows it. Belongs to the network executor.
class Stage {
 public:
  /// `on_ready` runs once, later, and may destroy the stage. After an error it is never ready.
  Stage(StageStore& store, std::function<void(const Status&)> on_ready);
  /// No copy may be using it.
  ~Stage();

  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  bool ready() const { return base_ != 0; }
  std::uint64_t region() const { return region_; }
  std::uint64_t base() const { return base_; }

 private:
  StageStore& store_;
  const std::uint64_t region_;
  std::uint64_t base_ = 0;
  Lifetime lifetime_;
};

}  // namespace moonquake::staging
