// The initiator's view of a case's target, which is another engine's memory or a file.
#pragma once

#include <memory>
#include <string>

#include "harness/bench/bench_node.h"
#include "harness/bench/buffer_layout.h"
#include "harness/process/file_io.h"

namespace moonquake::bench {

/// Fills and verifies the target's buffers. Each layout that is passed to it must fit within the
/// one that it was opened with.
class CaseTarget {
 public:
  virtual ~CaseTarget() = default;

  virtual void fillPattern(const BufferLayout& layout, BufferRole role) = 0;
  virtual void verifyPattern(const BufferLayout& layout) = 0;
  /// The CPU time that the target's process has used. It is zero for a file.
  virtual Duration cpuTime() = 0;

  SegmentID segment = LOCAL_SEGMENT_ID;
  std::uint64_t address = 0;
};

/// Has the target allocate memory for `layout`. Throws std::runtime_error if no target answers to
/// that name.
std::unique_ptr<CaseTarget> openMemoryTarget(BenchNode& node, const std::string& target,
                                             const BufferLayout& layout, bool on_gpu);
std::unique_ptr<CaseTarget> openFileTarget(BenchNode& node);

/// A file in TMPDIR. It is unlinked at once, so that it is never left behind.
class ScratchFile final : public BufferAccessor {
 public:
  ScratchFile();

  int fd() const { return file_.fd(); }
  void writeAt(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void readAt(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  FileDescriptor file_;
};

}  // namespace moonquake::bench
