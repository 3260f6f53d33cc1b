#pragma once

#include <moonquake/env.h>

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/platform/os/checked_io.h"
#include "engine/transports/tcp/messages.h"
#include "engine/util/deferred_work.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake::tcp {

/// Headers and payloads over a stream. A payload moves straight between the socket and its place in
/// registered memory, except that small ones are read many at a time and then copied. One lands
/// only inside `service`. Belongs to its executor.
class Pipe {
 public:
  /// Where an incoming payload goes. With no address it is read and dropped.
  struct Landing {
    std::byte* address = nullptr;
    std::size_t length = 0;
    /// From this time on our own clock, no more of it lands: the rest is dropped. With one, the
    /// payload may not be in place by `onMessage`, but it is before anything more is sent.
    std::optional<TargetTime> expiry{};
  };

  /// Only `onBroken` may destroy the pipe, and it must.
  class Owner {
   public:
    virtual ~Owner() = default;
    /// None if the header breaks the protocol.
    virtual std::optional<Landing> onHeader(const Header& header) = 0;
    /// The last header's payload, if it had one, has landed.
    virtual void onMessage(const Header& header) = 0;
    /// `error` is EPROTO if the peer broke the protocol.
    virtual void onBroken(int error, const std::string& why) = 0;
  };

  /// `greeting` is sent before anything else.
  Pipe(Env& env, Executor& executor, std::unique_ptr<Stream> stream, Owner& owner,
       std::string greeting = {});

  /// More of the greeting, for before the first `queue`.
  void greet(std::string_view bytes) { greeting_ += bytes; }

  /// The payload must stay in place until it has been sent or the pipe destroyed. Returns what
  /// `sentBytes` will be by then.
  std::uint64_t queue(const Header& header, std::span<const std::byte> payload = {});
  /// Sends what it can now. A failure is reported later.
  void flush();
  /// Reads and writes what it can now. May destroy the pipe.
  void service();

  /// For `onMessage`: a time just after the message's last byte was read, and whether its payload
  /// expired before that.
  TimePoint readAt() const { return read_at_; }
  bool payloadExpired() const { return expired_; }

  std::size_t unsentMessages() const { return outbox_.size(); }
  /// Whether an unsent payload lies in that region.
  bool sendsFrom(std::uint64_t region) const;
  std::uint64_t sentBytes() const { return sent_bytes_; }
  std::uint64_t receivedBytes() const { return received_bytes_; }

 private:
  struct Outgoing {
    Header header;
    std::span<const std::byte> payload;
  };

  std::size_t writeOnce();
  /// How many bytes of the present payload may be read straight into place.
  std::size_t directBytes() const { return landing_.address == nullptr ? 0 : landing_.length; }
  /// Those, and what follows them into `spare`.
  IoResult readOnce(std::span<std::byte> spare);
  void dropExpiredPayload();
  void copyPayload(std::span<const std::byte> bytes);
  /// False if a write expired during the copies, though its answer has been queued.
  bool makePendingCopies();
  void noteLanded(std::size_t bytes);
  /// Both are false if a header broke the protocol.
  bool absorb(std::span<const std::byte> bytes);
  bool beginMessage();

  Env& env_;
  std::unique_ptr<Stream> stream_;
  Owner& owner_;

  std::string greeting_;
  std::deque<Outgoing> outbox_;
  std::size_t front_sent_ = 0;
  std::uint64_t queued_bytes_ = 0;
  std::uint64_t sent_bytes_ = 0;
  int write_error_ = 0;

  Header current_;  ///< Whose payload is landing.
  Landing landing_;
  bool expired_ = false;
  bool after_large_ = false;
  Header incoming_;
  std::size_t incoming_bytes_ = 0;
  std::uint64_t received_bytes_ = 0;
  TimePoint read_at_{};
  /// The copies of one read's small writes wait for each other, so that one check serves them all.
  std::vector<os::MemoryCopy> pending_copies_;
  TargetTime pending_expiry_ = kNeverExpires;  ///< The earliest of theirs.

  Deferred resume_;
};

}  // namespace moonquake::tcp
