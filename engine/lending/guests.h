#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "engine/control/runtime.h"
#include "engine/control/visitor.h"
#include "engine/lending/listing.h"
#include "engine/system/socket.h"

namespace moonquake::nearby {

/// The neighbours that may be copying to or from this engine's memory. One is remembered after its
/// session for as long as it has a copy under way. Belongs to the network executor.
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
  /// they still have one after `control_timeout`, as a process that was stopped may.
  void awaitDeparture(const std::string& name, Done done);
  /// Likewise for the copies of all peers in a slot whose listing is gone.
  void awaitSlot(std::uint32_t slot, Done done);
  /// Every session has ended. Blocks, with the same limit, until no peer has a copy under way.
  Status waitUntilQuiet();
  /// Every session has ended. Ends the waits.
  void close();

 private:
  struct Guest {
    std::string name;
    std::uint64_t token = 0;
    std::uint64_t connection = 0;
    os::Socket socket;
    os::Mapping ledger{};
    bool departed = false;
  };
  struct Wait {
    std::function<bool(const Guest&)> holds_up;
    TimePoint deadline;
    Done done;
  };
  class Stay;

  /// In the slots from `first` to before `end`.
  static bool copying(const Guest& guest, std::uint32_t first, std::uint32_t end);
  void await(std::function<bool(const Guest&)> holds_up, Done done);
  void forgetQuiet();
  void review();

  const Runtime& runtime_;
  const Listings& listings_;
  std::list<Guest> guests_;
  std::list<Wait> waits_;
  std::unique_ptr<Timer> timer_;  ///< Made for the first guest.
  Lifetime lifetime_;
};

}  // namespace moonquake::nearby
