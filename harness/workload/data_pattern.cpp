// Word i of a pattern is its first word plus i steps, so filling and checking are one addition a
// word, which vectorises. The first word is a reversible scramble of the stamp.
#include "harness/workload/data_pattern.h"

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

// The two loops in which a run spends most of its time. Wide vectors make them four times as fast.
// A sanitizer would only watch them walk through memory that the harness has mapped itself.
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
  const std::size_t words = (end - begin) / kWord;
  fillWords(memory.data() + begin, words, first + begin / kWord * kStep);
  for (begin += words * kWord; begin < end; ++begin) memory[begin] = byteAt(first, begin);
}

std::size_t Pattern::mismatch(Stamp stamp, std::span<const std::byte> memory, std::size_t begin,
                              std::size_t end) const {
  constexpr std::size_t kWordsAtOnce = 512;
  const std::uint64_t first = firstWord(stamp);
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
