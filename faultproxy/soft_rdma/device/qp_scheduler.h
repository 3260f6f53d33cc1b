// Decides which QP of a NIC sends next and when, and keeps the QPs' timers.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "faultproxy/soft_rdma/device/rc_protocol.h"

namespace moonquake::soft {

class Port;
class QueuePair;

/// One train at a time, when the port is free: acknowledgements first, then the QPs in turn.
class Scheduler {
 public:
  /// What the scheduler remembers of a QP, kept in that QP.
  struct Ticket {
    bool acknowledging = false;
    bool sending = false;
    TimePoint filed_at = kNever;
  };

  /// `service` runs on the executor. It takes the device's lock and calls `run`.
  Scheduler(Executor& executor, Port& port, Closure service);

  /// Call after anything that may have given the QP something to send, or an earlier deadline.
  void update(QueuePair& qp);
  void remove(QueuePair& qp);

  /// Sends what can be sent now.
  void transmit(TimePoint now);
  /// Makes sure that `service` runs in time for what is waiting. From any thread.
  void wakeIfNeeded();
  /// Expires timers, transmits, and sets the alarm. Only on the executor.
  void run(TimePoint now);
  /// After this, nothing more is sent or scheduled.
  void halt() { halted_ = true; }

 private:
  QueuePair* takeNext();
  void expireTimers(TimePoint now);
  TimePoint nextDue() const;

  Executor& executor_;
  Port& port_;
  Closure service_;
  std::unique_ptr<Timer> alarm_;
  TimePoint alarm_at_ = kNever;
  bool service_posted_ = false;
  bool halted_ = false;
  std::deque<QueuePair*> acknowledging_;
  std::deque<QueuePair*> sending_;
  /// By time and QP number. Every acknowledgement moves a deadline later, so an entry stays where
  /// it is until it falls due, and only then is the QP's real deadline looked at.
  std::map<std::pair<TimePoint, std::uint32_t>, QueuePair*> timers_;
};

}  // namespace moonquake::soft
