// Requests between engines on one host. A descriptor travels on their Unix socket, and is sent
// before the reply that speaks of it.
#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <tuple>

#include "engine/control/messages.h"
#include "engine/platform/os/file_reference.h"

namespace moonquake::nearby {

/// Drawn by an initiator, and sent first on its Unix socket.
using Ticket = std::array<std::uint8_t, 16>;

/// Makes the Unix socket that brought this ticket a connection of the session. The board's
/// descriptor follows on it, and then the ledger's.
struct Attach {
  static constexpr MessageType kType = MessageType::kNearbyAttach;
  std::uint64_t connection = 0;
  Ticket ticket{};
  static auto fields(auto& m) { return std::tie(m.connection, m.ticket); }

  using Reply = Empty;
};

/// What an owner lets a neighbour do with one registration.
struct Terms {
  std::uint32_t slot = 0;  ///< On the board.
  std::uint64_t base = 0;
  std::uint64_t length = 0;
  bool writable = false;
  std::string key;  ///< Whatever else the transport needs to reach the memory.

  static auto fields(auto& m) { return std::tie(m.slot, m.base, m.length, m.writable, m.key); }
};

/// What `Terms::key` holds for shared memory.
struct FileRange {
  os::FileReference file;
  std::uint64_t offset = 0;

  static auto fields(auto& m) { return std::tie(m.file, m.offset); }
};

/// Validates a registration with its owner. It is refused if the registration stands, and cannot be
/// lent now.
struct Borrow {
  static constexpr MessageType kType = MessageType::kNearbyBorrow;
  std::uint64_t connection = 0;
  TransportType transport = UNSPEC;
  std::uint64_t region = 0;
  bool has_proc = false;  ///< Whether the initiator can open the owner's files through /proc.
  static auto fields(auto& m) { return std::tie(m.connection, m.transport, m.region, m.has_proc); }

  struct Reply {
    bool found = false;
    bool with_descriptor = false;
    Terms terms;
    static auto fields(auto& m) { return std::tie(m.found, m.with_descriptor, m.terms); }
  };
};

}  // namespace moonquake::nearby
