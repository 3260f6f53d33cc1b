#include "reports/triage/failure_collector.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "reports/triage/log_text.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMostCaveats = 100;
constexpr std::size_t kMostSignatures = 1000;
constexpr std::size_t kMostOccasions = 20'000;
constexpr std::size_t kMostNameBytes = 24 << 20;
constexpr std::size_t kBytesBesideName = 100;
constexpr std::size_t kLongestTitle = 240;
constexpr std::size_t kLongestCommand = 4000;
constexpr std::size_t kFew = 8;

std::string signatureOf(std::string_view kind, std::string_view key) {
  const std::string text = fmt::format("{}\n{}", kind, key);
  return fmt::format("v{}-{:016x}", kSignatureVersion, XXH64(text.data(), text.size(), 0));
}

std::string oneLine(std::string_view bytes, std::size_t size) {
  const std::string text = cleaned(bytes);
  std::string_view rest = text;
  return std::string(clipped(trimmed(takeLine(rest)), size));
}

void addFew(std::vector<std::string>& list, const std::string& name) {
  if (name.empty() || list.size() == kFew || std::ranges::count(list, name) > 0) return;
  list.push_back(name);
}

/// A simulated run's command, which shows its failure every time.
bool isExact(std::string_view command) {
  return command.find(" --seed ") != std::string_view::npos &&
         command.find(" --mode live") == std::string_view::npos;
}

Failure overflow(std::uint64_t sightings) {
  return {.signature = signatureOf("too-many", ""),
          .kind = "too-many",
          .title = fmt::format("{} more sightings are not listed; triage fewer inputs at a time",
                               sightings),
          .count = sightings};
}

}  // namespace

/// Tells causes from their echoes.
class Tally::Judge {
 public:
  explicit Judge(const Tally& tally) : tally_(tally), in_input_(tally.inputs_.size()) {
    for (const auto& [seen, count] : tally.counts_) {
      if (tally.excused(seen)) continue;
      raise(in_input_[seen.input], seen.rank);
      if (endsAHang(seen)) continue;
      raise(of_test_[seen.test], seen.rank);
      raise(within_[seen.suite], seen.rank);
      if (seen.rank == Rank::kUnfinished) stuck_.insert(seen.suite);
    }
  }

  bool stands(const Occasion& seen) {
    if (tally_.excused(seen) || endsAHang(seen)) return false;
    if (seen.rank == Rank::kEnding) return true;
    if (seen.test.empty()) return seen.rank == in_input_[seen.input];
    if (seen.rank == Rank::kUnfinished) {
      if (tally_.hung_.contains(seen.suite)) return true;
      if (!seen.suite.empty() && of_test_[seen.suite] > seen.rank) return false;
    } else if (kindOf(seen) == "hang" && stuck_.contains(seen.test)) {
      return false;  // The case that never ended says more than its runner's timeout.
    }
    return seen.rank >= std::max(of_test_[seen.test], within_[seen.test]);
  }

 private:
  static void raise(Rank& best, Rank rank) { best = std::max(best, rank); }
  const std::string& kindOf(const Occasion& seen) const {
    return tally_.best_[seen.failure].failure.kind;
  }
  /// A watchdog aborts a hung test to get its stack.
  bool endsAHang(const Occasion& seen) const {
    return kindOf(seen) == "abort" && tally_.hung_.contains(seen.suite);
  }

  const Tally& tally_;
  std::vector<Rank> in_input_;
  std::map<std::string, Rank> of_test_;
  std::map<std::string, Rank> within_;
  std::set<std::string> stuck_;
};

void Tally::beginInput(std::string_view name) {
  inputs_.push_back(oneLine(name, kLongestCommand));
  transient_.clear();
}

