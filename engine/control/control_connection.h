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

/// Frames over a stream. Belongs to its executor.
class Channel {
 public:
  /// Either method may destroy the channel, and `onBroken` must. Neither runs inside `send`.
  class Owner {
   public:
    virtual ~Owner() = default;
    /// False if the frame breaks the protocol.
    virtual bool onFrame(const Frame& frame) = 0;
    /// `error` is EPROTO if the peer broke the protocol, and EKEYREJECTED if its token differs.
    virtual void onBroken(int error, const std::string& why) = 0;
  };

  /// A target stops reading while its answers pile up unread. An initiator always reads, or the two
  /// could wait for each other.
  enum class Role : std::uint8_t { kInitiator, kTarget };

  Channel(Executor& executor, std::unique_ptr<Stream> stream, Role role, Owner& owner);

  /// For every frame from now on, both ways.
  void setSeal(const std::optional<Seal>& seal) { seal_ = seal; }
  const std::optional<Seal>& seal() const { return seal_; }

  void send(const std::string& frame);
  /// Takes what has arrived now, without waiting to be woken. May destroy the channel.
  void service();
  std::uint64_t receivedBytes() const { return received_bytes_; }

 private:
  void flush();
  /// False if the channel is gone.
  bool deliver();
  /// False if the channel is gone.
  bool unseal(Frame& frame, std::string& storage);
  bool backedUp() const;

  std::unique_ptr<Stream> stream_;
  const Role role_;
  Owner& owner_;
  std::optional<Seal> seal_;
  std::string inbox_;
  std::string outbox_;
  std::size_t sent_ = 0;  ///< Of the outbox.
  int write_error_ = 0;
  bool paused_ = false;
  std::uint64_t received_bytes_ = 0;
  Deferred resume_;
  Lifetime lifetime_;
};

}  // namespace moonquake
