#include "reports/merge/missing_shards.h"

#include <algorithm>
#include <map>
#include <utility>

#include "reports/merge/excerpt.h"
#include "reports/results/json.h"
#include "reports/results/shard.h"

namespace moonquake::reports {
namespace {

/// Of several files of one shard, the latest here wins: a round that ended does not make up for
/// one that was cut short.
enum class Arrival : std::uint8_t { kAbsent, kWhole, kCutShort };

/// What is not "I/N" is a campaign in one piece.
Shard placeOf(const std::string& shard) { return parseShard(shard).value_or(Shard()); }

class Roll {
 public:
  void add(const Results& part) {
    if (part.shard.empty() && !part.missing.empty()) return addMerged(part);
    const Shard place = placeOf(part.shard);
    Arrival& arrival = campaign(legOf(part.build), place.count)[place.index - 1];
    arrival = std::max(arrival, part.interrupted ? Arrival::kCutShort : Arrival::kWhole);
  }

  void expect(std::uint64_t shards) {
    std::vector<std::string> legs;
    legs.reserve(campaigns_.size());
    for (const auto& [key, arrivals] : campaigns_) legs.push_back(key.first);
    if (legs.empty()) legs.emplace_back();
    for (const std::string& leg : legs) campaign(leg, shards);
  }

  std::vector<MissingShard> missing() const {
    std::vector<MissingShard> list;
    for (const auto& [key, arrivals] : campaigns_) {
      const auto& [leg, count] = key;
      if (leg.empty() && hasALeg(count)) continue;
      for (std::uint64_t i = 0; i < count; ++i) {
        if (arrivals[i] == Arrival::kWhole) continue;
        list.push_back({leg, std::to_string(i + 1) + "/" + std::to_string(count),
                        arrivals[i] == Arrival::kCutShort});
      }
    }
    return list;
  }

 private:
  /// An earlier merge holds every shard that it does not list, of the campaigns that it names.
  void addMerged(const Results& part) {
    Roll earlier;
    for (const MissingShard& missing : part.missing) {
      const Shard place = placeOf(missing.shard);
      earlier.campaign(missing.leg, place.count, Arrival::kWhole)[place.index - 1] =
          missing.partial ? Arrival::kCutShort : Arrival::kAbsent;
    }
    for (const auto& [key, theirs] : earlier.campaigns_) {
      std::vector<Arrival>& ours = campaign(key.first, key.second);
      for (std::size_t i = 0; i < ours.size(); ++i) ours[i] = std::max(ours[i], theirs[i]);
    }
  }

  std::vector<Arrival>& campaign(const std::string& leg, std::uint64_t count,
                                 Arrival at_first = Arrival::kAbsent) {
    if (count > kMostShards) {
      throw ResultsError(std::to_string(count) + " shards are more than the limit of " +
                         std::to_string(kMostShards));
    }
    return campaigns_.try_emplace({leg, count}, count, at_first).first->second;
  }

  /// A campaign's leg is unknown until one of its shards arrives.
  bool hasALeg(std::uint64_t count) const {
    return std::ranges::any_of(campaigns_, [count](const auto& each) {
      return !each.first.first.empty() && each.first.second == count;
    });
  }

  /// By leg and by the number of shards.
  std::map<std::pair<std::string, std::uint64_t>, std::vector<Arrival>> campaigns_;
};

}  // namespace

std::vector<MissingShard> missingFrom(std::span<const Results> parts, std::uint64_t shards) {
  Roll roll;
  for (const Results& part : parts) roll.add(part);
  if (shards > 0) roll.expect(shards);
  return roll.missing();
}

std::string describe(const MissingShard& missing) {
  return (missing.shard == "1/1" ? "the campaign" : "shard " + missing.shard) +
         (missing.leg.empty() ? "" : " of leg " + excerpt(missing.leg, 160)) +
         (missing.partial ? " was cut short" : " left no results");
}

std::vector<std::string> describeMissing(const Results& merged) {
  constexpr std::size_t kMostNamed = 20;
  std::vector<std::string> lines;
  for (const MissingShard& missing : merged.missing) {
    if (lines.size() == kMostNamed) {
      lines.push_back("and " + std::to_string(merged.missing.size() - kMostNamed) +
                      " more, which results.json lists");
      break;
    }
    lines.push_back(describe(missing));
  }
  return lines;
}

}  // namespace moonquake::reports