void Tally::add(Sighting sighting) {
  sighting.failure.signature = signatureOf(sighting.failure.kind, sighting.key);
  const bool is_new = !places_.contains(sighting.failure.signature);
  if (is_new && best_.size() == kMostSignatures) {
    ++left_out_;
    return;
  }
  const Occasion occasion{.failure = keep(sighting),
                          .input = inputs_.size() - 1,
                          .test = sighting.test,
                          .suite = sighting.suite,
                          .rank = sighting.rank,
                          .firm = sighting.firm};
  if (!is_new && counts_.size() >= kMostOccasions && !counts_.contains(occasion)) {
    ++left_out_;
    return;
  }
  ++counts_[occasion];
  if (sighting.rank == Rank::kUnfinished) unfinished_.insert(sighting.test);
  if (sighting.transient && sighting.test.empty()) transient_.insert(occasion);
}

std::size_t Tally::keep(Sighting& sighting) {
  Failure& failure = sighting.failure;
  const auto [place, is_new] = places_.try_emplace(failure.signature, best_.size());
  if (is_new) best_.emplace_back();
  Best& best = best_[place->second];
  // Part of a command would be another command.
  std::string reproduce = best.failure.reproduce;
  const bool better = reproduce.empty() || (isExact(failure.reproduce) && !isExact(reproduce));
  if (better && oneLine(failure.reproduce, kLongestCommand) == failure.reproduce) {
    reproduce = failure.reproduce;
  }
  if (is_new || sighting.rank > best.rank) {
    failure.title = oneLine(failure.title, kLongestTitle);
    failure.location = oneLine(failure.location, kLongestTitle);
    failure.excerpt = cleaned(failure.excerpt);
    best = {std::move(failure), sighting.rank};
  }
  best.failure.reproduce = std::move(reproduce);
  return place->second;
}

void Tally::verdict(std::string_view test, Outcome outcome) {
  if (outcome == Outcome::kPassed) wentOn();
  if (test.empty() || name_bytes_ > kMostNameBytes) return;
  const auto note = [&](auto& names) {
    if (names.emplace(test).second) name_bytes_ += test.size() + kBytesBesideName;
  };
  note(tests_run_);
  if (outcome != Outcome::kPassed) note(failed_);
  if (outcome == Outcome::kHung) note(hung_);
}

void Tally::addGap(std::string_view why) {
  if (caveats_.gaps.size() < kMostCaveats)
    caveats_.gaps.insert(input() + ": " + oneLine(why, kLongestTitle));
}

void Tally::addNotJudged(std::string_view names) {
  while (!names.empty() && caveats_.not_judged.size() < kMostCaveats) {
    const std::string_view name = names.substr(0, names.find(','));
    caveats_.not_judged.insert(oneLine(trimmed(name), kLongestTitle));
    names.remove_prefix(std::min(names.size(), name.size() + 1));
  }
}

void Tally::wentOn(std::string_view kind) {
  std::erase_if(transient_, [&](const Occasion& occasion) {
    if (!kind.empty() && best_[occasion.failure].failure.kind != kind) return false;
    counts_.erase(occasion);
    return true;
  });
}

bool Tally::excused(const Occasion& occasion) const {
  if (occasion.firm) return false;
  // A test that is repeated may pass, and then hang or die.
  return passed(occasion.suite) || (passed(occasion.test) && !unfinished_.contains(occasion.test));
}

std::vector<Failure> Tally::failures() const {
  std::vector<Failure> failures;
  Judge judge(*this);
  for (const auto& [occasion, count] : counts_) {
    if (!judge.stands(occasion)) continue;
    const Failure& best = best_[occasion.failure].failure;
    if (failures.empty() || failures.back().signature != best.signature) {
      failures.emplace_back(best).count = 0;
    }
    Failure& failure = failures.back();
    failure.count += count;
    addFew(failure.tests, occasion.test);
    addFew(failure.tests, occasion.suite);
    addFew(failure.files, inputs_[occasion.input]);
  }
  if (left_out_ > 0) failures.push_back(overflow(left_out_));
  return failures;
}

Findings Tally::finish() {
  return {.failures = failures(), .inputs = std::move(inputs_), .tests_run = std::move(tests_run_)};
}

}  // namespace moonquake::reports
