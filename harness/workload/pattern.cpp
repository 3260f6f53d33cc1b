// Word i of a pattern is its first word plus i steps, so filling and checking are one addition a
// word, which vectorises. The first word is a reversible scramble of the stamp.
#include "harness/workload/pattern.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace moonquake::harness {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kWord = Pattern::kWord;
constexpr std::uint64_t kStep = Pattern::kWordStep;
constexpr std::uint64_t kScramble = 0xd6e8feb86659fd93;

// Newton's iteration doubles the number of right bits each time.
constexpr std::uint64_t inverseOf(std::uint64_t odd) {
  std::uint64_t inverse = odd;
  for (int i = 0; i < 5; ++i) inverse *= 2 - odd * inverse;
  return inverse;
}
constexpr std::uint64_t kUnscramble = inverseOf(kScramble);
static_assert(kScramble * kUnscramble == 1);

// With the factor's inverse, this is its own inverse.
std::uint64_t scramble(std::uint64_t bits, std::uint64_t factor) {
  bits = (bits ^ (bits >> 32)) * factor;
  bits = (bits ^ (bits >> 32)) * factor;
  return bits ^ (bits >> 32);
}

// A stamp packs into 64 bits as owner, number, kind. Random bytes almost never name a valid owner.
constexpr int kKindBits = 2;
constexpr int kNumberBits = 28;
constexpr std::uint64_t kNumberMask = (std::uint64_t{1} << kNumberBits) - 1;

std::byte byteAt(std::uint64_t first, std::size_t offset) {
  return static_cast<std::byte>((first + offset / kWord * kStep) >> (offset % kWord * 8));
}

// The two loops in which a run spends most of its time. A sanitizer would only watch them walk
// through memory that the harness has mapped itself.
using Pair [[gnu::vector_size(2 * kWord)]] = std::uint64_t;
constexpr std::size_t kPairs = 4;
constexpr std::size_t kLine = kPairs * sizeof(Pair);
constexpr std::uint64_t kLineStep = kLine / kWord * kStep;

__attribute__((no_sanitize("address", "undefined", "thread"))) void fillLines(std::byte* at,
                                                                              std::size_t lines,
                                                                              std::uint64_t word) {
  Pair next[kPairs];
  for (std::size_t i = 0; i < kPairs; ++i) next[i] = Pair{0, kStep} + (word + 2 * i * kStep);
  for (; lines > 0; --lines, at += kLine) {
    for (std::size_t i = 0; i < kPairs; ++i) {
      __builtin_memcpy(at + i * sizeof(Pair), &next[i], sizeof(Pair));
      next[i] += kLineStep;
    }
  }
}

__attribute__((no_sanitize("address", "undefined", "thread"))) bool linesMatch(const std::byte* at,
                                                                               std::size_t lines,
                                                                               std::uint64_t word) {
  Pair next[kPairs];
  for (std::size_t i = 0; i < kPairs; ++i) next[i] = Pair{0, kStep} + (word + 2 * i * kStep);
  Pair wrong{};
  for (; lines > 0; --lines, at += kLine) {
    for (std::size_t i = 0; i < kPairs; ++i) {
      Pair found;
      __builtin_memcpy(&found, at + i * sizeof(Pair), sizeof(Pair));
      wrong |= found ^ next[i];
      next[i] += kLineStep;
    }
  }
  return (wrong[0] | wrong[1]) == 0;
}

}  // namespace

std::uint64_t Pattern::firstWord(Stamp stamp) const {
  const std::uint64_t name =
      (std::uint64_t{stamp.owner} << kNumberBits) | (stamp.number & kNumberMask);
  return scramble(((name << kKindBits) | static_cast<std::uint64_t>(stamp.kind)) ^ seed_,
                  kScramble);
}

void Pattern::fill(Stamp stamp, std::span<std::byte> memory, std::size_t begin,
                   std::size_t end) const {
  const std::uint64_t first = firstWord(stamp);
  for (; begin < end && begin % kWord != 0; ++begin) memory[begin] = byteAt(first, begin);
  const std::size_t lines = (end - begin) / kLine;
  fillLines(memory.data() + begin, lines, first + begin / kWord * kStep);
  for (begin += lines * kLine; begin < end; ++begin) memory[begin] = byteAt(first, begin);
}

std::size_t Pattern::mismatch(Stamp stamp, std::span<const std::byte> memory, std::size_t begin,
                              std::size_t end) const {
  constexpr std::size_t kLinesAtOnce = 64;
  const std::uint64_t first = firstWord(stamp);
  for (; begin < end && begin % kWord != 0; ++begin) {
    if (memory[begin] != byteAt(first, begin)) return begin;
  }
  while (end - begin >= kLine) {
    const std::size_t lines = std::min((end - begin) / kLine, kLinesAtOnce);
    if (!linesMatch(memory.data() + begin, lines, first + begin / kWord * kStep)) break;
    begin += lines * kLine;
  }
  while (begin < end && memory[begin] == byteAt(first, begin)) ++begin;
  return begin;
}

std::optional<Stamp> Pattern::identify(std::span<const std::byte> memory, std::size_t offset,
                                       std::int64_t shift) const {
  const std::size_t start = offset / kWord * kWord;
  if (start + kWord > memory.size()) return std::nullopt;
  return identify(wordAt(memory.data() + start), offset, shift);
}

std::uint64_t Pattern::wordAt(const std::byte* at) {
  std::uint64_t word = 0;
  std::memcpy(&word, at, kWord);
  return word;
}

std::optional<Stamp> Pattern::identify(std::uint64_t word, std::size_t offset,
                                       std::int64_t shift) const {
  const std::size_t start = offset / kWord * kWord;
  const std::uint64_t steps = (start - static_cast<std::uint64_t>(shift)) / kWord;
  const std::uint64_t bits = scramble(word - steps * kStep, kUnscramble) ^ seed_;
  const std::uint64_t owner = bits >> (kKindBits + kNumberBits);
  if (owner >= owners_) return std::nullopt;
  return Stamp{.kind = static_cast<Stamp::Kind>(bits % (1U << kKindBits)),
               .owner = static_cast<std::uint32_t>(owner),
               .number = (bits >> kKindBits) & kNumberMask};
}

}  // namespace moonquake::harness
