#include "harness/campaign/event_ring.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "harness/process/checked_fd.h"

namespace moonquake::cli {

/// Whatever a dying child leaves here, reading it stays in bounds.
struct EventRing::Shared {
  struct Line {
    std::uint8_t size;
    std::array<char, UINT8_MAX> text;
  };

  std::uint64_t added;
  std::array<Line, 30> lines;
};

EventRing::EventRing()
    : shared_(static_cast<Shared*>(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  if (shared_ == MAP_FAILED) harness::throwErrno("cannot map shared memory");
}

EventRing::~EventRing() { munmap(shared_, sizeof(Shared)); }

void EventRing::add(std::string_view line) {
  Shared::Line& slot = shared_->lines[shared_->added % shared_->lines.size()];
  slot.size = line.copy(slot.text.data(), slot.text.size());
  ++shared_->added;
}

std::vector<std::string> EventRing::lines() const {
  std::vector<std::string> lines;
  const std::uint64_t kept = std::min<std::uint64_t>(shared_->added, shared_->lines.size());
  for (std::uint64_t i = shared_->added - kept; i < shared_->added; ++i) {
    const Shared::Line& slot = shared_->lines[i % shared_->lines.size()];
    lines.emplace_back(slot.text.data(), slot.size);
  }
  return lines;
}

}  // namespace moonquake::cli
