#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "engine/control/client_session.h"
#include "engine/control/engine_runtime.h"
#include "engine/control/task_route.h"

namespace moonquake {

/// A peer's segment as it was at one moment.
struct Description {
  Identity identity;
  std::vector<RegionInfo> regions;
  /// If the name was an alias, this is the name to ask for, and only the incarnation is also set.
  std::string true_name;
  Duration uptime = Duration::max();
  DoorAddress door{};
  /// The peer made it between these two moments.
  TimePoint asked{};
  TimePoint answered{};
};

using DescribeCallback = std::function<void(const Failure&, Description)>;
using ChecksumCallback = std::function<void(const Failure&, Checksum::Reply)>;
using NotifyCallback = std::function<void(const Failure&)>;

/// Calls to one peer that outlast a session: each is made again in the next, until it is answered
/// or its deadline passes. Each callback runs once; at once, if too many are waiting.
/// Belongs to the network executor.
class Errands {
 public:
  /// `numbers` is the engine's one counter, so that no number is used twice with a peer.
  Errands(const Runtime& runtime, std::uint64_t& numbers);

  void describe(TimePoint deadline, DescribeCallback done);
  void notify(const Identity& bound, Notification notification, TimePoint deadline,
              NotifyCallback done);
  void checksum(const Identity& bound, const Checksum& request, TimePoint deadline,
                ChecksumCallback done);
  bool empty() const { return errands_.empty(); }

  void onDial() { last_before_dial_ = numbers_; }
  void onSessionOpened(Session& session, const Identity& identity);
  void onSessionClosed(const std::string& why);
  /// Ends those that were added before the last dial. For later ones, its outcome is old news.
  void onTurnedAway(const Failure& failure, const Description& redirect);
  void failAll(const Failure& failure);

 private:
  struct Errand {
    TimePoint deadline;
    std::function<void(std::uint64_t number)> send;
    DescribeCallback done;
  };

  void add(Errand errand);
  /// If the peer is no longer what the errand was meant for, it ends soon.
  bool stillBound(std::uint64_t number, const Identity& bound);
  void finish(std::uint64_t number, const Failure& failure, Description description = {});
  void expire();

  const Runtime& runtime_;
  std::uint64_t& numbers_;
  std::uint64_t last_before_dial_ = 0;
  Session* session_ = nullptr;
  Identity identity_;
  std::string last_trouble_;
  std::map<std::uint64_t, Errand> errands_;
  std::set<std::pair<TimePoint, std::uint64_t>> deadlines_;
  std::unique_ptr<Timer> timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake
