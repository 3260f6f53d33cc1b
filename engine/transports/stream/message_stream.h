#pragma once

#include <moonquake/env.h>

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/platform/os/checked_io.h"
#include "engine/transports/stream/buffer_list.h"
#include "engine/transports/stream/messages.h"
#include "engine/util/deferred_work.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake::stream {

/// Sends and receives headers and payloads over a byte stream. A payload may have many parts. It
/// moves directly between the stream and registered memory, except that small ones are read many at
/// a time and then copied. Memory is written only inside `service`. Belongs to its executor.
class MessageStream {
 public:
  /// Receives the stream's messages. Only `onStreamError` may destroy the stream, and it must.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    /// If a payload follows, this calls `receiveInto` or `discardPayload`. Returns false if the
    /// header violates the protocol.
    virtual bool onHeader(const MessageHeader& header) = 0;
    /// The last header's payload, if it had one, has been received.
    virtual void onMessage(const MessageHeader& header) = 0;
    /// `error` is EPROTO if the peer violated the protocol.
    virtual void onStreamError(int error, const std::string& why) = 0;
  };

  /// `handshake` is sent before anything else.
  MessageStream(Env& env, Executor& executor, std::unique_ptr<Stream> stream, Delegate& delegate,
                std::string handshake = {});

  /// Call this only before the first `queue`.
  void appendHandshake(std::string_view bytes) { handshake_ += bytes; }

  /// Queues a message. The payload must stay valid until it has been sent or the stream is
  /// destroyed. Returns the value that `sentBytes` will have once it is sent.
  std::uint64_t queue(const MessageHeader& header, std::span<const std::byte> payload = {});
  /// Adds a part to the payload of the message that was just queued, and returns as `queue` does.
  std::uint64_t append(std::span<const std::byte> part) {
    if (part.empty()) return queued_bytes_;
    unsent_.pushBack(part);
    send_queue_.back().has_payload = true;
    return send_queue_.back().end_offset = queued_bytes_ += part.size();
  }

  /// Inside `onHeader`, gives the place of the payload's next part.
  void receiveInto(std::span<std::byte> part) {
    if (!part.empty()) destination_.pushBack(part);
    payload_left_ += part.size();
  }
  /// Inside `onHeader`, says that a payload of that length is to be read and dropped.
  void discardPayload(std::size_t length) { payload_left_ = length; }
  /// Inside `onHeader`, sets the time on our own clock from which the rest of the payload is
  /// discarded. The payload then may not be in place when `onMessage` runs, but it is before
  /// anything more is sent.
  void setExpiry(TargetTime expiry) { expiry_ = expiry; }

  /// Sends as much as it can now. An error is reported later.
  void flush();
  /// Reads and writes as much as it can now. This may destroy the stream.
  void service();

  /// Returns a time just after the latest byte was read.
  TimePoint readAt() const { return read_at_; }
  /// Inside `onMessage`, returns whether the message's payload expired before it was read.
  bool payloadExpired() const { return expired_; }

  /// Returns whether a header has been received, and not yet all of its payload.
  bool midPayload() const { return payload_left_ > 0; }
  /// Returns how many headers and parts of payloads wait to be sent.
  std::size_t unsentBuffers() const { return unsent_.buffers().size(); }
  /// Returns whether an unsent payload lies in that region.
  bool sendsFrom(std::uint64_t region) const;
  std::uint64_t sentBytes() const { return sent_bytes_; }
  std::uint64_t receivedBytes() const { return received_bytes_; }

 private:
  struct OutgoingMessage {
    MessageHeader header;
    std::uint64_t end_offset = 0;  ///< The offset in the stream at which it ends.
    bool has_payload = false;
  };

  std::size_t writeOnce();
  /// Returns how many bytes of the current payload may be read directly into their destination.
  std::size_t directBytes() const { return destination_.empty() ? 0 : payload_left_; }
  /// Reads those bytes, and whatever follows them into `scratch`.
  IoResult readOnce(std::span<std::byte> scratch);
  void dropExpiredPayload();
  void copyPayload(std::span<const std::byte> bytes);
  /// Returns false if a write expired during the copies, although its response has already been
  /// queued.
  bool flushPendingCopies();
  void advancePayload(std::size_t bytes);
  /// `parse` and `beginMessage` return false if a header violated the protocol.
  bool parse(std::span<const std::byte> bytes);
  bool beginMessage();

  Env& env_;
  std::unique_ptr<Stream> stream_;
  Delegate& delegate_;

  std::string handshake_;
  std::deque<OutgoingMessage> send_queue_;
  BufferList<const std::byte> unsent_;  ///< The rest of those messages.
  std::uint64_t queued_bytes_ = 0;
  std::uint64_t sent_bytes_ = 0;
  int write_error_ = 0;

  MessageHeader current_;  ///< The header whose payload is being received.
  std::size_t payload_left_ = 0;
  BufferList<std::byte> destination_;  ///< It is empty if the rest of the payload is discarded.
  std::optional<TargetTime> expiry_;
  bool expired_ = false;
  bool after_large_payload_ = false;
  MessageHeader incoming_;
  std::size_t incoming_bytes_ = 0;
  std::uint64_t received_bytes_ = 0;
  TimePoint read_at_{};
  /// The small writes from one read are copied together, so that one expiry check covers them all.
  std::vector<os::MemoryCopy> pending_copies_;
  TargetTime pending_expiry_ = kNeverExpires;  ///< The earliest expiry among those copies.

  DeferredWork resume_;
};

}  // namespace moonquake::stream
