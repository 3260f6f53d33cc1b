#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/transports/common/peer_channel.h"
#include "engine/transports/tcp/tcp_connection.h"
#include "engine/util/backoff.h"

namespace moonquake::tcp {

/// TCP to one peer: a pool of connections that grows, up to a bound, while all are busy.
class TcpLane final : public Lane, private Connection::Owner {
 public:
  TcpLane(const Runtime& runtime, Peer& peer);

 private:
  void pump() override;
  void closeIf(const CarrierTest& test, const std::string& why) override;
  void onSessionClosed() override;
  void onConnectionClosed(const ConnectionClosed& notice) override;
  void onRegionRevoked(std::uint64_t) override {}  // The target checks every request.

  void onJoined() override;
  void onAnswered(Duration latency) override;
  Duration patience() const override { return patience_.wait(); }
  void onFault(Connection& connection, std::string why, bool stalled) override;

  void sendSlices();
  bool wantsConnection() const;
  void connect();
  void askPort();
  void strike(int count, const std::string& why);

  std::optional<std::uint16_t> port_;
  bool asking_port_ = false;
  std::vector<std::unique_ptr<Connection>> connections_;
  int strikes_ = 0;  ///< Since a slice last landed.
  bool down_ = false;
  Backoff patience_;
  Backoff rest_;
  TimePoint attempted_at_{};
  std::unique_ptr<Timer> timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake::tcp
