#include "reports/merge/missing_shards.h"

#include <algorithm>
#include <map>
#include <utility>

#include "reports/merge/run_detail.h"
#include "reports/results/json.h"
#include "reports/results/results.h"

namespace moonquake::reports {
namespace {

/// If one shard has several files, the highest value wins, since a complete round does not make up
/// for an interrupted one.
enum class ShardState : std::uint8_t { kAbsent, kComplete, kInterrupted };

/// Text that is not "I/N" means an unsharded campaign.
Shard parseShardOrWhole(const std::string& shard) { return parseShard(shard).value_or(Shard()); }

/// Tracks which shards of each leg have arrived.
class ShardTracker {
 public:
  void add(const CampaignResults& part) {
    if (part.shard.empty() && !part.missing.empty()) return addMerged(part);
    const Shard position = parseShardOrWhole(part.shard);
    ShardState& state = statesOf(legOf(part.build), position.count)[position.index - 1];
    state = std::max(state, part.interrupted ? ShardState::kInterrupted : ShardState::kComplete);
  }

  void expect(std::uint64_t shards) {
    std::vector<std::string> legs;
    legs.reserve(campaigns_.size());
    for (const auto& [key, states] : campaigns_) legs.push_back(key.first);
    if (legs.empty()) legs.emplace_back();
    for (const std::string& leg : legs) statesOf(leg, shards);
  }

  std::vector<MissingShard> missing() const {
    std::vector<MissingShard> list;
    for (const auto& [key, states] : campaigns_) {
      const auto& [leg, count] = key;
      if (leg.empty() && hasNamedLeg(count)) continue;
      for (std::uint64_t i = 0; i < count; ++i) {
        if (states[i] == ShardState::kComplete) continue;
        list.push_back({leg, std::to_string(i + 1) + "/" + std::to_string(count),
                        states[i] == ShardState::kInterrupted});
      }
    }
    return list;
  }

 private:
  /// An earlier merge contains every shard of the campaigns that it names, except those that it
  /// lists as missing.
  void addMerged(const CampaignResults& part) {
    ShardTracker earlier;
    for (const MissingShard& missing : part.missing) {
      const Shard position = parseShardOrWhole(missing.shard);
      earlier.statesOf(missing.leg, position.count, ShardState::kComplete)[position.index - 1] =
          missing.partial ? ShardState::kInterrupted : ShardState::kAbsent;
    }
    for (const auto& [key, theirs] : earlier.campaigns_) {
      std::vector<ShardState>& ours = statesOf(key.first, key.second);
      for (std::size_t i = 0; i < ours.size(); ++i) ours[i] = std::max(ours[i], theirs[i]);
    }
  }

  std::vector<ShardState>& statesOf(const std::string& leg, std::uint64_t count,
                                    ShardState initial = ShardState::kAbsent) {
    if (count > kMaxShards) {
      throw ResultsError(std::to_string(count) + " shards are more than the limit of " +
                         std::to_string(kMaxShards));
    }
    return campaigns_.try_emplace({leg, count}, count, initial).first->second;
  }

  /// A campaign's leg is unknown until one of its shards arrives.
  bool hasNamedLeg(std::uint64_t count) const {
    return std::ranges::any_of(campaigns_, [count](const auto& each) {
      return !each.first.first.empty() && each.first.second == count;
    });
  }

  /// The key is the leg and the number of shards.
  std::map<std::pair<std::string, std::uint64_t>, std::vector<ShardState>> campaigns_;
};

}  // namespace

std::vector<MissingShard> findMissingShards(std::span<const CampaignResults> parts,
                                            std::uint64_t shards) {
  ShardTracker tracker;
  for (const CampaignResults& part : parts) tracker.add(part);
  if (shards > 0) tracker.expect(shards);
  return tracker.missing();
}

std::string describe(const MissingShard& missing) {
  return (missing.shard == "1/1" ? "the campaign" : "shard " + missing.shard) +
         (missing.leg.empty() ? "" : " of leg " + excerpt(missing.leg, 160)) +
         (missing.partial ? " was cut short" : " left no results");
}

std::vector<std::string> describeMissing(const CampaignResults& merged) {
  constexpr std::size_t kMaxNamed = 20;
  std::vector<std::string> lines;
  for (const MissingShard& missing : merged.missing) {
    if (lines.size() == kMaxNamed) {
      lines.push_back("and " + std::to_string(merged.missing.size() - kMaxNamed) +
                      " more, which results.json lists");
      break;
    }
    lines.push_back(describe(missing));
  }
  return lines;
}

}  // namespace moonquake::reports
