#pragma once

#include <deque>
#include <memory>

#include "engine/transports/common/peer_channel.h"
#include "engine/transports/tcp/message_stream.h"

namespace moonquake::tcp {

/// The initiator's end of a data stream. A slice lands when the target says that it has applied it,
/// never sooner. Belongs to the network executor.
class Connection final : public Carrier, private Pipe::Owner {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void onJoined() = 0;
    virtual void onAnswered(Duration latency) = 0;
    /// How long a connection may make no progress.
    virtual Duration patience() const = 0;
    /// Must destroy the connection.
    virtual void onFault(Connection& connection, std::string why, bool stalled) = 0;
  };

  Connection(Lane& lane, Connection::Owner& owner, const Address& address);

  bool joined() const { return known_to_target; }
  bool hasRoom() const;
  std::uint64_t bytesInFlight() const { return bytes_in_flight_; }

  /// For the slice that was just loaded.
  void queue(const Slice& slice, TimePoint time);
  void flush() { pipe_.flush(); }

 private:
  struct Sent {
    std::uint64_t end = 0;  ///< Where in the stream its request ends.
    TimePoint at;
  };

  std::optional<Pipe::Landing> onHeader(const Header& answer) override;
  void onMessage(const Header& answer) override;
  void onBroken(int error, const std::string& why) override;

  /// False if the header is not the next step of joining.
  bool hearGreeting(const Header& answer);

  TimePoint now() const { return lane_.runtime().env.now(); }
  std::uint64_t progress() const;
  void noteProgress(TimePoint time);
  void checkProgress();

  Lane& lane_;
  Connection::Owner& owner_;
  const Share counted_{lane_.runtime().reporter.counters().tcp_streams, 1};
  Pipe pipe_;
  std::optional<Word128> challenge_;
  std::deque<Sent> sent_;  ///< For each slice in flight.
  std::uint64_t bytes_in_flight_ = 0;
  std::uint64_t last_progress_ = 0;
  TimePoint last_progress_at_;
  bool watchdog_armed_ = false;
  std::unique_ptr<Timer> watchdog_;
  Lifetime lifetime_;
};

}  // namespace moonquake::tcp
