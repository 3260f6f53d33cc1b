// The initiator's view of a case's other end: a target, or a file.
#pragma once

#include <memory>
#include <string>

#include "harness/bench/bench_node.h"
#include "harness/bench/buffer_layout.h"
#include "harness/process/checked_fd.h"

namespace moonquake::bench {

/// Each layout that it is given fits in the one that it was made for.
class FarEnd {
 public:
  virtual ~FarEnd() = default;

  virtual void paint(const Layout& layout, Role role) = 0;
  virtual void verify(const Layout& layout) = 0;
  /// Zero for a file.
  virtual Duration cpuTime() = 0;

  SegmentID segment = LOCAL_SEGMENT_ID;
  std::uint64_t address = 0;
};

/// Throws std::runtime_error if no target answers to that name.
std::unique_ptr<FarEnd> borrowMemory(Node& node, const std::string& target, const Layout& layout,
                                     bool on_gpu);
std::unique_ptr<FarEnd> makeFileEnd(Node& node);

/// In TMPDIR, with no name, so that none is ever left behind.
class ScratchFile final : public Surface {
 public:
  ScratchFile();

  int fd() const { return file_.get(); }
  void put(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void get(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  harness::Descriptor file_;
};

}  // namespace moonquake::bench
