#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <vector>

#include "engine/transports/common/path_health.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/transports/stream/message_stream.h"
#include "engine/transports/stream/stream_control_path.h"
#include "engine/util/address_range.h"

namespace moonquake::stream {

/// The initiator's end of a data connection over a byte stream. A slice completes only when the
/// target has responded that it applied it. Belongs to the network executor.
class StreamConnection final : public DataConnection, private MessageStream::Delegate {
 public:
  /// Receives the connection's events. StreamChannel implements this.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    virtual void onJoined() = 0;
    /// This must destroy the connection.
    virtual void onError(StreamConnection& connection, std::string why, bool stalled) = 0;
  };

  /// The connection reports its requests and responses to `health`, which must outlive it.
  /// `join` is the frame that asks the target to add the stream to the session. It is empty if the
  /// stream was set up through the session, and so needs no proof either.
  StreamConnection(PeerChannel& channel, StreamConnection::Delegate& delegate, PathHealth& health,
                   std::uint64_t connection_id, std::unique_ptr<Stream> stream, std::string join);
  ~StreamConnection() override;

  bool joined() const { return known_to_target; }
  bool canAcceptSlice() const;
  std::uint64_t bytesInFlight() const { return bytes_in_flight_; }

  /// Queues the request for the slice that was just taken. `flush` sends it.
  void appendSlice(const Slice& slice, TimePoint time);
  void flush() { stream_.flush(); }

 private:
  struct SentRequest {
    std::uint64_t end_offset = 0;  ///< The offset in the stream at which the request ends.
    PathHealth::Work work;
    std::vector<AddressRange> extents{};  ///< It is empty unless the request is scattered.

    std::size_t extentCount() const { return std::max<std::size_t>(extents.size(), 1); }
  };

  bool onHeader(const MessageHeader& response) override;
  void onMessage(const MessageHeader& response) override;
  void onStreamError(int error, const std::string& why) override;

  /// Queues the kExtents message of a scattered slice, whose payload is then in `extents`.
  void queueExtents(const Slice& slice, std::vector<AddressRange>& extents);
  /// Returns false if the header is not the next step of the handshake.
  bool handleHandshake(const MessageHeader& response);

  TimePoint now() const { return channel_.runtime().env.now(); }
  std::uint64_t progressBytes() const;
  void recordProgress(TimePoint time);
  void checkWatchdog();

  PeerChannel& channel_;
  StreamConnection::Delegate& delegate_;
  PathHealth& health_;
  const bool must_join_;
  const GaugeContribution stream_gauge_{channel_.runtime().reporter.counters().tcp_streams,
                                        channel_.type() == TCP ? 1U : 0U};
  MessageStream stream_;
  StreamControlPath control_path_{stream_};
  std::optional<ChallengeOrProof> challenge_;
  std::deque<SentRequest> sent_;  ///< One entry for each slice in flight.
  std::uint64_t bytes_in_flight_ = 0;
  std::size_t extents_in_flight_ = 0;
  /// The received bytes that were no response, and so are no progress.
  std::uint64_t control_bytes_ = 0;
  std::uint64_t last_progress_ = 0;
  TimePoint last_progress_at_;
  /// Whether the watchdog last found the oldest request waiting for room in the socket.
  bool send_blocked_ = false;
  /// Whether the channel may take the path for silent, and so must hear of the next response.
  bool was_quiet_ = false;
  bool watchdog_armed_ = false;
  std::unique_ptr<Timer> watchdog_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::stream
