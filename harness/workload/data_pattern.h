// Self-identifying test data. Any eight aligned bytes of a pattern identify its tag.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace moonquake::harness {

/// Says who wrote a pattern, and why.
struct PatternTag {
  enum class Kind : std::uint8_t {
    kPayload,  ///< The data of task `number` of flow pair `owner`.
    kScrub,    ///< What overwrites that task's local buffer once the task has ended.
    kFiller,   ///< What node `owner` fills a buffer with for its registration `number`, from 1.
    kPoison,   ///< What it fills the buffer with once that registration is gone.
  };

  Kind kind = Kind::kFiller;
  std::uint32_t owner = 0;
  std::uint64_t number = 0;

  /// The tag with which node `owner` fills a peer's slots after fencing that peer.
  static PatternTag reclaimed(std::uint32_t owner) { return {Kind::kFiller, owner, 0}; }
  bool isReclaimed() const { return *this == reclaimed(owner); }
  /// The tag with which it fills the range of a failed TCP write after that write's deadline. No
  /// registration has this number, which is the highest that a pattern can encode.
  static PatternTag expired(std::uint32_t owner) { return {Kind::kFiller, owner, (1 << 28) - 1}; }
  bool isExpired() const { return *this == expired(owner); }

  bool operator==(const PatternTag&) const = default;
};

/// Fills, verifies and identifies patterns. Offsets count from the start of `memory`, and `begin <=
/// end <= memory.size()`.
class DataPattern {
 public:
  /// Every tag's owner must be less than `owners`.
  DataPattern(std::uint64_t seed, std::size_t owners) : seed_(seed), owners_(owners) {}

  void fill(PatternTag tag, std::span<std::byte> memory, std::size_t begin, std::size_t end) const;

  /// Returns the offset of the first byte that does not match the tag's pattern, or `end`.
  std::size_t mismatch(PatternTag tag, std::span<const std::byte> memory, std::size_t begin,
                       std::size_t end) const;

  /// Returns the tag of the aligned word that contains `offset`, assuming that the word was
  /// generated for `offset - shift`.
  std::optional<PatternTag> identify(std::span<const std::byte> memory, std::size_t offset,
                                     std::int64_t shift = 0) const;
  /// Does the same for a word that has already been read.
  std::optional<PatternTag> identify(std::uint64_t word, std::size_t offset,
                                     std::int64_t shift) const;

  static std::uint64_t wordAt(const std::byte* at);
  static constexpr std::size_t kWord = sizeof(std::uint64_t);

  /// Word i of a tag's pattern is `firstWord(tag) + i * kWordStep`.
  std::uint64_t firstWord(PatternTag tag) const;
  static constexpr std::uint64_t kWordStep = 0x9e3779b97f4a7c15;

 private:
  std::uint64_t seed_;
  std::size_t owners_;
};

/// A slot's memory, in which the range from `begin` to `end` should hold the tag's pattern.
struct DestinationCheck {
  DataPattern pattern;
  PatternTag tag;
  std::span<const std::byte> memory;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The first wrong byte, and the tag of the pattern that was found there, if any.
struct DestinationMismatch {
  std::size_t offset = 0;
  std::optional<PatternTag> found;
};

/// Checks a task's destination in the process that has just read COMPLETED. In a live run the
/// harness learns of the completion a moment later, and late data could have landed by then.
inline std::optional<DestinationMismatch> checkDestination(const DestinationCheck& check) {
  const std::size_t wrong = check.pattern.mismatch(check.tag, check.memory, check.begin, check.end);
  if (wrong == check.end) return std::nullopt;
  const auto found = check.pattern.identify(check.memory, wrong);
  return DestinationMismatch{wrong, found == check.tag ? std::nullopt : found};
}

}  // namespace moonquake::harness
