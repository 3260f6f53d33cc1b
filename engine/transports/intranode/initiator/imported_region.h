// The initiator's handles to the memory of a peer on the same host. All of them are thread-safe.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "engine/platform/os/shared_file.h"
#include "engine/platform/os/socket.h"
#include "engine/transports/intranode/target/messages.h"
#include "engine/transports/intranode/target/shared_pages.h"
#include "engine/util/mutex.h"

namespace moonquake::intranode {

/// One session's attachment to a local peer: the Unix socket and the two shared pages.
struct PeerAttachment {
  PeerIdentity identity;
  std::uint64_t connection = 0;
  os::Socket socket;  ///< Closing it tells the owner that no copy is in progress.
  /// The owner's pid if this process can open its files through /proc, or else 0.
  pid_t owner_pid = 0;
  os::MemoryMapping owner_page{};
  os::MemoryMapping session_page{};
};

/// A local peer's registration, which this process may copy to and from. A transport derives from
/// it to add its mapping of the memory. The last reference may be dropped on any thread.
class ImportedRegion {
 public:
  struct Params {
    std::shared_ptr<const PeerAttachment> attachment;
    std::uint64_t region = 0;
    ExportInfo info;
  };

  enum class Validity : std::uint8_t {
    kValid,
    kWithdrawn,     ///< The owner has unregistered the memory.
    kSessionEnded,  ///< The owner has died or shut down, or has fenced or closed this session.
  };

  explicit ImportedRegion(Params params)
      : params_(std::move(params)),
        owner_page_(params_.attachment->owner_page.as<const ExportStatusPage>()),
        session_page_(params_.attachment->session_page.as<InFlightCopiesPage>()) {}
  virtual ~ImportedRegion() = default;

  const ExportInfo& info() const { return params_.info; }
  const PeerIdentity& identity() const { return params_.attachment->identity; }

  bool covers(Request::OpCode opcode, std::uint64_t address, std::uint64_t length) const {
    const std::uint64_t offset = address - info().base;
    return offset <= info().length && length <= info().length - offset &&
           (info().writable || opcode == Request::READ);
  }

  Validity validity() const {
    // The slot is read first, because an owner that shuts down ends its sessions before its
    // registrations.
    const bool exported = owner_page_.slots[info().slot] == params_.region;
    if (session_page_.admitted == 0 || !owner_page_.ownerAlive()) return Validity::kSessionEnded;
    return exported ? Validity::kValid : Validity::kWithdrawn;
  }

  /// Returns whether a copy may begin. If so, call `endCopy` after it, because the owner waits for
  /// that.
  bool beginCopy(CopyAbortability kind) const {
    session_page_.copy_counts[info().slot] += static_cast<std::uint32_t>(kind);
    if (validity() == Validity::kValid) return true;
    endCopy(kind);
    return false;
  }

  /// Returns whether the copy succeeded, which requires that the region stayed valid throughout.
  bool endCopy(CopyAbortability kind) const {
    session_page_.copy_counts[info().slot] -= static_cast<std::uint32_t>(kind);
    return validity() == Validity::kValid;
  }

 protected:
  /// Returns the shared words that the owner clears to forbid a copy.
  os::RseqCopyPrecondition copyCondition() const {
    return {owner_page_.slots[info().slot], params_.region, session_page_.admitted};
  }
  InFlightCopiesPage& sessionPage() const { return session_page_; }

 private:
  const Params params_;
  const ExportStatusPage& owner_page_;
  InFlightCopiesPage& session_page_;
};

/// The regions that have been imported from one local peer in the current session.
class ImportTable {
 public:
  using RegionMap =
      std::map<std::pair<std::uint64_t, TransportType>, std::shared_ptr<const ImportedRegion>>;

  /// Returns null if the region has not been imported for that transport.
  std::shared_ptr<const ImportedRegion> find(std::uint64_t region, TransportType transport) const {
    const MutexLock lock(mutex_);
    const auto entry = table_.find({region, transport});
    return entry == table_.end() ? nullptr : entry->second;
  }

  void add(std::uint64_t region, TransportType transport,
           std::shared_ptr<const ImportedRegion> imported) {
    const MutexLock lock(mutex_);
    table_.try_emplace({region, transport}, std::move(imported));
  }

  RegionMap take(std::uint64_t region) {
    RegionMap taken;
    const MutexLock lock(mutex_);
    for (const TransportType transport : {SHM, NVLINK}) {
      taken.insert(table_.extract({region, transport}));
    }
    return taken;
  }

  RegionMap takeAll() {
    const MutexLock lock(mutex_);
    return std::exchange(table_, {});
  }

 private:
  mutable Mutex mutex_;
  RegionMap table_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::intranode
