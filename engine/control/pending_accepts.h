#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "engine/control/engine_runtime.h"
#include "engine/control/frame.h"

namespace moonquake {

/// A listener, and the streams that it has accepted but that have not yet said who they are. They
/// are bounded in number and in time. Belongs to the network executor.
class Lobby {
 public:
  /// Given a stream and its first frame, beyond which nothing has been read. An error is reported
  /// as a rejected message.
  using Admit = std::function<Status(std::unique_ptr<Stream>, const Frame&)>;

  Lobby(const Runtime& runtime, Admit admit);

  /// Refuses to listen off loopback with no `auth_token`, unless the settings allow that.
  Status open(const Address& address, Purpose purpose);
  bool onLoopback() const { return on_loopback_; }
  std::uint16_t port() const { return listener_->port(); }

  /// For a greeting of two steps: says `question`, and gives the stream's next frame to `next`.
  void ask(std::unique_ptr<Stream> stream, std::string_view question, Admit next);
  /// A new stream has room for a short message. If it has not, the caller sees it close, and dials
  /// again.
  static bool say(Stream& stream, std::string_view bytes);

 private:
  struct Guest {
    std::unique_ptr<Stream> stream;
    TimePoint deadline;
    std::string bytes;
    Admit admit;
  };

  void seat(std::unique_ptr<Stream> stream, Admit admit);
  void hear(std::uint64_t number);
  void reject(const std::string& why) const;
  void dismissLate();

  const Runtime& runtime_;
  Admit admit_;
  std::map<std::uint64_t, Guest> guests_;  ///< In order of arrival.
  std::uint64_t arrivals_ = 0;
  std::unique_ptr<Timer> timer_;
  std::unique_ptr<Listener> listener_;
  bool on_loopback_ = false;
};

}  // namespace moonquake
