#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "engine/control/engine_runtime.h"
#include "engine/control/frame.h"

namespace moonquake {

/// A listener, and the streams that it has accepted but whose handshake has not finished. Their
/// number is bounded, and each times out after `control_timeout`. Belongs to the network executor.
class PendingAccepts {
 public:
  /// Receives a stream and the frame that it has sent. Nothing beyond that frame has been read. An
  /// error is reported as a kMessageRejected event.
  using FrameHandler = std::function<Status(std::unique_ptr<Stream>, const ControlFrame&)>;

  PendingAccepts(const EngineRuntime& runtime, FrameHandler on_frame);

  /// Refuses to listen on a non-loopback address without an `auth_token`, unless
  /// `allow_unauthenticated` is set.
  Status open(const Address& address, Purpose purpose);
  bool onLoopback() const { return on_loopback_; }
  std::uint16_t port() const { return listener_->port(); }

  /// Continues a two-step handshake: sends `message`, and passes the stream's next frame to `next`.
  void sendAndAwaitFrame(std::unique_ptr<Stream> stream, std::string_view message,
                         FrameHandler next);
  /// Writes without buffering, since a new stream has room for a short message. If the write is
  /// short, the client sees the stream close, and reconnects.
  static bool sendShort(Stream& stream, std::string_view bytes);

 private:
  struct PendingStream {
    std::unique_ptr<Stream> stream;
    TimePoint deadline;
    std::string bytes;
    FrameHandler on_frame;
  };

  void add(std::unique_ptr<Stream> stream, FrameHandler on_frame);
  void readFrame(std::uint64_t number);
  void reject(const std::string& why) const;
  void closeTimedOut();

  const EngineRuntime& runtime_;
  FrameHandler on_first_frame_;
  std::map<std::uint64_t, PendingStream> pending_;  ///< Ordered by arrival.
  std::uint64_t last_number_ = 0;
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Listener> listener_;
  bool on_loopback_ = false;
};

}  // namespace moonquake
