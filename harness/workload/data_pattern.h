// Bytes that say where they came from. Any eight aligned bytes of a pattern name its stamp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace moonquake::harness {

struct Stamp {
  enum class Kind : std::uint8_t {
    kPayload,  ///< What task `number` of lane `owner` carries.
    kScrub,    ///< What that task's local buffer is overwritten with, once the task has ended.
    kBlank,    ///< What node `owner` fills a buffer with, for its registration `number`, from 1.
    kPoison,   ///< And once that registration is gone.
  };

  Kind kind = Kind::kBlank;
  std::uint32_t owner = 0;
  std::uint64_t number = 0;

  /// What node `owner` fills a peer's slots with, once it has fenced that peer.
  static Stamp reclaimed(std::uint32_t owner) { return {Kind::kBlank, owner, 0}; }
  bool isReclaimed() const { return *this == reclaimed(owner); }
  /// What it fills the range of a failed TCP write with, once that write's deadline has passed. No
  /// registration has this number, which is the highest that a pattern can hold.
  static Stamp expired(std::uint32_t owner) { return {Kind::kBlank, owner, (1 << 28) - 1}; }
  bool isExpired() const { return *this == expired(owner); }

  bool operator==(const Stamp&) const = default;
};

/// Offsets count from the start of `memory`, and `begin <= end <= memory.size()`.
class Pattern {
 public:
  /// Every stamp's owner is below `owners`.
  Pattern(std::uint64_t seed, std::size_t owners) : seed_(seed), owners_(owners) {}

  void fill(Stamp stamp, std::span<std::byte> memory, std::size_t begin, std::size_t end) const;

  /// The offset of the first byte that is not the stamp's, or `end`.
  std::size_t mismatch(Stamp stamp, std::span<const std::byte> memory, std::size_t begin,
                       std::size_t end) const;

  /// Whose bytes fill the aligned word that holds `offset`, if they were made for offset - `shift`.
  std::optional<Stamp> identify(std::span<const std::byte> memory, std::size_t offset,
                                std::int64_t shift = 0) const;
  /// The same, for that word once it has been read.
  std::optional<Stamp> identify(std::uint64_t word, std::size_t offset, std::int64_t shift) const;

  static std::uint64_t wordAt(const std::byte* at);
  static constexpr std::size_t kWord = sizeof(std::uint64_t);

  /// Word i of a stamp's bytes is its first word plus i steps.
  std::uint64_t firstWord(Stamp stamp) const;
  static constexpr std::uint64_t kWordStep = 0x9e3779b97f4a7c15;

 private:
  std::uint64_t seed_;
  std::size_t owners_;
};

}  // namespace moonquake::harness
