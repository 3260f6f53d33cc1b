// How far something that the nodes hold creeps up over a window.
//
// Buffers and connections come and go, and a leak raises the floor beneath them. So this compares
// a node's least in the window's last quarter with its least in the second; the first is warm-up.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "harness/scenario/scenario.h"

namespace moonquake::harness {

class Growth {
 public:
  Growth(TimePoint opens, TimePoint closes) : opens_(opens), quarter_((closes - opens) / 4) {}

  void count(NodeIndex node, TimePoint now, std::uint64_t amount) {
    const auto lower = [&](Floors& floors) {
      std::uint64_t& least = floors.try_emplace(node, amount).first->second;
      least = std::min(least, amount);
    };
    const Duration since = now - opens_;
    if (since >= quarter_ && since < 2 * quarter_) lower(early_);
    if (since >= 3 * quarter_ && since < 4 * quarter_) lower(late_);
  }

  std::uint64_t most() const {
    std::uint64_t most = 0;
    for (const auto& [node, late] : late_) {
      const auto early = early_.find(node);
      if (early != early_.end()) most = std::max(most, late - std::min(late, early->second));
    }
    return most;
  }

 private:
  using Floors = std::map<NodeIndex, std::uint64_t>;

  TimePoint opens_;
  Duration quarter_;
  Floors early_;
  Floors late_;
};

}  // namespace moonquake::harness
