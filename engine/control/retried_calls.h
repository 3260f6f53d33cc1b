#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "engine/control/client_session.h"
#include "engine/control/engine_runtime.h"
#include "engine/control/task_route.h"

namespace moonquake {

/// A snapshot of a peer's segment, as a DescribeSegmentRequest returns it.
struct SegmentDescription {
  PeerIdentity identity;
  std::vector<RegionInfo> regions;
  /// Set if the requested name was an alias: it is the name to ask for instead. The only other
  /// field that is then set is the incarnation.
  std::string canonical_name;
  Duration uptime = Duration::max();
  FdListenerAddress fd_listener{};
  /// The peer took the snapshot between these two times.
  TimePoint requested_at{};
  TimePoint replied_at{};
};

using DescribeCallback = std::function<void(const TaskFailure&, SegmentDescription)>;
using ChecksumCallback = std::function<void(const TaskFailure&, ChecksumRequest::Reply)>;
using NotifyCallback = std::function<void(const TaskFailure&)>;

/// Control calls to one peer that survive the loss of a session. Each is resent in the next
/// session, until it gets a reply or its deadline passes. Each callback runs once, and runs
/// immediately with a failure if too many calls are pending. Belongs to the network executor.
class RetriedCalls {
 public:
  /// `call_counter` is shared by the whole engine, so that no call number is used twice with a
  /// peer.
  RetriedCalls(const EngineRuntime& runtime, std::uint64_t& call_counter);

  void describe(TimePoint deadline, DescribeCallback done);
  void notify(const PeerIdentity& expected, Notification notification, TimePoint deadline,
              NotifyCallback done);
  void checksum(const PeerIdentity& expected, const ChecksumRequest& request, TimePoint deadline,
                ChecksumCallback done);
  bool empty() const { return calls_.empty(); }

  void onConnecting() { last_before_connect_ = call_counter_; }
  void onSessionOpened(ClientSession& session, const PeerIdentity& identity);
  void onSessionClosed(const std::string& why);
  /// Fails the calls that were added before the last connection attempt. Later calls wait for the
  /// next attempt, since this result may be stale for them.
  void onRejected(const TaskFailure& failure, const SegmentDescription& redirect);
  void failAll(const TaskFailure& failure);

 private:
  struct PendingCall {
    TimePoint deadline;
    std::function<void(std::uint64_t number)> send;
    DescribeCallback done;
  };

  void add(PendingCall call);
  /// If the peer's identity is no longer `expected`, this returns false and the call fails on a
  /// later turn.
  bool identityMatches(std::uint64_t number, const PeerIdentity& expected);
  void finish(std::uint64_t number, const TaskFailure& failure,
              SegmentDescription description = {});
  void expireOverdue();

  const EngineRuntime& runtime_;
  std::uint64_t& call_counter_;
  std::uint64_t last_before_connect_ = 0;
  ClientSession* session_ = nullptr;
  PeerIdentity identity_;
  std::string last_error_;
  std::map<std::uint64_t, PendingCall> calls_;
  std::set<std::pair<TimePoint, std::uint64_t>> deadlines_;
  std::unique_ptr<Timer> timer_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
