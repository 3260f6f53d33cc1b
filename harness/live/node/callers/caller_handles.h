// The segment handles that extra callers share, and replace while others use them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/util/random.h"
#include "harness/live/node/callers/caller_context.h"

namespace moonquake::live {

/// A buffer that a handle lists. Either may be gone by the time it is used.
struct CallerTarget {
  SegmentID handle = LOCAL_SEGMENT_ID;
  bool named = false;
  std::uint64_t incarnation = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  /// It is one of CallerBuffers. Any other holds the harness's slots, which may only be read.
  bool of_callers = false;

  /// After a restart, a named handle may find other memory at the address.
  bool writable() const { return of_callers && !named; }
};

/// It is thread-safe.
class CallerHandles {
 public:
  explicit CallerHandles(CallerContext& context) : context_(context) {}

  void addPeer(const std::string& name);
  std::optional<CallerTarget> pickTarget(Random& random) const;

  /// These two put a new handle in the place of one, which they close.
  void open(Random& random);
  void openNamed(Random& random);
  /// Refreshes or reopens a named handle.
  void lookUp(Random& random);

 private:
  /// Each begins as the local segment.
  using Slots = std::array<std::atomic<SegmentID>, 2>;

  /// Returns "" if the node has no peer yet.
  std::string pickPeer(Random& random) const;
  void replace(std::atomic<SegmentID>& slot, SegmentID handle);

  CallerContext& context_;
  Slots plain_{};
  Slots named_{};
  mutable std::mutex mutex_;
  std::vector<std::string> peers_;
};

}  // namespace moonquake::live
