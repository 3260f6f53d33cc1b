#include "engine/control/session_keys.h"

#include <sodium.h>

#include <cstring>
#include <stdexcept>

namespace moonquake {
namespace {

static_assert(Seal::kOverhead == crypto_aead_chacha20poly1305_ietf_ABYTES);
static_assert(sizeof(Key256) == crypto_aead_chacha20poly1305_ietf_KEYBYTES);
static_assert(sizeof(Key256) == crypto_kx_PUBLICKEYBYTES);
static_assert(sizeof(Key256) == crypto_kx_SECRETKEYBYTES);
static_assert(sizeof(Key256) == crypto_kx_SESSIONKEYBYTES);

using FrameNonce = std::array<std::uint8_t, crypto_aead_chacha20poly1305_ietf_NPUBBYTES>;

constexpr std::size_t kFrameHeadBytes = sizeof(MessageType) + sizeof(Frame::call);

const std::uint8_t* unsignedBytes(const void* data) {
  return static_cast<const std::uint8_t*>(data);
}
std::uint8_t* unsignedBytes(void* data) { return static_cast<std::uint8_t*>(data); }

template <typename... Fields>
std::string joined(const Fields&... fields) {
  std::string bytes;
  wire::Writer writer(bytes);
  (writer.put(fields), ...);
  return bytes;
}

template <typename Digest>
Digest keyedHash(const Key256& key, std::string_view message) {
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

std::string Seal::close(std::string_view frame) {
  const std::string_view head = frame.substr(kFrameLengthBytes, kFrameHeadBytes);
  const std::string_view body = frame.substr(kFrameLengthBytes + kFrameHeadBytes);
  const auto length = static_cast<std::uint32_t>(head.size() + body.size() + kOverhead);
  std::string sealed = joined(length).append(head);
  sealed.resize(kFrameLengthBytes + length);
  crypto_aead_chacha20poly1305_ietf_encrypt(
      unsignedBytes(&sealed[kFrameLengthBytes + kFrameHeadBytes]), nullptr,
      unsignedBytes(body.data()), body.size(), unsignedBytes(head.data()), head.size(), nullptr,
      nonceOf(closed_++).data(), sending_.data());
  return sealed;
}

bool Seal::open(Frame& frame, std::string& storage) {
  if (frame.body.size() < kOverhead) return false;
  const std::string head = joined(frame.type, frame.call);
  storage.resize(frame.body.size() - kOverhead);
  if (crypto_aead_chacha20poly1305_ietf_decrypt(unsignedBytes(storage.data()), nullptr, nullptr,
                                                unsignedBytes(frame.body.data()), frame.body.size(),
                                                unsignedBytes(head.data()), head.size(),
                                                nonceOf(opened_).data(), receiving_.data()) != 0) {
    return false;
  }
  ++opened_;
  frame.body = storage;
  return true;
}

Word128 Seal::proof(Side prover, std::uint64_t connection, const Word128& challenge) const {
  return keyedHash<Word128>(joining_, joined(prover, connection, challenge[0], challenge[1]));
}

bool Seal::accepts(const Word128& given, Side prover, std::uint64_t connection,
                   const Word128& challenge) const {
  const Word128 right = proof(prover, connection, challenge);
  return sodium_memcmp(given.data(), right.data(), sizeof right) == 0;
}

KeyShare::KeyShare(Env& env) {
  static const bool kReady = sodium_init() >= 0;
  if (!kReady) throw std::runtime_error("libsodium cannot start");
  std::array<std::uint64_t, crypto_kx_SEEDBYTES / sizeof(std::uint64_t)> seed{};
  for (std::uint64_t& word : seed) word = env.random();
  crypto_kx_seed_keypair(public_.data(), secret_.data(), unsignedBytes(seed.data()));
}

std::optional<Seal> KeyShare::agree(Side side, const Key256& theirs, std::string_view token) const {
  const bool initiator = side == Side::kInitiator;
  const auto exchange = initiator ? crypto_kx_client_session_keys : crypto_kx_server_session_keys;
  Key256 in{};
  Key256 out{};
  if (exchange(in.data(), out.data(), public_.data(), secret_.data(), theirs.data()) != 0) {
    return std::nullopt;
  }
  const auto with_token = [token](const Key256& key, std::string use) {
    return keyedHash<Key256>(key, use.append(token));
  };
  Seal seal;
  seal.sending_ = with_token(out, "moonquake frames ");
  seal.receiving_ = with_token(in, "moonquake frames ");
  seal.joining_ = with_token(initiator ? out : in, "moonquake joins ");
  return seal;
}

}  // namespace moonquake
