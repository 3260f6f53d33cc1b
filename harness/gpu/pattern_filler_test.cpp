#include "harness/gpu/pattern_filler.h"

#include <gtest/gtest.h>
#include <moonquake/internal/soft_cuda.h>

#include <vector>

#include "harness/gpu/pattern_range.h"

namespace moonquake::gpu {
namespace {

using harness::DataPattern;
using harness::PatternTag;

constexpr std::size_t kBytes = 3 << 20;
constexpr PatternTag kTag{PatternTag::Kind::kPayload, 1, 7};

/// Runs the kernels' per-word code on the host.
class HostPatternFiller final : public PatternFiller {
 public:
  void fill(const DataPattern& pattern, PatternTag tag, std::uint64_t memory, std::size_t begin,
            std::size_t end) override {
    const PatternRange range{reinterpret_cast<std::uint8_t*>(memory), begin, end,
                             pattern.firstWord(tag), DataPattern::kWordStep};
    for (auto i = range.firstIndex(); i < range.endIndex(); ++i) range.fill(i);
  }
  std::size_t mismatch(const DataPattern& pattern, PatternTag tag, std::uint64_t memory,
                       std::size_t begin, std::size_t end) override {
    const PatternRange range{reinterpret_cast<std::uint8_t*>(memory), begin, end,
                             pattern.firstWord(tag), DataPattern::kWordStep};
    std::uint64_t wrong = end;
    for (auto i = range.firstIndex(); i < range.endIndex(); ++i) {
      wrong = std::min(wrong, range.mismatch(i));
    }
    return wrong;
  }
};

void expectToMatchPattern(PatternFiller& filler, BlockingCopier& copier, std::uint64_t memory) {
  const DataPattern pattern(5, 2);
  using Range = std::pair<std::size_t, std::size_t>;
  for (const auto& [begin, end] : {Range{3, 5}, {8, 16}, {13, 13}, {129, kBytes - 3}}) {
    std::vector<std::byte> expected(kBytes);
    std::vector<std::byte> found(kBytes);
    copier.write(memory, expected.data(), kBytes);
    pattern.fill(kTag, expected, begin, end);
    filler.fill(pattern, kTag, memory, begin, end);
    copier.read(found.data(), memory, kBytes);
    EXPECT_TRUE(found == expected) << begin << " to " << end;
    EXPECT_EQ(filler.mismatch(pattern, kTag, memory, begin, end), end);
    if (begin == end) continue;

    for (const std::size_t at : {end - 1, (begin + end) / 2, begin}) {
      const std::byte wrong = ~expected[at];
      copier.write(memory + at, &wrong, 1);
      EXPECT_EQ(filler.mismatch(pattern, kTag, memory, begin, end), at);
    }
  }
}

void expectOnDevice(Cuda& cuda, PatternFiller& filler, BlockingCopier& copier) {
  std::uint64_t memory = 0;
  throwIfError(cuda.allocate(0, kBytes, memory));
  expectToMatchPattern(filler, copier, memory);
  throwIfError(cuda.free(0, memory));
}

TEST(Painter, KernelArithmeticMatchesDataPattern) {
  const auto cuda = SoftCuda::create();
  BlockingCopier copier(*cuda);
  std::vector<std::uint64_t> memory(kBytes / 8);
  HostPatternFiller filler;
  expectToMatchPattern(filler, copier, reinterpret_cast<std::uint64_t>(memory.data()));
}

TEST(Painter, CopiesFillAndCheckSoftCudaMemory) {
  const auto cuda = SoftCuda::create();
  BlockingCopier copier(*cuda);
  expectOnDevice(*cuda, *makeCopyingFiller(copier), copier);
}

TEST(RealGpu, KernelsFillAndCheckAsDataPatternDoes) {
  const auto cuda = Cuda::system();
  Cuda::Device description;
  if (const Status status = cuda->describe(0, description); !status.ok()) {
    GTEST_SKIP() << "it needs a GPU: " << status.message();
  }
  BlockingCopier copier(*cuda);
  expectOnDevice(*cuda, *makeKernelFiller(*cuda, copier), copier);
}

}  // namespace
}  // namespace moonquake::gpu
