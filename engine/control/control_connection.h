#pragma once

#include <moonquake/env.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/frame.h"
#include "engine/control/session_keys.h"
#include "engine/util/deferred_work.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake {

/// Sends and receives control frames over a stream, encrypted once it has session keys. Belongs to
/// its executor.
class ControlConnection {
 public:
  /// Either method may destroy the connection, and `onBroken` must. Neither runs inside `send`.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    /// Returns false if the frame violates the protocol.
    virtual bool onFrame(const ControlFrame& frame) = 0;
    /// `error` is EPROTO if the peer violated the protocol, and EKEYREJECTED if its `auth_token`
    /// differs.
    virtual void onBroken(int error, const std::string& why) = 0;
  };

  /// A target applies backpressure: it stops reading while too many of its replies are unsent. An
  /// initiator always reads, or the two could deadlock.
  enum class Role : std::uint8_t { kInitiator, kTarget };

  ControlConnection(Executor& executor, std::unique_ptr<Stream> stream, Role role,
                    Delegate& delegate);

  /// The keys apply to every later frame, in both directions.
  void setSessionKeys(const std::optional<SessionKeys>& keys) { keys_ = keys; }
  const std::optional<SessionKeys>& sessionKeys() const { return keys_; }

  void send(const std::string& frame);
  /// Processes whatever has arrived, without waiting for a wakeup. May destroy the connection.
  void service();
  std::uint64_t receivedBytes() const { return received_bytes_; }

 private:
  void flush();
  /// Returns false if the connection has been destroyed.
  bool dispatchFrames();
  /// Returns false if the connection has been destroyed.
  bool decrypt(ControlFrame& frame, std::string& storage);
  bool sendBufferFull() const;

  std::unique_ptr<Stream> stream_;
  const Role role_;
  Delegate& delegate_;
  std::optional<SessionKeys> keys_;
  std::string receive_buffer_;
  std::string send_buffer_;
  std::size_t sent_bytes_ = 0;  ///< How much of `send_buffer_` has been written.
  int write_error_ = 0;
  bool reading_paused_ = false;
  std::uint64_t received_bytes_ = 0;
  DeferredWork resume_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
