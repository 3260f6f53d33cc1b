// Where a case's buffers lie at each end, and the pattern that they hold before and after a
// transfer.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace moonquake::bench {

/// Both ends have the same layout. Each buffer starts on a page boundary, except that small buffers
/// without gaps share pages.
struct BufferLayout {
  static constexpr std::uint64_t kPageSize = 4096;
  static constexpr std::uint64_t kMaxBytes = std::uint64_t{4} << 30;

  std::uint64_t size = 0;
  std::uint64_t buffers = 0;
  bool gaps = true;  ///< Whether each buffer is followed by a guard page that must not change.

  /// The other methods require this to be true.
  bool isValid() const {
    return size > 0 && size <= kMaxBytes && buffers > 0 && buffers <= kMaxBytes / stride();
  }
  std::uint64_t stride() const {
    const std::uint64_t unit =
        gaps ? kPageSize : std::clamp<std::uint64_t>(std::bit_ceil(size), 8, kPageSize);
    return (size + unit - 1) / unit * unit + (gaps ? kPageSize : 0);
  }
  std::uint64_t bytes() const { return stride() * buffers; }

  struct OffsetPair {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };
  /// Returns a source and a destination offset for each buffer. Buffers that are adjacent at the
  /// source are scattered at the destination.
  std::vector<OffsetPair> offsetPairs() const;

  static auto fields(auto& m) { return std::tie(m.size, m.buffers, m.gaps); }
};

/// Direct access to memory or a file, which bypasses the engine.
class BufferAccessor {
 public:
  virtual ~BufferAccessor() = default;
  virtual void writeAt(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void readAt(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

class HostBufferAccessor final : public BufferAccessor {
 public:
  explicit HostBufferAccessor(void* base) : base_(static_cast<std::byte*>(base)) {}
  void writeAt(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void readAt(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  std::byte* base_;
};

enum class BufferRole : std::uint8_t { kSource, kDestination };

/// Fills the buffers and their gaps. A destination's bytes all differ from every byte of a source.
void fillPattern(BufferAccessor& storage, const BufferLayout& layout, BufferRole role);

/// Throws CaseFailed unless every buffer has been transferred, and nothing else has changed.
void verifyPattern(BufferAccessor& destination, const BufferLayout& layout);

}  // namespace moonquake::bench
