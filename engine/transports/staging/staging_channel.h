#pragma once

#include <memory>

#include "engine/transports/staging/staged_copy_pipeline.h"
#include "engine/util/backoff.h"

namespace moonquake::staging {

/// One transport's work for one peer that has a staged buffer at either end. It keeps a relay while
/// there is such work, and for a while after.
class RelayLane final : public Lane, private Relay::Owner {
 public:
  /// `wire` is the same transport's lane to that peer, and outlives this one.
  RelayLane(Lane& wire, NetTransport& transport, StageStore& store);

 private:
  void pump() override;
  void closeIf(const CarrierTest& test, const std::string& why) override;
  void onSessionClosed() override { close("the session ended"); }
  void onConnectionClosed(const ConnectionClosed& notice) override;
  void onRegionRevoked(std::uint64_t) override {}  // The target checks every piece.
  bool onNotice(const Frame& frame) override;
  void onFault(const std::string& why) override;
  void close(const std::string& why);

  Lane& wire_;
  NetTransport& transport_;
  StageStore& store_;
  Backoff rest_;
  int strikes_ = 0;  ///< Faults with less than a second between them.
  TimePoint failed_at_{};
  TimePoint rested_at_{};
  TimePoint busy_at_{};
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Relay> relay_;
};

}  // namespace moonquake::staging
