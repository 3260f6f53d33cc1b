// The work that one kernel thread does on one word of a pattern. It also compiles for the host,
// where a test compares it with harness::DataPattern.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define MOONQUAKE_HOST_DEVICE __host__ __device__
#else
#define MOONQUAKE_HOST_DEVICE
#endif

namespace moonquake::gpu {

/// The bytes [`begin`, `end`) of `memory`, which is aligned to a word. Word i of the pattern is
/// `first_word` + i * `step`.
struct PatternRange {
  std::uint8_t* memory = nullptr;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t first_word = 0;
  std::uint64_t step = 0;

  MOONQUAKE_HOST_DEVICE std::uint64_t firstIndex() const { return begin / 8; }
  MOONQUAKE_HOST_DEVICE std::uint64_t endIndex() const { return (end + 7) / 8; }

  MOONQUAKE_HOST_DEVICE void fill(std::uint64_t index) const {
    const std::uint64_t word = first_word + index * step;
    if (coversWholeWord(index)) {
      reinterpret_cast<std::uint64_t*>(memory)[index] = word;
      return;
    }
    for (std::uint64_t at = index * 8; at < index * 8 + 8; ++at) {
      if (at >= begin && at < end) memory[at] = byteOf(word, at);
    }
  }

  /// Returns the offset of the first wrong byte in that word, or `end` if there is none.
  MOONQUAKE_HOST_DEVICE std::uint64_t mismatch(std::uint64_t index) const {
    const std::uint64_t word = first_word + index * step;
    if (coversWholeWord(index) && reinterpret_cast<const std::uint64_t*>(memory)[index] == word)
      return end;
    for (std::uint64_t at = index * 8; at < index * 8 + 8; ++at) {
      if (at >= begin && at < end && memory[at] != byteOf(word, at)) return at;
    }
    return end;
  }

 private:
  MOONQUAKE_HOST_DEVICE bool coversWholeWord(std::uint64_t index) const {
    return index * 8 >= begin && index * 8 + 8 <= end;
  }
  MOONQUAKE_HOST_DEVICE static std::uint8_t byteOf(std::uint64_t word, std::uint64_t at) {
    return static_cast<std::uint8_t>(word >> (at % 8 * 8));
  }
};

}  // namespace moonquake::gpu
