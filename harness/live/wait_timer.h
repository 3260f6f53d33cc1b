// How long something has been waited for. A gap of more than a second between two looks counts as
// one second, so that Ctrl-Z does not make it look hung.
#pragma once

#include <moonquake/types.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace moonquake::live {

class Patience {
 public:
  /// A good time to sleep between two looks.
  static constexpr Duration kStep = std::chrono::milliseconds(20);

  Duration spent() {
    const auto now = std::chrono::steady_clock::now();
    return spent_ += std::min<Duration>(now - std::exchange(looked_, now), std::chrono::seconds(1));
  }

 private:
  std::chrono::steady_clock::time_point looked_ = std::chrono::steady_clock::now();
  Duration spent_{0};
};

}  // namespace moonquake::live
