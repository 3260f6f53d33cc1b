// The messages of a session. Only its initiator makes requests, and its target answers in order.
#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "engine/control/frame.h"
#include "engine/platform/os/file_reference.h"
#include "engine/util/address_range.h"
#include "engine/util/transport_types.h"

namespace moonquake {

inline constexpr std::uint32_t kProtocolMagic = 0x4b514d01;
inline constexpr std::uint16_t kProtocolVersion = 2;

/// What a handle is bound to.
struct Identity {
  std::uint64_t incarnation = 0;  ///< Drawn by the target when it starts.
  std::uint64_t admission = 0;    ///< The target's record of us; `fencePeer` discards it.

  bool operator==(const Identity&) const = default;
  static auto fields(auto& m) { return std::tie(m.incarnation, m.admission); }
};

/// A registration, as peers see it.
struct RegionInfo {
  std::uint64_t id = 0;
  std::uint64_t base = 0;
  std::uint64_t length = 0;
  Permission perm = kGlobalReadWrite;
  TransportMask transports = 0;
  std::string location;
  bool gaining = false;        ///< Its owner is still trying to put it on another transport.
  std::uint64_t since_ns = 0;  ///< Its owner's uptime when it was made.
  TransportMask staged = 0;    ///< Those that reach it only through a stage.
  /// Its owner's uptime when it last withdrew a registration in this range, or later; 0 if never.
  std::uint64_t vacated_ns = 0;
  /// Shared memory reaches it only from peers that can open its owner's files through /proc.
  bool needs_proc = false;

  static auto fields(auto& m) {
    return std::tie(m.id, m.base, m.length, m.perm, m.transports, m.location, m.gaining, m.since_ns,
                    m.staged, m.vacated_ns, m.needs_proc);
  }
};

/// The start of Knock and of Hello, which every version of the protocol keeps.
struct Preamble {
  std::uint32_t magic = kProtocolMagic;
  std::uint16_t version = kProtocolVersion;

  static auto fields(auto& m) { return std::tie(m.magic, m.version); }
};

/// With an `auth_token`, this comes before Hello, and every frame after its reply is sealed.
struct Knock {
  static constexpr MessageType kType = MessageType::kKnock;
  Preamble preamble;
  std::array<std::uint8_t, 32> key{};
  static auto fields(auto& m) { return std::tie(m.preamble, m.key); }

  struct Reply {
    std::array<std::uint8_t, 32> key{};
    static auto fields(auto& m) { return std::tie(m.key); }
  };
};

/// By answering, the target says that it has closed every earlier session of this incarnation, with
/// all their data connections. Its first answer to an incarnation says so of all of that name.
struct Hello {
  static constexpr MessageType kType = MessageType::kHello;
  Preamble preamble;
  std::string name;
  std::uint64_t incarnation = 0;
  std::string target_name;
  static auto fields(auto& m) { return std::tie(m.preamble, m.name, m.incarnation, m.target_name); }

  struct Reply {
    /// If this is not `target_name`, no session was opened. Empty if the target has lost its name.
    std::string name;
    Identity identity;
    std::uint64_t token = 0;  ///< By which a data stream names the session. It is no secret.
    static auto fields(auto& m) { return std::tie(m.name, m.identity, m.token); }
  };
};

/// Takes the place of any reply.
struct Refusal {
  std::string why;
  static auto fields(auto& m) { return std::tie(m.why); }
};

struct Empty {
  static auto fields(auto&) { return std::tie(); }
};

/// Where engines on the target's host can reach its Unix socket.
struct DoorAddress {
  std::string realm;  ///< Its kernel's boot and its network namespace.
  std::string name;
  os::FileReference probe{};  ///< By which a peer finds out whether it can open the owner's files.
  static auto fields(auto& m) { return std::tie(m.realm, m.name, m.probe); }
};

struct Describe : Empty {
  static constexpr MessageType kType = MessageType::kDescribe;

  struct Reply {
    std::vector<RegionInfo> regions;
    std::uint64_t uptime_ns = 0;
    DoorAddress door{};  ///< Empty while it lends no memory.
    static auto fields(auto& m) { return std::tie(m.regions, m.uptime_ns, m.door); }
  };
};

/// Asks for the target's footprint (see footprint.h), and for FootprintGrew from then on.
struct WatchFootprint : Empty {
  static constexpr MessageType kType = MessageType::kWatchFootprint;

  struct Reply {
    std::vector<Range> ranges;
    static auto fields(auto& m) { return std::tie(m.ranges); }
  };
};

/// From the target, to the sessions that watch.
struct FootprintGrew : WatchFootprint::Reply {
  static constexpr MessageType kType = MessageType::kFootprintGrew;
};

struct Notify {
  static constexpr MessageType kType = MessageType::kNotify;
  std::uint64_t number = 0;  ///< The same when it is sent again in another session.
  std::uint64_t oldest = 0;  ///< No lower number will be sent again.
  std::string name;
  std::string msg;
  static auto fields(auto& m) { return std::tie(m.number, m.oldest, m.name, m.msg); }

  using Reply = Empty;
};

/// Asks for the XXH3 hash of a range. It is refused if the range is too long.
struct Checksum {
  static constexpr MessageType kType = MessageType::kChecksum;
  /// So that one answer holds up the target's executor for well under a millisecond.
  static constexpr std::uint64_t kMaxLength = 4 << 20;
  std::uint64_t region = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  static auto fields(auto& m) { return std::tie(m.region, m.address, m.length); }

  struct Reply {
    bool found = false;  ///< Whether the registration is there, holds the range, and is for peers.
    std::uint64_t hash = 0;
    static auto fields(auto& m) { return std::tie(m.found, m.hash); }
  };
};

/// The fence: after the reply, nothing that was sent on the connection lands.
struct CloseConnection {
  static constexpr MessageType kType = MessageType::kCloseConnection;
  std::uint64_t connection = 0;
  static auto fields(auto& m) { return std::tie(m.connection); }

  using Reply = Empty;
};

/// From the target, unasked.
struct ConnectionClosed {
  static constexpr MessageType kType = MessageType::kConnectionClosed;
  std::uint64_t connection = 0;
  bool faulty = false;  ///< Whether the path is to blame.
  std::string why;
  bool stuck = false;  ///< What was sent on it may still land, so the fence is still owed.
  static auto fields(auto& m) { return std::tie(m.connection, m.faulty, m.why, m.stuck); }
};

/// From the target, unasked: the keys that it gave out for this region are void. It precedes the
/// answer to any later handshake, so no connection made after it can use them.
struct RegionRevoked {
  static constexpr MessageType kType = MessageType::kRegionRevoked;
  std::uint64_t region = 0;
  static auto fields(auto& m) { return std::tie(m.region); }
};

}  // namespace moonquake
