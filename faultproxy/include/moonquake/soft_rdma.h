// The software RDMA device: one host's NICs, as a `Verbs` that needs no hardware and no driver.
//
// It models reliable-connection QPs packet by packet, touches memory only when a packet moves, and
// reuses QP numbers and keys. It stands for the hardware, so it outlives the engines that open it.
// All methods are thread-safe. Given the same calls, seed and timing, it does the same.
#pragma once

#include <moonquake/env.h>
#include <moonquake/verbs.h>
#include <moonquake/verbs_counts.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace moonquake {

// These are internal, and so is each method that names one.
struct SoftPacket;
class SoftWire;

using SoftGid = std::array<std::uint8_t, 16>;

/// The GID of the IPv4 address 10.H.H.N: a ready-made one for a host's NIC.
SoftGid softGid(std::uint16_t host, std::uint8_t nic);

struct SoftRdmaOptions {
  /// One NIC for each, named soft0, soft1 and so on, with one port, number 1.
  std::vector<SoftGid> gids;
  std::uint32_t mtu = 4096;  ///< 256, 512, 1024, 2048 or 4096.
  std::uint64_t max_mr_size = std::uint64_t{1} << 40;
  int max_cqe = (1 << 22) - 1;
  std::uint64_t seed = 1;  ///< Decides the first QP number and key of each NIC.
  /// Told of each local misuse, such as a QP destroyed twice, on any thread and under no lock.
  /// Without it, misuse goes to `Env::log` as an error.
  std::function<void(const std::string& what)> on_misuse;
};

class SoftRdma : public Verbs {
 public:
  /// The NICs run on one executor of their own, which is made from `env`, started here and stopped
  /// by the destructor. So a process that is frozen has NICs that work, if `env` is not frozen with
  /// it. Throws std::invalid_argument for options that no device could have.
  static std::shared_ptr<SoftRdma> create(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire,
                                          SoftRdmaOptions options);

  /// The wire hands over a packet, which takes effect within this call. One for a GID that this
  /// host lacks is dropped.
  virtual void receive(const SoftPacket& packet) = 0;

  /// Over all its NICs.
  virtual VerbsCounts counts() = 0;

  /// Says that the program has given this memory up. It is misuse if a region or posted work still
  /// covers any of it; such a region is then disabled, so the device never touches freed memory.
  virtual void memoryFreed(const void* addr, std::size_t length) = 0;

  // Faults. `nic` is an index into `SoftRdmaOptions::gids`; any other throws std::out_of_range.

  /// A port that is down neither sends nor receives, and `queryPort` says so. Its QPs stay as they
  /// are until their retries run out. Unless `silent`, a change raises PORT_ERR or PORT_ACTIVE.
  virtual void setPortUp(std::size_t nic, bool up, bool silent = false) = 0;

  /// The NIC's address is removed, and `gid`, which may be the same, appears at another index, with
  /// a GID_CHANGE for each step. QPs on the old entry hear nothing more, and fail when they send.
  virtual void changeGid(std::size_t nic, const SoftGid& gid) = 0;

  /// Breaks each sound CQ of the NIC as an overrun does, and returns how many there were.
  virtual std::size_t overrunCqs(std::size_t nic) = 0;

  /// Failing raises DEVICE_FATAL and flushes every QP. The contexts then open are lost for good:
  /// their objects can be polled and destroyed, and most else gives EIO. So does `openDevice`,
  /// until the NIC is restored.
  virtual void setFailed(std::size_t nic, bool failed) = 0;
};

/// Joins hosts within one process, in order, with no loss, at up to 100 Gb/s a port:
///
///   auto network = SoftSwitch::create(Env::system());
///   auto a = network->addHost({.gids = {softGid(0, 0)}});
///   auto b = network->addHost({.gids = {softGid(1, 0)}});
class SoftSwitch {
 public:
  /// Sees each packet just before it is delivered, and returns false to take it off the wire. It
  /// may keep a copy, to be given to `SoftRdma::receive` late.
  using Filter = std::function<bool(SoftPacket& packet)>;

  static std::shared_ptr<SoftSwitch> create(std::shared_ptr<Env> env);

  /// Hosts that outlive the switch are cut off.
  virtual ~SoftSwitch() = default;

  /// The switch keeps the host for as long as it exists itself.
  virtual std::shared_ptr<SoftRdma> addHost(SoftRdmaOptions options) = 0;

  /// The filter runs on the switch's executor, and must not call the switch. Once this returns, the
  /// previous one has stopped running. Null passes everything.
  virtual void setFilter(Filter filter) = 0;
};

}  // namespace moonquake
