// Word i of a pattern is its first word plus i steps, so filling and checking cost one addition for
// each word, which vectorises. The first word is a reversible scramble of the tag.
#include "harness/workload/data_pattern.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace moonquake::harness {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kWord = DataPattern::kWord;
constexpr std::uint64_t kStep = DataPattern::kWordStep;
constexpr std::uint64_t kScramble = 0xd6e8feb86659fd93;

// Each step of Newton's iteration doubles the number of correct bits.
constexpr std::uint64_t inverseOf(std::uint64_t odd) {
  std::uint64_t inverse = odd;
  for (int i = 0; i < 5; ++i) inverse *= 2 - odd * inverse;
  return inverse;
}
constexpr std::uint64_t kUnscramble = inverseOf(kScramble);
static_assert(kScramble * kUnscramble == 1);

// Calling this again with the factor's multiplicative inverse undoes it.
std::uint64_t scramble(std::uint64_t bits, std::uint64_t factor) {
  bits = (bits ^ (bits >> 32)) * factor;
  bits = (bits ^ (bits >> 32)) * factor;
  return bits ^ (bits >> 32);
}

// A tag packs into 64 bits as owner, number and kind. Random bytes almost never decode to a valid
// owner.
constexpr int kKindBits = 2;
constexpr int kNumberBits = 28;
constexpr std::uint64_t kNumberMask = (std::uint64_t{1} << kNumberBits) - 1;

std::byte byteAt(std::uint64_t first, std::size_t offset) {
  return static_cast<std::byte>((first + offset / kWord * kStep) >> (offset % kWord * 8));
}

// A run spends most of its time in these two loops, and wide vectors make them four times as fast.
// Sanitizers are turned off for them, since they access only memory that the harness has mapped
// itself.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define MOONQUAKE_HOT_LOOP __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define MOONQUAKE_HOT_LOOP __attribute__((noinline, no_sanitize("address", "undefined", "thread")))
#endif

MOONQUAKE_HOT_LOOP void fillWords(std::byte* at, std::size_t count, std::uint64_t word) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i, word += kStep) {
    __builtin_memcpy(at + i * kWord, &word, kWord);
  }
}

MOONQUAKE_HOT_LOOP bool wordsMatch(const std::byte* at, std::size_t count, std::uint64_t word) {
  std::uint64_t wrong = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i, word += kStep) {
    std::uint64_t found = 0;
    __builtin_memcpy(&found, at + i * kWord, kWord);
    wrong |= found ^ word;
  }
  return wrong == 0;
}

}  // namespace

std::uint64_t DataPattern::firstWord(PatternTag tag) const {
  const std::uint64_t id = (std::uint64_t{tag.owner} << kNumberBits) | (tag.number & kNumberMask);
  return scramble(((id << kKindBits) | static_cast<std::uint64_t>(tag.kind)) ^ seed_, kScramble);
}

void DataPattern::fill(PatternTag tag, std::span<std::byte> memory, std::size_t begin,
                       std::size_t end) const {
  const std::uint64_t first = firstWord(tag);
  for (; begin < end && begin % kWord != 0; ++begin) memory[begin] = byteAt(first, begin);
  const std::size_t words = (end - begin) / kWord;
  fillWords(memory.data() + begin, words, first + begin / kWord * kStep);
  for (begin += words * kWord; begin < end; ++begin) memory[begin] = byteAt(first, begin);
}

std::size_t DataPattern::mismatch(PatternTag tag, std::span<const std::byte> memory,
                                  std::size_t begin, std::size_t end) const {
  constexpr std::size_t kWordsAtOnce = 512;
  const std::uint64_t first = firstWord(tag);
  for (; begin < end && begin % kWord != 0; ++begin) {
    if (memory[begin] != byteAt(first, begin)) return begin;
  }
  while (end - begin >= kWord) {
    const std::size_t words = std::min((end - begin) / kWord, kWordsAtOnce);
    if (!wordsMatch(memory.data() + begin, words, first + begin / kWord * kStep)) break;
    begin += words * kWord;
  }
  while (begin < end && memory[begin] == byteAt(first, begin)) ++begin;
  return begin;
}

std::optional<PatternTag> DataPattern::identify(std::span<const std::byte> memory,
                                                std::size_t offset, std::int64_t shift) const {
  const std::size_t start = offset / kWord * kWord;
  if (start + kWord > memory.size()) return std::nullopt;
  return identify(wordAt(memory.data() + start), offset, shift);
}

std::uint64_t DataPattern::wordAt(const std::byte* at) {
  std::uint64_t word = 0;
  std::memcpy(&word, at, kWord);
  return word;
}

std::optional<PatternTag> DataPattern::identify(std::uint64_t word, std::size_t offset,
                                                std::int64_t shift) const {
  const std::size_t start = offset / kWord * kWord;
  const std::uint64_t steps = (start - static_cast<std::uint64_t>(shift)) / kWord;
  const std::uint64_t bits = scramble(word - steps * kStep, kUnscramble) ^ seed_;
  const std::uint64_t owner = bits >> (kKindBits + kNumberBits);
  if (owner >= owners_) return std::nullopt;
  return PatternTag{.kind = static_cast<PatternTag::Kind>(bits % (1U << kKindBits)),
                    .owner = static_cast<std::uint32_t>(owner),
                    .number = (bits >> kKindBits) & kNumberMask};
}

}  // namespace moonquake::harness
