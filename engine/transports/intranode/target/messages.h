// Control requests between engines on one host. A file descriptor travels on their Unix socket, and
// is sent before the reply that refers to it.
#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <tuple>

#include "engine/control/messages.h"
#include "engine/platform/os/shared_file.h"

namespace moonquake::intranode {

/// A random value that an initiator sends first on its Unix socket, and then in its AttachRequest.
using AttachTicket = std::array<std::uint8_t, 16>;

/// Makes the Unix socket that sent this ticket a connection of the session. The target then sends
/// the owner page's descriptor on it, followed by the session page's.
struct AttachRequest {
  static constexpr MessageType kType = MessageType::kIntranodeAttach;
  std::uint64_t connection = 0;
  AttachTicket ticket{};
  static auto fields(auto& m) { return std::tie(m.connection, m.ticket); }

  using Reply = EmptyMessage;
};

/// Makes the Unix socket that sent this ticket a data connection of the session, in place of the
/// session's earlier ring. The target then sends the descriptor of a new ring on it.
struct OpenRingRequest : AttachRequest {
  static constexpr MessageType kType = MessageType::kOpenRing;
};

/// Describes an exported registration, and what a local peer may do with it.
struct ExportInfo {
  std::uint32_t slot = 0;  ///< Its index in the owner page and the session page.
  std::uint64_t base = 0;
  std::uint64_t length = 0;
  bool writable = false;
  std::string key;  ///< Transport-specific data that is needed to map the memory.

  static auto fields(auto& m) { return std::tie(m.slot, m.base, m.length, m.writable, m.key); }
};

/// The content of `ExportInfo::key` for shared memory.
struct SharedFileRange {
  os::ProcFileReference file;
  std::uint64_t offset = 0;

  static auto fields(auto& m) { return std::tie(m.file, m.offset); }
};

/// Asks the owner to export a registration, which also validates it. The reply is an error if the
/// registration exists but cannot be exported now.
struct ImportRequest {
  static constexpr MessageType kType = MessageType::kIntranodeImport;
  std::uint64_t connection = 0;
  TransportType transport = UNSPEC;
  std::uint64_t region = 0;
  bool has_proc = false;  ///< Whether the initiator can open the owner's files through /proc.
  static auto fields(auto& m) { return std::tie(m.connection, m.transport, m.region, m.has_proc); }

  struct Reply {
    bool found = false;
    bool with_descriptor = false;
    ExportInfo info;
    static auto fields(auto& m) { return std::tie(m.found, m.with_descriptor, m.info); }
  };
};

}  // namespace moonquake::intranode
