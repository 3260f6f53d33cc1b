// Joins software RDMA devices in different processes of one user, with no privilege, daemon or
// file.
//
//   auto fabric = SoftFabric::join(Env::system(), "my-test", {.gids = {softGid(0, 0)}});
//   TransferEngine engine(config, {.verbs = fabric->device()});
//   const auto cut = fabric->add({.effect = LinkFault::kPartition, .peers = {softGid(1, 0)}});
//
// Threading. Faults may be added and removed on any thread while traffic flows, but not from the
// device's `on_misuse`.
#pragma once

#include <moonquake/soft_rdma.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

namespace moonquake {

/// A fault on links, each of which is one direction between two NICs. None reorders a link, and
/// none touches what a NIC sends to itself.
struct LinkFault {
  enum Effect : std::uint8_t {
    kPartition,  ///< Packets vanish.
    kHold,       ///< They are kept until the fault goes, even if their sender dies.
    kDelay,      ///< By `delay` and `jitter`. The delays of several faults add up.
    kLoss,       ///< Each vanishes by `chance`, until `limit` have.
    kThrottle,   ///< Each link carries at most `bytes_per_second`, framing included.
  };

  Effect effect = kPartition;
  std::vector<SoftGid> nics{};   ///< Empty means every NIC.
  std::vector<SoftGid> peers{};  ///< Likewise.
  bool one_way = false;          ///< Only what `nics` send to `peers`.
  Duration delay{0};
  Duration jitter{0};  ///< Up to this much more.
  double chance = 1;
  std::uint64_t limit = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t bytes_per_second = 0;
  std::uint64_t seed = 1;  ///< For `jitter` and `chance`.
  /// Judges what this device sends as well, for peers that do not have the fault. `limit` is then
  /// for each direction, and what is kept on its way out is lost with this process.
  bool also_sent = false;
};

class SoftFabric {
 public:
  using FaultId = std::uint64_t;

  /// Makes a device that reaches all others which have joined under `name`, of at most 40 bytes,
  /// from the calling thread's network namespace. `env` must keep real time. The device's GIDs are
  /// its own until it is destroyed or its process ends. Here and in faults, GIDs that differ only
  /// in the first byte of the IPv4 address name the same NIC, so `changeGid` may change that byte
  /// alone.
  ///
  /// Throws std::invalid_argument for a bad name or options, and std::system_error if a socket
  /// cannot be had: `address_in_use` says that a GID is taken.
  static std::shared_ptr<SoftFabric> join(std::shared_ptr<Env> env, std::string_view name,
                                          SoftRdmaOptions options);

  /// A device that outlives this is cut off.
  virtual ~SoftFabric() = default;

  virtual std::shared_ptr<SoftRdma> device() = 0;

  /// A fault judges what arrives at this device once the call has returned. To have it act on the
  /// whole fabric, add the same one in every process. Throws std::invalid_argument for a negative
  /// time, a chance outside 0 to 1, or a throttle of no bytes.
  virtual FaultId add(const LinkFault& fault) = 0;
  /// What the fault kept moves on. Harmless for one that is not in force.
  virtual void remove(FaultId id) = 0;
  /// How many trains it has met here; for kLoss, packets that it has lost. Also after its removal.
  virtual std::uint64_t hits(FaultId id) const = 0;

  /// Trains that were dropped here because 32 MiB already waited on their link, for a peer that
  /// does not read or behind a fault.
  virtual std::uint64_t overflows() const = 0;

  /// Waits until all that the device has sent has left this process, and says whether it has. A
  /// process that ends before then takes its last acknowledgements with it.
  virtual bool drain(Duration at_most) = 0;
};

}  // namespace moonquake
