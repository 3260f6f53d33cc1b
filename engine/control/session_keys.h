// How two engines that share an `auth_token` prove it to each other. Each offers a fresh public
// key, and the session's keys come from the exchange and the token together. So a frame that opens
// was sent by a holder of the token, in this session, in this direction and at this place in the
// order.
#pragma once

#include <moonquake/env.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/control/frame.h"

namespace moonquake {

enum class Side : std::uint8_t { kInitiator, kTarget };

using Key256 = std::array<std::uint8_t, 32>;
/// A challenge, or the answer to one.
using Word128 = std::array<std::uint64_t, 2>;

/// One end's keys for one session.
class Seal {
 public:
  /// By which a frame grows.
  static constexpr std::size_t kOverhead = 16;

  /// Encrypts the body of an encoded frame. Its type and call number stay readable.
  std::string close(std::string_view frame);
  /// Points the frame's body at its plain text in `storage`. False if it is not the next frame that
  /// the other end closed.
  bool open(Frame& frame, std::string& storage);
  /// Whether the other end has proved the token.
  bool proven() const { return opened_ > 0; }

  /// What `prover` says on a data stream to show that it is an end of this session.
  Word128 proof(Side prover, std::uint64_t connection, const Word128& challenge) const;
  bool accepts(const Word128& given, Side prover, std::uint64_t connection,
               const Word128& challenge) const;

 private:
  friend class KeyShare;
  Seal() = default;

  Key256 sending_{};
  Key256 receiving_{};
  Key256 joining_{};
  std::uint64_t closed_ = 0;
  std::uint64_t opened_ = 0;
};

/// One end's part of the exchange. It is as unpredictable as `Env::random`.
class KeyShare {
 public:
  explicit KeyShare(Env& env);

  const Key256& offer() const { return public_; }
  /// None if `theirs` is no usable key.
  std::optional<Seal> agree(Side side, const Key256& theirs, std::string_view token) const;

 private:
  Key256 public_{};
  Key256 secret_{};
};

}  // namespace moonquake
