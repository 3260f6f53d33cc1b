#include "harness/gpu/pattern_filler.h"

#include <stdexcept>
#include <vector>

namespace moonquake::gpu {
namespace {

class CopyingPainter final : public Painter {
 public:
  explicit CopyingPainter(Copier& copier) : copier_(copier) {}

  void fill(const harness::Pattern& pattern, harness::Stamp stamp, std::uint64_t memory,
            std::size_t begin, std::size_t end) override {
    if (image_.size() < end) image_.resize(end);
    pattern.fill(stamp, image_, begin, end);
    copier_.write(memory + begin, image_.data() + begin, end - begin);
  }

  std::size_t mismatch(const harness::Pattern& pattern, harness::Stamp stamp, std::uint64_t memory,
                       std::size_t begin, std::size_t end) override {
    if (image_.size() < end) image_.resize(end);
    copier_.read(image_.data() + begin, memory + begin, end - begin);
    return pattern.mismatch(stamp, image_, begin, end);
  }

 private:
  Copier& copier_;
  std::vector<std::byte> image_;
};

}  // namespace

void insist(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

Copier::Copier(Cuda& cuda) { insist(cuda.makeStream(0, stream_)); }

void Copier::copy(const CudaCopy& what) {
  if (what.length == 0) return;
  insist(stream_->copy({&what, 1}));
  insist(stream_->synchronize());
}

std::unique_ptr<Painter> makeCopyingPainter(Copier& copier) {
  return std::make_unique<CopyingPainter>(copier);
}

}  // namespace moonquake::gpu
