// Mutual authentication of two engines that share an `auth_token`. Each sends an ephemeral public
// key, and the session keys are derived from the key exchange and the token together. A frame that
// decrypts was therefore sent by a holder of the token, in this session, in this direction, and at
// this position in the sequence.
#pragma once

#include <moonquake/env.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/control/frame.h"

namespace moonquake {

enum class SessionSide : std::uint8_t { kInitiator, kTarget };

using CryptoKey = std::array<std::uint8_t, 32>;
using ChallengeOrProof = std::array<std::uint64_t, 2>;

/// One end's keys and frame counters for one session.
class SessionKeys {
 public:
  /// The bytes that encryption adds to a frame.
  static constexpr std::size_t kOverhead = 16;

  /// Encrypts the body of an encoded frame. Its type and call id stay readable.
  std::string encrypt(std::string_view frame);
  /// Decrypts into `storage`, and points the frame's body there. Returns false unless this is the
  /// next frame that the other end encrypted.
  bool decrypt(ControlFrame& frame, std::string& storage);
  /// Whether the other end has proved that it holds the token.
  bool peerAuthenticated() const { return frames_received_ > 0; }

  /// The proof that `prover` sends on a data connection, to show that it is an end of this session.
  ChallengeOrProof proof(SessionSide prover, std::uint64_t connection,
                         const ChallengeOrProof& challenge) const;
  bool verifyProof(const ChallengeOrProof& given, SessionSide prover, std::uint64_t connection,
                   const ChallengeOrProof& challenge) const;

 private:
  friend class EphemeralKeyPair;
  SessionKeys() = default;

  CryptoKey send_key_{};
  CryptoKey receive_key_{};
  CryptoKey proof_key_{};
  std::uint64_t frames_sent_ = 0;
  std::uint64_t frames_received_ = 0;
};

/// One end's key pair for one key exchange. It is as unpredictable as `Env::random`.
class EphemeralKeyPair {
 public:
  explicit EphemeralKeyPair(Env& env);

  const CryptoKey& publicKey() const { return public_key_; }
  /// Returns nothing if `peer_key` is not a usable public key.
  std::optional<SessionKeys> deriveSessionKeys(SessionSide side, const CryptoKey& peer_key,
                                               std::string_view token) const;

 private:
  CryptoKey public_key_{};
  CryptoKey secret_key_{};
};

}  // namespace moonquake
