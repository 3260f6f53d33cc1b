#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/engine_runtime.h"
#include "engine/control/server_session.h"
#include "engine/platform/os/restartable_copy.h"
#include "engine/platform/os/socket.h"
#include "engine/transports/intranode/target/export_table.h"

namespace moonquake::nearby {

/// The neighbours that may be copying to or from this engine's memory. One is remembered after its
/// session for as long as it has a copy under way. Belongs to the network executor.
///
/// A copy that does not end by itself within a millisecond may be a stopped process's. If it is
/// restartable, a sweep ends it: a thread runs on each CPU that the neighbour has copied on.
class Guests {
 public:
  using Done = std::function<void(Status)>;

  Guests(const Runtime& runtime, const Listings& listings)
      : runtime_(runtime), listings_(listings) {}

  /// Gives the caller on `socket` the board and a ledger, until the session closes that connection.
  Status admit(Visitor& visitor, std::uint64_t connection, os::Socket socket);
  /// Null if that connection is not a guest's.
  const os::Socket* socketOf(const Visitor& visitor, std::uint64_t connection) const;

  /// `done` runs once the ended sessions of that peer have no copy under way. It gets an error if
  /// they still have one after `control_timeout`.
  void awaitDeparture(const std::string& name, Done done);
  /// Likewise for the earlier processes of the visitor's name. It waits half as long, so that the
  /// error reaches a visitor that is waiting for a reply.
  void awaitPredecessors(Visitor& visitor, Done done);
  /// Likewise for the copies of all peers in a slot that has been revoked.
  void awaitSlot(std::uint32_t slot, Done done);
  /// Every session has ended. Blocks, with the same limit, until no peer has a copy under way, and
  /// ends the waits. Later ones are answered at once. After an error it can be called again.
  Status close();

 private:
  struct Guest {
    std::string name;
    std::uint64_t incarnation = 0;
    std::uint64_t token = 0;
    std::uint64_t connection = 0;
    os::Socket socket;
    os::Descriptor process{};  ///< A pidfd, where the kernel gives one.
    os::Mapping ledger{};
    /// How many sweeps had begun when its session ended.
    std::optional<std::uint64_t> departed{};
    std::uint64_t swept = 0;  ///< The number of the last sweep that reached all of its CPUs.
  };
  struct Wait {
    std::function<bool(const Guest&)> holds_up;
    TimePoint deadline;
    Done done;
  };
  class Stay;

  /// Whether a copy may be under way in the slots from `first` to before `end`, which it was
  /// forbidden when `sweeps` sweeps had begun.
  static bool copying(const Guest& guest, std::uint32_t first, std::uint32_t end,
                      std::uint64_t sweeps);
  void await(std::function<bool(const Guest&)> holds_up, Duration limit, Done done);
  void forgetQuiet();
  /// Ends the waits that are over.
  void review();
  void onTimer();
  /// Takes the result of a sweep that has ended, and begins another if a guest needs it.
  void sweep();
  bool needsSweep(const Guest& guest) const;

  const Runtime& runtime_;
  const Listings& listings_;
  std::list<Guest> guests_;
  std::list<Wait> waits_;
  std::uint64_t sweeps_begun_ = 0;
  std::future<os::CpuSet> sweep_;  ///< Gives the CPUs that the last one reached.
  TimePoint next_sweep_{};
  bool closed_ = false;
  std::unique_ptr<Timer> timer_;  ///< Made for the first guest.
  Lifetime lifetime_;
};

}  // namespace moonquake::nearby
