#pragma once

#include <moonquake/types.h>

#include <algorithm>
#include <cstddef>
#include <deque>

#include "engine/util/address_range.h"

namespace moonquake {

/// When the latest registrations were withdrawn, by the engine's uptime.
class Withdrawals {
 public:
  void add(const Range& range, Duration uptime) {
    if (recent_.size() == kRemembered) {
      forgotten_ = recent_.front().uptime;
      recent_.pop_front();
    }
    recent_.push_back({range, uptime});
  }

  /// No registration of any byte of the range has been withdrawn after this.
  Duration lastOf(const Range& range) const {
    const auto last = std::find_if(recent_.rbegin(), recent_.rend(), [&range](const Entry& entry) {
      return entry.range.base < range.end() && range.base < entry.range.end();
    });
    return last == recent_.rend() ? forgotten_ : last->uptime;
  }

 private:
  static constexpr std::size_t kRemembered = 256;

  struct Entry {
    Range range;
    Duration uptime;
  };

  std::deque<Entry> recent_;
  Duration forgotten_{0};
};

}  // namespace moonquake
