#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/transports/common/peer_channel.h"
#include "engine/transports/tcp/tcp_connection.h"
#include "engine/util/backoff.h"

namespace moonquake::tcp {

/// TCP transfers to one peer, over a pool of connections that grows, up to a limit, while all of
/// them are busy.
class TcpChannel final : public PeerChannel, private TcpConnection::Delegate {
 public:
  TcpChannel(const EngineRuntime& runtime, Peer& peer);

 private:
  void driveConnections() override;
  void closeIf(const ConnectionPredicate& predicate, const std::string& why) override;
  void onSessionClosed() override;
  void onConnectionClosed(const ConnectionClosedNotice& notice) override;
  void onRegionRevoked(std::uint64_t) override {}  // The target validates every request.

  void onJoined() override;
  void onResponse(Duration latency) override;
  Duration stallTimeout() const override { return stall_timeout_.delay(); }
  void onError(TcpConnection& connection, std::string why, bool stalled) override;

  void sendSlices();
  bool needsConnection() const;
  void connect();
  void requestPort();
  void recordFailures(int count, const std::string& why);

  std::optional<std::uint16_t> port_;
  bool port_requested_ = false;
  std::vector<std::unique_ptr<TcpConnection>> connections_;
  int consecutive_failures_ = 0;  ///< The failures since the last response.
  bool down_ = false;
  Backoff stall_timeout_;
  Backoff backoff_;
  TimePoint connect_started_at_{};
  std::unique_ptr<Timer> timer_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::tcp
