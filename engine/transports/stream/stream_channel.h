#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/transports/common/path_health.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/transports/stream/stream_connection.h"

namespace moonquake::stream {

/// Transfers to one peer over a pool of byte streams that grows, up to a limit, while all of them
/// are busy. The connections share one PathHealth, and so one window. A derived class opens the
/// streams.
class StreamChannel : public PeerChannel, private StreamConnection::Delegate {
 public:
  StreamChannel(const EngineRuntime& runtime, Peer& peer, TransportType type,
                std::size_t max_connections);

  PathForecast forecast(TimePoint now) const override;

 protected:
  /// Takes a step towards another connection: it calls `addConnection`, `recordFailure` or
  /// `callTarget`.
  virtual void connect() = 0;
  /// The arguments are those of StreamConnection.
  void addConnection(std::uint64_t id, std::unique_ptr<Stream> stream, std::string join = {});
  void recordFailure(const std::string& why, bool timed_out = false);
  /// Makes a control call. `connect` is not called until `on_reply` has run or the session ended.
  template <typename Request>
  void callTarget(const Request& request,
                  std::function<void(const Status&, const typename Request::Reply&)> on_reply) {
    awaits_reply_ = true;
    peer().session().call(
        request, lifetime_,
        [this, on_reply](const Status& status, const typename Request::Reply& reply) {
          awaits_reply_ = false;
          on_reply(status, reply);
          scheduleAdvance();
        });
  }
  /// Returns why the path is down, if it has failed too often in a row.
  TaskFailure repeatedFailure() const;

  /// An override must also call this.
  void onSessionClosed() override;

 private:
  void driveConnections() override;
  void closeIf(const ConnectionPredicate& predicate, const std::string& why) override;
  void abandonIf(const ConnectionPredicate& predicate, const std::string& why) override;
  void onConnectionClosed(const ConnectionClosedNotice& notice) override;
  void onRegionRevoked(std::uint64_t) override {}  // The target validates every request.

  void onJoined() override;
  void onError(StreamConnection& connection, std::string why, bool stalled) override;

  void sendSlices(TimePoint now);
  bool anyJoined() const;
  /// Returns for how long the path has owed an answer, to a request or to a first connection.
  Duration silence(TimePoint now) const;
  bool needsConnection(TimePoint now) const;

  const std::size_t max_connections_;
  const std::uint64_t min_slice_bytes_;
  PathHealth health_;
  bool awaits_reply_ = false;
  std::vector<std::unique_ptr<StreamConnection>> connections_;
  /// Since when it has tried to connect while it had no connection.
  std::optional<TimePoint> connecting_since_;
  std::string last_failure_;
  std::unique_ptr<Timer> timer_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::stream
