// An Env that forwards everything to another, and can stall, slow and cut its streams. It needs
// no privilege, and acts in both directions, so wrapping one end of a connection is enough.
//
//   auto env = std::make_shared<FaultEnv>(Env::system());
//   TransferEngine engine(config, {.env = env});
//   const auto cut = env->add({.effect = NetworkFault::kPartition, .purpose = Purpose::kData});
//   ...
//   env->remove(cut);
//
// Threading. As any Env's; faults may be added and removed on any thread while traffic flows.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>

namespace moonquake {

/// No fault reorders or damages a stream. Each keeps up to 512 KiB in each direction of a stream,
/// after which the writer blocks. Connecting and closing are sent like bytes; errors are received.
struct NetworkFault {
  enum Effect : std::uint8_t {
    kPartition,  ///< Nothing moves until the fault goes. A stream reset by then sends no more.
    kHold,       ///< The same, but a reset stream's bytes arrive too, if its executor lives.
    kDelay,      ///< The delays of several faults add up.
    kLoss,       ///< Each segment is lost by `chance`, until `limit` are, and resent after `delay`.
    kThrottle,   ///< The selected streams share `bytes_per_second`, in each direction.
  };
  enum Direction : std::uint8_t { kBoth, kSent, kReceived };

  Effect effect = kPartition;
  Direction direction = kBoth;
  std::optional<Purpose> purpose{};  ///< By default, either.
  /// Only streams that this Env opened to the host, as it was spelt there. Port 0 is any port. An
  /// accepted stream has no known address: to select it, wrap the Env that opened it.
  std::optional<Address> remote{};
  Duration delay{0};
  Duration jitter{0};  ///< Up to this much more, by the seed.
  double chance = 1;
  std::uint64_t limit = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t bytes_per_second = 0;
};

class NetworkPolicy;

class FaultEnv final : public Env {
 public:
  using FaultId = std::uint64_t;

  explicit FaultEnv(std::shared_ptr<Env> inner, std::uint64_t seed = 1);

  /// In force for every read and write that begins after this returns. Faults may overlap. Throws
  /// std::invalid_argument for a negative time, a chance outside 0 to 1, a loss with no delay or a
  /// throttle of no bytes.
  FaultId add(const NetworkFault& fault);
  /// What the fault kept moves on. Harmless for one that is not in force.
  void remove(FaultId id);
  /// How many connects, writes, arrivals and closes it has met; for kLoss, segments that it has
  /// lost. Also after its removal.
  std::uint64_t hits(FaultId id) const;

  /// Cuts the open streams that a fault with these fields would select, and returns how many. They
  /// lose what faults had kept, and give ECONNRESET from now on. Their peers see them closed.
  std::size_t resetStreams(std::optional<Purpose> purpose = {},
                           const std::optional<Address>& remote = {});

  TimePoint now() override { return inner_->now(); }
  std::uint64_t random() override { return inner_->random(); }
  std::unique_ptr<Executor> makeExecutor(std::string_view name) override;
  bool mayBlock() override { return inner_->mayBlock(); }
  void log(LogLevel level, std::string_view line) override { inner_->log(level, line); }

 private:
  std::shared_ptr<Env> inner_;
  std::shared_ptr<NetworkPolicy> policy_;
};

}  // namespace moonquake
