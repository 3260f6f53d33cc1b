#include "harness/gpu/pattern_filler.h"

#include <gtest/gtest.h>
#include <moonquake/internal/soft_cuda.h>

#include <vector>

#include "harness/gpu/pattern_range.h"

namespace moonquake::gpu {
namespace {

using harness::Pattern;
using harness::Stamp;

constexpr std::size_t kBytes = 3 << 20;
constexpr Stamp kStamp{Stamp::Kind::kPayload, 1, 7};

/// The kernels' own arithmetic, a word at a time, on the host.
class HostKernels final : public Painter {
 public:
  void fill(const Pattern& pattern, Stamp stamp, std::uint64_t memory, std::size_t begin,
            std::size_t end) override {
    const Stretch stretch{reinterpret_cast<std::uint8_t*>(memory), begin, end,
                          pattern.firstWord(stamp), Pattern::kWordStep};
    for (auto i = stretch.firstIndex(); i < stretch.endIndex(); ++i) stretch.fill(i);
  }
  std::size_t mismatch(const Pattern& pattern, Stamp stamp, std::uint64_t memory, std::size_t begin,
                       std::size_t end) override {
    const Stretch stretch{reinterpret_cast<std::uint8_t*>(memory), begin, end,
                          pattern.firstWord(stamp), Pattern::kWordStep};
    std::uint64_t wrong = end;
    for (auto i = stretch.firstIndex(); i < stretch.endIndex(); ++i) {
      wrong = std::min(wrong, stretch.mismatch(i));
    }
    return wrong;
  }
};

void expectToMatchPattern(Painter& painter, Copier& copier, std::uint64_t memory) {
  const Pattern pattern(5, 2);
  using Range = std::pair<std::size_t, std::size_t>;
  for (const auto& [begin, end] : {Range{3, 5}, {8, 16}, {13, 13}, {129, kBytes - 3}}) {
    std::vector<std::byte> expected(kBytes);
    std::vector<std::byte> found(kBytes);
    copier.write(memory, expected.data(), kBytes);
    pattern.fill(kStamp, expected, begin, end);
    painter.fill(pattern, kStamp, memory, begin, end);
    copier.read(found.data(), memory, kBytes);
    EXPECT_TRUE(found == expected) << begin << " to " << end;
    EXPECT_EQ(painter.mismatch(pattern, kStamp, memory, begin, end), end);
    if (begin == end) continue;

    for (const std::size_t at : {end - 1, (begin + end) / 2, begin}) {
      const std::byte wrong = ~expected[at];
      copier.write(memory + at, &wrong, 1);
      EXPECT_EQ(painter.mismatch(pattern, kStamp, memory, begin, end), at);
    }
  }
}

void expectOnDevice(Cuda& cuda, Painter& painter, Copier& copier) {
  std::uint64_t memory = 0;
  insist(cuda.allocate(0, kBytes, memory));
  expectToMatchPattern(painter, copier, memory);
  insist(cuda.free(0, memory));
}

TEST(Painter, TheKernelsArithmeticIsPatterns) {
  const auto cuda = SoftCuda::create();
  Copier copier(*cuda);
  std::vector<std::uint64_t> memory(kBytes / 8);
  HostKernels painter;
  expectToMatchPattern(painter, copier, reinterpret_cast<std::uint64_t>(memory.data()));
}

TEST(Painter, CopiesFillAndCheckTheStandIn) {
  const auto cuda = SoftCuda::create();
  Copier copier(*cuda);
  expectOnDevice(*cuda, *makeCopyingPainter(copier), copier);
}

TEST(RealGpu, KernelsFillAndCheckAsPatternDoes) {
  const auto cuda = Cuda::system();
  Cuda::Device description;
  if (const Status status = cuda->describe(0, description); !status.ok()) {
    GTEST_SKIP() << "it needs a GPU: " << status.message();
  }
  Copier copier(*cuda);
  expectOnDevice(*cuda, *makeKernelPainter(*cuda, copier), copier);
}

}  // namespace
}  // namespace moonquake::gpu
