// What an initiator holds of a neighbour's memory. All of it is thread-safe.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "engine/platform/os/shared_file.h"
#include "engine/platform/os/socket.h"
#include "engine/transports/intranode/target/messages.h"
#include "engine/transports/intranode/target/shared_pages.h"
#include "engine/util/mutex.h"

namespace moonquake::nearby {

/// One session's hold on a neighbour.
struct Tie {
  Identity identity;
  std::uint64_t connection = 0;
  os::Socket socket;  ///< Its closing tells the owner that no copy is under way.
  pid_t owner = 0;    ///< Its process, if this one can open its files through /proc.
  os::Mapping board{};
  os::Mapping ledger{};
};

/// The right to copy to and from one registration. A transport derives from it, to hold its way to
/// the memory. The last reference may go on any thread.
class Grant {
 public:
  struct Basis {
    std::shared_ptr<const Tie> tie;
    std::uint64_t region = 0;
    Terms terms;
  };

  enum class Standing : std::uint8_t {
    kGood,
    kWithdrawn,    ///< The registration is gone.
    kSessionOver,  ///< The owner has died, shut down, or fenced or dropped this session.
  };

  explicit Grant(Basis basis)
      : basis_(std::move(basis)),
        board_(basis_.tie->board.as<const Board>()),
        ledger_(basis_.tie->ledger.as<Ledger>()) {}
  virtual ~Grant() = default;

  const Terms& terms() const { return basis_.terms; }
  const Identity& identity() const { return basis_.tie->identity; }

  bool covers(Request::OpCode opcode, std::uint64_t address, std::uint64_t length) const {
    const std::uint64_t offset = address - terms().base;
    return offset <= terms().length && length <= terms().length - offset &&
           (terms().writable || opcode == Request::READ);
  }

  Standing standing() const {
    // In this order, since an owner that shuts down ends its sessions and then its registrations.
    const bool listed = board_.slots[terms().slot] == basis_.region;
    if (ledger_.admitted == 0 || !board_.ownerLives()) return Standing::kSessionOver;
    return listed ? Standing::kGood : Standing::kWithdrawn;
  }

  /// Whether a copy may begin. If so, call `end` after it, which the owner waits for.
  bool begin(CopyKind kind) const {
    ledger_.copies[terms().slot] += static_cast<std::uint32_t>(kind);
    if (standing() == Standing::kGood) return true;
    end(kind);
    return false;
  }

  /// Whether the copy counts: the grant was good throughout.
  bool end(CopyKind kind) const {
    ledger_.copies[terms().slot] -= static_cast<std::uint32_t>(kind);
    return standing() == Standing::kGood;
  }

 protected:
  /// The words by which the owner forbids a copy.
  os::CopyCondition condition() const {
    return {board_.slots[terms().slot], basis_.region, ledger_.admitted};
  }
  Ledger& ledger() const { return ledger_; }

 private:
  const Basis basis_;
  const Board& board_;
  Ledger& ledger_;
};

/// The grants of the present session with one neighbour.
class Grants {
 public:
  using Table = std::map<std::pair<std::uint64_t, TransportType>, std::shared_ptr<const Grant>>;

  /// Null if there is none.
  std::shared_ptr<const Grant> find(std::uint64_t region, TransportType transport) const {
    const Lock lock(mutex_);
    const auto entry = table_.find({region, transport});
    return entry == table_.end() ? nullptr : entry->second;
  }

  void add(std::uint64_t region, TransportType transport, std::shared_ptr<const Grant> grant) {
    const Lock lock(mutex_);
    table_.try_emplace({region, transport}, std::move(grant));
  }

  Table take(std::uint64_t region) {
    Table taken;
    const Lock lock(mutex_);
    for (const TransportType transport : {SHM, NVLINK}) {
      taken.insert(table_.extract({region, transport}));
    }
    return taken;
  }

  Table takeAll() {
    const Lock lock(mutex_);
    return std::exchange(table_, {});
  }

 private:
  mutable Mutex mutex_;
  Table table_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::nearby
