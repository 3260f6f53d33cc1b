// One stream under a policy. It belongs to its executor, and may outlive its user's Stream in order
// to deliver what a fault has kept. With no fault on it and nothing kept, calls go straight
// through.
#pragma once

#include <moonquake/env.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "faultproxy/decorators/env/delay_buffer.h"
#include "faultproxy/network/stream_fault_table.h"

namespace moonquake {

class FaultyChannel {
 public:
  struct Context {
    Env& env;
    Executor& executor;  ///< The inner one.
    NetworkPolicy& policy;
  };

  /// With no `accepted` stream, it connects to `site.remote` as soon as the policy lets it.
  /// `discard` destroys the channel, once it is closed and has nothing more to do.
  FaultyChannel(Context context, NetworkPolicy::Site site, std::unique_ptr<Stream> accepted,
                Closure discard);

  // As `Stream`'s.
  void setHandler(Closure on_ready);
  /// `readIf`, or with no `allowed`, `read`.
  IoResult read(std::span<const std::span<std::byte>> buffers,
                const std::function<bool()>& allowed);
  IoResult write(std::span<const std::span<const std::byte>> buffers);

  // The channel may be gone when either of these returns.
  void close();
  /// Moves whatever can move, and runs the user's handler.
  void wake();

 private:
  using Direction = NetworkFault::Direction;

  NetworkPolicy::Condition condition(Direction direction) const;
  TimePoint hit(Direction direction, std::size_t bytes = 0);
  std::size_t allowance(Direction direction);
  void charge(Direction direction, std::size_t bytes);
  bool mayPass(Direction direction, TimePoint due);
  void wakeAt(TimePoint when);

  void use(std::unique_ptr<Stream> stream);
  bool usable();
  void noticeReset();
  bool dial();
  void flush();
  void pull();
  IoResult screen(IoResult result);
  IoResult reportError();
  void finishClosing();

  Context context_;
  NetworkPolicy::Site site_;
  std::optional<NetworkPolicy::Entrant> entrant_;  ///< Until the stream has ended either way.
  Closure discard_;
  std::unique_ptr<Stream> inner_;  ///< Null until the connect has been let through.
  std::unique_ptr<Timer> timer_;
  std::optional<TimePoint> timer_due_;
  std::shared_ptr<Closure> handler_;
  bool wakeup_owed_ = false;  ///< To whichever handler comes next.

  TimePoint connect_due_{};
  DelayBuffer sent_;
  DelayBuffer received_;
  std::array<NetworkPolicy::Turn, 3> turns_{};  ///< By direction.
  int inner_error_ = 0;
  TimePoint error_due_{};
  int final_error_ = 0;  ///< Set once the user has been told.
  std::optional<TimePoint> close_due_;
};

}  // namespace moonquake
