// Where a case's buffers lie at each end, and what they hold before and after.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace moonquake::bench {

/// Both ends have the same. Each buffer starts on a page.
struct Layout {
  static constexpr std::uint64_t kPage = 4096;
  static constexpr std::uint64_t kMostBytes = std::uint64_t{4} << 30;

  std::uint64_t size = 0;
  std::uint64_t buffers = 0;
  bool gaps = true;  ///< A page follows each buffer, and must stay as it was.

  /// The other methods need this.
  bool fits() const {
    return size > 0 && size <= kMostBytes && buffers > 0 && buffers <= kMostBytes / stride();
  }
  std::uint64_t stride() const { return (size + kPage - 1) / kPage * kPage + (gaps ? kPage : 0); }
  std::uint64_t bytes() const { return stride() * buffers; }

  struct Move {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };
  /// Offsets, one pair for each buffer. Neighbours at the source are scattered at the destination.
  std::vector<Move> moves() const;

  static auto fields(auto& m) { return std::tie(m.size, m.buffers, m.gaps); }
};

/// Memory or a file, reached without the engine.
class Surface {
 public:
  virtual ~Surface() = default;
  virtual void put(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void get(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

class HostSurface final : public Surface {
 public:
  explicit HostSurface(void* base) : base_(static_cast<std::byte*>(base)) {}
  void put(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void get(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  std::byte* base_;
};

enum class Role : std::uint8_t { kSource, kDestination };

/// No byte of a destination starts as any byte of a source.
void paint(Surface& surface, const Layout& layout, Role role);

/// Throws Broken unless each move has been made, and nothing else has changed.
void verify(Surface& destination, const Layout& layout);

}  // namespace moonquake::bench
