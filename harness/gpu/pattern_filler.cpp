#include "harness/gpu/pattern_filler.h"

#include <stdexcept>
#include <vector>

namespace moonquake::gpu {
namespace {

class CopyingPatternFiller final : public PatternFiller {
 public:
  explicit CopyingPatternFiller(BlockingCopier& copier) : copier_(copier) {}

  void fill(const harness::DataPattern& pattern, harness::PatternTag tag, std::uint64_t memory,
            std::size_t begin, std::size_t end) override {
    if (host_buffer_.size() < end) host_buffer_.resize(end);
    pattern.fill(tag, host_buffer_, begin, end);
    copier_.write(memory + begin, host_buffer_.data() + begin, end - begin);
  }

  std::size_t mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                       std::uint64_t memory, std::size_t begin, std::size_t end) override {
    if (host_buffer_.size() < end) host_buffer_.resize(end);
    copier_.read(host_buffer_.data() + begin, memory + begin, end - begin);
    return pattern.mismatch(tag, host_buffer_, begin, end);
  }

 private:
  BlockingCopier& copier_;
  std::vector<std::byte> host_buffer_;
};

}  // namespace

void throwIfError(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

BlockingCopier::BlockingCopier(Cuda& cuda) { throwIfError(cuda.makeStream(0, stream_)); }

void BlockingCopier::copy(const CudaCopy& transfer) {
  if (transfer.length == 0) return;
  throwIfError(stream_->copy({&transfer, 1}));
  throwIfError(stream_->synchronize());
}

std::unique_ptr<PatternFiller> makeCopyingFiller(BlockingCopier& copier) {
  return std::make_unique<CopyingPatternFiller>(copier);
}

}  // namespace moonquake::gpu
