#include "engine/control/session_keys.h"

#include <sodium.h>

#include <cstring>
#include <stdexcept>

namespace moonquake {
namespace {

static_assert(SessionKeys::kOverhead == crypto_aead_chacha20poly1305_ietf_ABYTES);
static_assert(sizeof(CryptoKey) == crypto_aead_chacha20poly1305_ietf_KEYBYTES);
static_assert(sizeof(CryptoKey) == crypto_kx_PUBLICKEYBYTES);
static_assert(sizeof(CryptoKey) == crypto_kx_SECRETKEYBYTES);
static_assert(sizeof(CryptoKey) == crypto_kx_SESSIONKEYBYTES);

using FrameNonce = std::array<std::uint8_t, crypto_aead_chacha20poly1305_ietf_NPUBBYTES>;

constexpr std::size_t kFrameHeadBytes = sizeof(MessageType) + sizeof(ControlFrame::call_id);

const std::uint8_t* unsignedBytes(const void* data) {
  return static_cast<const std::uint8_t*>(data);
}
std::uint8_t* unsignedBytes(void* data) { return static_cast<std::uint8_t*>(data); }

template <typename... Fields>
std::string concatenate(const Fields&... fields) {
  std::string bytes;
  wire::Writer writer(bytes);
  (writer.put(fields), ...);
  return bytes;
}

template <typename Digest>
Digest keyedHash(const CryptoKey& key, std::string_view message) {
  Digest digest{};
  crypto_generichash(unsignedBytes(digest.data()), sizeof digest, unsignedBytes(message.data()),
                     message.size(), key.data(), key.size());
  return digest;
}

FrameNonce nonceOf(std::uint64_t count) {
  FrameNonce nonce{};
  std::memcpy(nonce.data(), &count, sizeof count);
  return nonce;
}

}  // namespace

std::string SessionKeys::encrypt(std::string_view frame) {
  const std::string_view head = frame.substr(kFrameLengthBytes, kFrameHeadBytes);
  const std::string_view body = frame.substr(kFrameLengthBytes + kFrameHeadBytes);
  const auto length = static_cast<std::uint32_t>(head.size() + body.size() + kOverhead);
  std::string encrypted = concatenate(length).append(head);
  encrypted.resize(kFrameLengthBytes + length);
  crypto_aead_chacha20poly1305_ietf_encrypt(
      unsignedBytes(&encrypted[kFrameLengthBytes + kFrameHeadBytes]), nullptr,
      unsignedBytes(body.data()), body.size(), unsignedBytes(head.data()), head.size(), nullptr,
      nonceOf(frames_sent_++).data(), send_key_.data());
  return encrypted;
}

bool SessionKeys::decrypt(ControlFrame& frame, std::string& storage) {
  if (frame.body.size() < kOverhead) return false;
  const std::string head = concatenate(frame.type, frame.call_id);
  storage.resize(frame.body.size() - kOverhead);
  if (crypto_aead_chacha20poly1305_ietf_decrypt(
          unsignedBytes(storage.data()), nullptr, nullptr, unsignedBytes(frame.body.data()),
          frame.body.size(), unsignedBytes(head.data()), head.size(),
          nonceOf(frames_received_).data(), receive_key_.data()) != 0) {
    return false;
  }
  ++frames_received_;
  frame.body = storage;
  return true;
}

ChallengeOrProof SessionKeys::proof(SessionSide prover, std::uint64_t connection,
                                    const ChallengeOrProof& challenge) const {
  return keyedHash<ChallengeOrProof>(proof_key_,
                                     concatenate(prover, connection, challenge[0], challenge[1]));
}

bool SessionKeys::verifyProof(const ChallengeOrProof& given, SessionSide prover,
                              std::uint64_t connection, const ChallengeOrProof& challenge) const {
  const ChallengeOrProof expected = proof(prover, connection, challenge);
  return sodium_memcmp(given.data(), expected.data(), sizeof expected) == 0;
}

EphemeralKeyPair::EphemeralKeyPair(Env& env) {
  static const bool kReady = sodium_init() >= 0;
  if (!kReady) throw std::runtime_error("libsodium cannot start");
  std::array<std::uint64_t, crypto_kx_SEEDBYTES / sizeof(std::uint64_t)> seed{};
  for (std::uint64_t& word : seed) word = env.random();
  crypto_kx_seed_keypair(public_key_.data(), secret_key_.data(), unsignedBytes(seed.data()));
}

std::optional<SessionKeys> EphemeralKeyPair::deriveSessionKeys(SessionSide side,
                                                               const CryptoKey& peer_key,
                                                               std::string_view token) const {
  const bool initiator = side == SessionSide::kInitiator;
  const auto exchange = initiator ? crypto_kx_client_session_keys : crypto_kx_server_session_keys;
  CryptoKey in{};
  CryptoKey out{};
  if (exchange(in.data(), out.data(), public_key_.data(), secret_key_.data(), peer_key.data()) !=
      0) {
    return std::nullopt;
  }
  const auto with_token = [token](const CryptoKey& key, std::string purpose) {
    return keyedHash<CryptoKey>(key, purpose.append(token));
  };
  SessionKeys keys;
  keys.send_key_ = with_token(out, "moonquake frames ");
  keys.receive_key_ = with_token(in, "moonquake frames ");
  keys.proof_key_ = with_token(initiator ? out : in, "moonquake joins ");
  return keys;
}

}  // namespace moonquake
