// What one thread of a kernel does with one word of a pattern. It also compiles for the host, where
// a test holds it to harness::Pattern.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define MOONQUAKE_ANYWHERE __host__ __device__
#else
#define MOONQUAKE_ANYWHERE
#endif

namespace moonquake::gpu {

/// The bytes from `begin` to before `end` of `memory`, which is aligned to a word. Word i of the
/// pattern is `first` plus i steps.
struct Stretch {
  std::uint8_t* memory = nullptr;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t first = 0;
  std::uint64_t step = 0;

  MOONQUAKE_ANYWHERE std::uint64_t firstIndex() const { return begin / 8; }
  MOONQUAKE_ANYWHERE std::uint64_t endIndex() const { return (end + 7) / 8; }

  MOONQUAKE_ANYWHERE void fill(std::uint64_t index) const {
    const std::uint64_t word = first + index * step;
    if (whole(index)) {
      reinterpret_cast<std::uint64_t*>(memory)[index] = word;
      return;
    }
    for (std::uint64_t at = index * 8; at < index * 8 + 8; ++at) {
      if (at >= begin && at < end) memory[at] = byteOf(word, at);
    }
  }

  /// The offset of its first wrong byte, or `end`.
  MOONQUAKE_ANYWHERE std::uint64_t mismatch(std::uint64_t index) const {
    const std::uint64_t word = first + index * step;
    if (whole(index) && reinterpret_cast<const std::uint64_t*>(memory)[index] == word) return end;
    for (std::uint64_t at = index * 8; at < index * 8 + 8; ++at) {
      if (at >= begin && at < end && memory[at] != byteOf(word, at)) return at;
    }
    return end;
  }

 private:
  MOONQUAKE_ANYWHERE bool whole(std::uint64_t index) const {
    return index * 8 >= begin && index * 8 + 8 <= end;
  }
  MOONQUAKE_ANYWHERE static std::uint8_t byteOf(std::uint64_t word, std::uint64_t at) {
    return static_cast<std::uint8_t>(word >> (at % 8 * 8));
  }
};

}  // namespace moonquake::gpu
