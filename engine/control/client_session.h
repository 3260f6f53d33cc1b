#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/control/control_connection.h"
#include "engine/control/engine_runtime.h"
#include "engine/control/messages.h"

namespace moonquake {

/// The initiator's end of one control connection: calls, and their replies. It breaks if the target
/// leaves a call unanswered for `control_timeout`. With an `auth_token`, calls wait for the
/// exchange of keys. Belongs to the network executor.
class Session final : private Channel::Owner {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// A message that answers no call. False if it is malformed.
    virtual bool onNotice(const Frame& frame) = 0;
    /// Must destroy the session. `error` is EKEYREJECTED if the target will not have us.
    virtual void onSessionBroken(int error, const std::string& why) = 0;
  };

  Session(const Runtime& runtime, const Address& address, Session::Owner& owner);

  /// `handler(Status, Request::Reply)` gets the reply, or an error if the target refused. It does
  /// not run if `caller` or the session ends first. It may destroy the session.
  template <typename Request, typename Handler>
  void call(const Request& request, const Lifetime& caller, Handler handler) {
    send(encodeFrame(Request::kType, ++calls_made_, request),
         [handler = caller.guard(std::move(handler))](const Status& status, std::string_view body) {
           typename Request::Reply reply;
           if (status.ok() && !wire::decode(body, reply)) return false;
           handler(status, std::move(reply));
           return true;
         });
  }

  /// Sends nothing for so long, or until the target sends something.
  void holdCalls(Duration time);

  const std::optional<Seal>& seal() const { return channel_.seal(); }

 private:
  /// False if the body is malformed.
  using ReplyHandler = std::function<bool(const Status&, std::string_view body)>;

  void send(const std::string& frame, ReplyHandler handler);
  bool onFrame(const Frame& frame) override;
  void onBroken(int error, const std::string& why) override { owner_.onSessionBroken(error, why); }
  void checkSilence();
  void knock();
  void sendHeld();

  const Runtime& runtime_;
  Session::Owner& owner_;
  const Share counted_{runtime_.reporter.counters().sessions, 1};
  Channel channel_;
  std::deque<ReplyHandler> unanswered_;
  std::optional<std::vector<std::string>> held_;  ///< Frames that wait for the seal, or a hold.
  std::unique_ptr<Timer> hold_timer_;             ///< Null unless `holdCalls` is in force.
  std::uint64_t calls_made_ = 0;
  TimePoint silent_since_;
  std::uint64_t bytes_heard_ = 0;  ///< As of `silent_since_`.
  bool timer_armed_ = false;
  std::unique_ptr<Timer> timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake
